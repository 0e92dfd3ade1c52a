//! The SQL that is written for SQLite alone.

use crate::store::sql::{Statements, rows::task_columns};

pub(super) const STATEMENTS: Statements = Statements {
    indexed_id: "id",
    in_list: "IN (SELECT value FROM json_each(?1))",
    words: "SELECT task_id, words FROM words WHERE task_id IN (SELECT value FROM json_each(?1))",
    add_words:
        "INSERT INTO words (task_id, words) SELECT value ->> 0, value ->> 1 FROM json_each(?1)
        WHERE EXISTS (SELECT 1 FROM tasks WHERE tasks.id = value ->> 0)
        ON CONFLICT DO UPDATE SET words = words || ' ' || excluded.words",
    delete_notes: "DELETE FROM unindexed WHERE number IN (SELECT value FROM json_each(?1))",
    find: concat!(
        "SELECT ",
        task_columns!(),
        " FROM tasks WHERE id = ?1 AND tenant = ?2 AND caller = ?3"
    ),
    rows: concat!(
        "SELECT ",
        task_columns!(),
        " FROM tasks WHERE id IN (SELECT value FROM json_each(?1))"
    ),
    children: concat!(
        "SELECT ",
        task_columns!(),
        " FROM tasks WHERE parent IN (SELECT value FROM json_each(?1))"
    ),
    logs: "SELECT position, seq, body, task_id FROM log
        WHERE task_id IN (SELECT value FROM json_each(?1)) AND outline >= ?2",
    tail: "WITH next AS (
            SELECT rowid AS row, position, octet_length(body) AS size FROM log
            WHERE task_id = ?1 AND seq > ?2 ORDER BY seq, position LIMIT 256
        )
        SELECT position, seq, body FROM log WHERE rowid IN (
            SELECT row FROM (
                SELECT row, sum(size) OVER (ORDER BY position) - size AS before FROM next
            ) WHERE before < ?3
        ) ORDER BY position",
    sweep_dedup_records: "DELETE FROM receipts WHERE digest BETWEEN ?1 AND ?2 AND at < ?3",
    // Jumps through the index from the first task of one queue to that of the next, so
    // the cost does not grow with the number of timers. Without the plus signs, SQLite seeks by the
    // tenant alone. The long number is `i64::MAX`.
    backlog: "WITH RECURSIVE heads (row) AS (
            SELECT (SELECT rowid FROM tasks WHERE due_at IS NOT NULL
                    ORDER BY tenant, agent, version, due_at LIMIT 1)
            UNION ALL
            SELECT (SELECT rowid FROM tasks WHERE due_at IS NOT NULL
                    AND (tenant, agent, version, due_at)
                        > (+head.tenant, +head.agent, +head.version, 9223372036854775807)
                    ORDER BY tenant, agent, version, due_at LIMIT 1)
            FROM heads JOIN tasks AS head ON head.rowid = heads.row
        )
        SELECT tenant, agent, version, due_at,
               (SELECT min(due_at) FROM tasks
                WHERE tenant = head.tenant AND agent = head.agent AND version = head.version
                AND due_at > ?1)
        FROM heads CROSS JOIN tasks AS head ON head.rowid = heads.row",
    count_due: "SELECT count(*) FROM tasks INDEXED BY tasks_due WHERE tenant = ?1 AND due_at <= ?2",
    claim: concat!(
        "UPDATE tasks SET node = ?1, due_at = NULL, epoch = epoch + 1 WHERE rowid IN (
             SELECT rowid FROM tasks
             WHERE tenant = ?2 AND agent = ?3 AND version = ?4 AND due_at <= ?5 ORDER BY due_at
             LIMIT CASE WHEN ?7 < 0 THEN ?6 ELSE max(0, min(?6, ?7 - (
                 SELECT count(*) FROM tasks INDEXED BY tasks_running
                 WHERE node IS NOT NULL AND agent = ?3
             ))) END
         ) RETURNING ",
        task_columns!()
    ),
    wake_held: "UPDATE tasks INDEXED BY tasks_held SET due_at = ?3
        WHERE held = 1 AND tenant = ?1 AND agent = ?2 AND due_at > ?3",
    // The caller holds the file lock, so every other node is dead.
    recover: "UPDATE tasks INDEXED BY tasks_running
        SET node = NULL, due_at = ?2, epoch = epoch + 1, crashes = crashes + 1
        WHERE node IS NOT NULL AND node <> ?1",
    retire: "UPDATE tasks SET node = NULL, due_at = ?2, epoch = epoch + 1 WHERE node = ?1",
    put_config:
        "INSERT INTO push_configs (task_id, id, tenant, host, dialect, sealed, cursor, due_at)
        SELECT id, ?2, tenant, ?3, ?4, ?5, ?6, ?7 FROM tasks WHERE id = ?1 AND (
            push_configs < ?8
            OR EXISTS (SELECT 1 FROM push_configs WHERE task_id = ?1 AND id = ?2)
        ) ON CONFLICT DO UPDATE SET
            host = excluded.host, dialect = excluded.dialect, sealed = excluded.sealed,
            cursor = min(cursor, excluded.cursor), due_at = excluded.due_at, node = NULL,
            phase = 'following', failures = 0, failing_since = NULL, last_error = NULL",
    delete_config: "DELETE FROM push_configs WHERE task_id = ?1 AND id = ?2",
    // Jumps through the index from the first config of one queue to that of the next, so the cost
    // does not grow with the number of configs. Without the plus signs, SQLite seeks by the tenant
    // alone.
    queues: "WITH RECURSIVE heads (row) AS (
            SELECT (SELECT row FROM waiting_configs
                    WHERE (tenant, host, due_at) > (?1, ?2, ?6)
                    ORDER BY tenant, host, due_at LIMIT 1)
            UNION ALL
            SELECT (SELECT row FROM waiting_configs
                    WHERE (tenant, host, due_at) > (+head.tenant, +head.host, ?6)
                    ORDER BY tenant, host, due_at LIMIT 1)
            FROM heads JOIN push_configs AS head ON head.rowid = heads.row
            LIMIT ?3
        )
        SELECT tenant, host, due_at,
               (SELECT min(due_at) FROM waiting_configs
                WHERE tenant = head.tenant AND host = head.host AND due_at > ?5),
               (SELECT count(*) FROM (
                    SELECT 1 FROM waiting_configs
                    WHERE tenant = head.tenant AND host = head.host AND due_at <= ?5
                    LIMIT ?4
               ))
        FROM heads CROSS JOIN push_configs AS head ON head.rowid = heads.row",
};
