//! The SQL that is written for Postgres alone.

use crate::store::sql::{Statements, rows::task_columns};

pub(super) const STATEMENTS: Statements = Statements {
    indexed_id: r#"id COLLATE "POSIX""#,
    in_list: "= ANY($1)",
    words: "SELECT task_id, array_to_string(tsvector_to_array(words), ' ') FROM words
        WHERE task_id = ANY($1)",
    // The lock makes an erasure wait, so that it finds the words.
    add_words: "INSERT INTO words AS old (task_id, words)
        SELECT task.id, array_to_tsvector(string_to_array(given.words, ' '))
        FROM (
            SELECT pair ->> 0 AS id, pair ->> 1 AS words
            FROM json_array_elements($1::text::json) AS pair ORDER BY (pair ->> 0) COLLATE \"C\"
        ) AS given
        CROSS JOIN LATERAL (SELECT id FROM tasks WHERE id = given.id FOR KEY SHARE) AS task
        ON CONFLICT (task_id) DO UPDATE SET words = old.words || excluded.words",
    delete_notes: "DELETE FROM unindexed WHERE number = ANY(ARRAY(
            SELECT number FROM unindexed
            WHERE number = ANY(ARRAY(SELECT json_array_elements_text($1::text::json)::bigint))
            FOR UPDATE SKIP LOCKED
        ))",
    // IS TRUE stops the planner from using the indexes that start with the owner.
    find: concat!(
        "SELECT ",
        task_columns!(),
        " FROM tasks WHERE id = $1 AND (tenant = $2 AND caller = $3) IS TRUE"
    ),
    rows: concat!("SELECT ", task_columns!(), " FROM tasks WHERE id = ANY($1)"),
    children: concat!("SELECT ", task_columns!(), " FROM tasks WHERE parent = ANY($1)"),
    logs: "SELECT position, seq, body, task_id FROM log
        WHERE task_id = ANY($1) AND outline >= $2",
    tail: "SELECT position, seq, body FROM (
            SELECT *, sum(octet_length(body)) OVER (ORDER BY seq, position) AS through
            FROM log WHERE task_id = $1 AND seq > $2 ORDER BY seq, position LIMIT 256
        ) AS next WHERE through - octet_length(body) < $3 ORDER BY seq, position",
    sweep_dedup_records: "DELETE FROM receipts WHERE digest IN (
            SELECT digest FROM receipts WHERE digest BETWEEN $1 AND $2 AND at < $3
            FOR UPDATE SKIP LOCKED
        )",
    // Jumps through the index from the first task of one queue to that of the next, so
    // the cost does not grow with the number of timers.
    backlog: "WITH RECURSIVE heads AS (
            (SELECT tenant, agent, version, due_at FROM tasks WHERE due_at IS NOT NULL
             ORDER BY tenant, agent, version, due_at LIMIT 1)
            UNION ALL
            SELECT next.* FROM heads CROSS JOIN LATERAL (
                SELECT tenant, agent, version, due_at FROM tasks WHERE due_at IS NOT NULL
                AND (tenant, agent, version) > (heads.tenant, heads.agent, heads.version)
                ORDER BY tenant, agent, version, due_at LIMIT 1
            ) AS next
        )
        SELECT tenant, agent, version, due_at,
               (SELECT due_at FROM tasks
                WHERE tenant = heads.tenant AND agent = heads.agent AND version = heads.version
                AND due_at > $1 ORDER BY due_at LIMIT 1)
        FROM heads",
    count_due: "SELECT count(*) FROM tasks WHERE tenant = $1 AND due_at <= $2",
    claim: concat!(
        "UPDATE tasks SET node = $1, due_at = NULL, epoch = epoch + 1 WHERE id = ANY(ARRAY(
             SELECT id FROM tasks
             WHERE tenant = $2 AND agent = $3 AND version = $4 AND due_at <= $5 ORDER BY due_at
             LIMIT CASE WHEN $7 < 0 THEN $6 ELSE least($6, room_for($3, $7)) END
             FOR NO KEY UPDATE SKIP LOCKED
         )) RETURNING ",
        task_columns!()
    ),
    // Locked rows are skipped. Waiting for one could deadlock with a commit, and a locked task is
    // already being changed by another statement.
    wake_held: "UPDATE tasks SET due_at = $3 WHERE id = ANY(ARRAY(
            SELECT id FROM tasks
            WHERE held = 1 AND tenant = $1 AND agent = $2 AND due_at + 0 > $3
            FOR NO KEY UPDATE SKIP LOCKED
        ))",
    recover: "WITH dead AS (DELETE FROM nodes WHERE expires_at <= now() AND id <> $1 RETURNING id)
        UPDATE tasks SET node = NULL, due_at = $2, epoch = epoch + 1, crashes = crashes + 1
        WHERE id = ANY(ARRAY(
            SELECT id FROM tasks WHERE node IS NOT NULL AND node <> $1
            AND node NOT IN (SELECT id FROM nodes EXCEPT SELECT id FROM dead)
            ORDER BY node FOR NO KEY UPDATE SKIP LOCKED
        ))",
    retire: "WITH gone AS (DELETE FROM nodes WHERE id = $1)
        UPDATE tasks SET node = NULL, due_at = $2, epoch = epoch + 1 WHERE id = ANY(ARRAY(
            SELECT id FROM tasks WHERE node = $1 ORDER BY id || '' FOR NO KEY UPDATE
        ))",
    // After waiting for the lock, Postgres checks the count again, so two concurrent inserts cannot
    // exceed the limit together.
    put_config: "WITH task AS (
            SELECT id, tenant FROM tasks WHERE id = $1 AND (push_configs < $8
                OR EXISTS (SELECT FROM push_configs WHERE task_id = $1 AND id = $2))
            FOR NO KEY UPDATE
        )
        INSERT INTO push_configs AS old
            (task_id, id, tenant, host, dialect, sealed, cursor, due_at)
        SELECT id, $2, tenant, $3, $4, $5, $6, $7 FROM task
        ON CONFLICT (task_id, id) DO UPDATE SET
            host = excluded.host, dialect = excluded.dialect, sealed = excluded.sealed,
            cursor = least(old.cursor, excluded.cursor), due_at = excluded.due_at,
            node = NULL, phase = 'following', failures = 0, failing_since = NULL,
            last_error = NULL",
    delete_config: "DELETE FROM push_configs
        WHERE task_id = (SELECT id FROM tasks WHERE id = $1 FOR NO KEY UPDATE) AND id = $2",
    // Jumps through the index from the first config of one queue to that of the next, so the cost
    // does not grow with the number of configs.
    queues: "WITH RECURSIVE heads AS (
            (SELECT tenant, host, due_at FROM waiting_configs
             WHERE (tenant, host, due_at) > ($1, $2, $6)
             ORDER BY tenant, host, due_at LIMIT 1)
            UNION ALL
            SELECT next.* FROM heads CROSS JOIN LATERAL (
                SELECT tenant, host, due_at FROM waiting_configs
                WHERE (tenant, host, due_at) > (heads.tenant, heads.host, $6)
                ORDER BY tenant, host, due_at LIMIT 1
            ) AS next
        )
        SELECT tenant, host, due_at,
               (SELECT due_at FROM waiting_configs
                WHERE tenant = heads.tenant AND host = heads.host AND due_at > $5
                ORDER BY due_at LIMIT 1),
               (SELECT count(*) FROM (
                    SELECT FROM waiting_configs
                    WHERE tenant = heads.tenant AND host = heads.host AND due_at <= $5
                    ORDER BY due_at LIMIT $4
               ) AS due)
        FROM heads LIMIT $3",
};

/// Asks the index for one span of tasks after another, the newest first, until the page is full.
pub(super) fn search(conditions: &str) -> String {
    format!(
        "SELECT task.* FROM spans
         CROSS JOIN LATERAL tasks_with_words($5::text::tsquery, span) AS found
         CROSS JOIN LATERAL (SELECT {} FROM tasks WHERE id = found AND {conditions} OFFSET 0) AS task
         LIMIT $6",
        task_columns!()
    )
}
