-- A whole batch of writes as one statement: one round trip, and no lock held while a node is paused.
-- Rows are locked in one order everywhere (conversations, receipts, tasks, contents, counts), so that
-- nodes do not deadlock.
WITH writes AS (
    SELECT * FROM unnest(
        $1::text[], $2::text[], $3::text[], $4::text[], $5::bigint[], $6::text[], $7::bigint[],
        $8::text[], $9::bigint[], $10::bigint[], $11::bigint[], $12::bigint[], $13::bigint[],
        $14::bigint[], $15::bigint[], $16::bigint[], $17::bigint[], $18::text[], $19::bigint[],
        $20::boolean[], $21::text[], $22::bytea[], $23::bigint[], $24::bigint[],
        $25::text[], $26::bigint[], $27::bigint[], $28::text[], $29::text[],
        $40::boolean[], $41::text[]
    ) AS given (
        id, tenant, caller, context_id, dialect, alias, alias_generation,
        agent, epoch, position, seq, state, status_at,
        updated_at, bytes, outline_bytes, crashes, node, due_at,
        outline, body, receipt, deadline_at, held,
        parent, turn, awaits_turn, version, changes,
        has_words, snapshot
    )
),
-- If a write wins its turn and is then stale for another reason, that turn is simply never used.
turns AS (
    INSERT INTO conversations AS old
    SELECT DISTINCT ON (context_id, tenant, caller) context_id, tenant, caller, turn, id FROM writes
    WHERE position = 1 AND turn IS NOT NULL ORDER BY context_id, tenant, caller
    ON CONFLICT (context_id, tenant, caller) DO UPDATE
    SET last_turn = excluded.last_turn, last_task = excluded.last_task
    WHERE old.last_turn = excluded.last_turn - 1
    RETURNING last_task
),
creations AS (
    SELECT * FROM writes
    WHERE position = 1 AND (turn IS NULL OR id IN (SELECT last_task FROM turns))
),
first_sends AS (
    INSERT INTO receipts (digest, task_id, at)
    SELECT DISTINCT ON (receipt) receipt, id, updated_at FROM creations
    WHERE receipt IS NOT NULL ORDER BY receipt
    ON CONFLICT (digest) DO UPDATE SET task_id = excluded.task_id, at = excluded.at
    WHERE receipts.at < excluded.at - $30
    RETURNING task_id
),
created AS (
    INSERT INTO tasks (
        id, tenant, caller, context_id, dialect, alias, alias_generation, agent, epoch, position,
        seq, state, status_at, updated_at, bytes, outline_bytes, crashes, node, due_at,
        deadline_at, held, parent, turn, awaits_turn, version
    )
    SELECT
        id, tenant, caller, context_id, dialect, alias, alias_generation, agent, epoch, position,
        seq, state, status_at, updated_at, bytes, outline_bytes, crashes, node, due_at,
        deadline_at, held, parent, turn, awaits_turn, version
    FROM creations
    WHERE receipt IS NULL OR id IN (SELECT task_id FROM first_sends)
    ORDER BY alias, tenant, caller, id
    ON CONFLICT DO NOTHING
    RETURNING id, tenant, caller, state, status_at
),
-- The compare of the compare-and-set.
current AS (
    SELECT appends.*, stored.state AS old_state
    FROM (SELECT * FROM writes WHERE position > 1 ORDER BY id) AS appends
    CROSS JOIN LATERAL (
        SELECT state FROM tasks
        WHERE id = appends.id AND epoch = appends.epoch AND position = appends.position - 1
        FOR NO KEY UPDATE
    ) AS stored
),
-- A copy of the message may have gone to another task, through another node.
answers AS (
    INSERT INTO receipts (digest, task_id, at)
    SELECT receipt, id, updated_at FROM current WHERE receipt IS NOT NULL
    ON CONFLICT (digest) DO UPDATE SET task_id = excluded.task_id, at = excluded.at
    WHERE receipts.task_id = excluded.task_id OR receipts.at < excluded.at - $30
    RETURNING task_id
),
advanced AS (
    UPDATE tasks SET
        position = new.position, seq = new.seq, state = new.state, status_at = new.status_at,
        updated_at = new.updated_at, bytes = new.bytes, outline_bytes = new.outline_bytes,
        crashes = new.crashes, node = new.node, due_at = new.due_at,
        deadline_at = new.deadline_at, held = new.held,
        awaits_turn = new.awaits_turn, version = new.version
    FROM current AS new WHERE tasks.id = new.id
    AND (new.receipt IS NULL OR new.id IN (SELECT task_id FROM answers)) IS TRUE
    RETURNING tasks.id, tasks.tenant, tasks.caller, tasks.state, tasks.status_at, new.old_state,
        tasks.push_configs
),
configs AS (
    INSERT INTO push_configs AS old (task_id, id, tenant, host, dialect, sealed, cursor, due_at)
    SELECT * FROM unnest(
        $32::text[], $33::text[], $34::text[], $35::text[], $36::bigint[], $37::bytea[],
        $38::bigint[], $39::bigint[]
    ) AS given (task_id)
    WHERE (task_id IN (SELECT id FROM created UNION ALL SELECT id FROM advanced)) IS TRUE
    ON CONFLICT (task_id, id) DO UPDATE SET
        host = excluded.host, dialect = excluded.dialect, sealed = excluded.sealed,
        cursor = least(old.cursor, excluded.cursor), due_at = excluded.due_at, node = NULL,
        phase = 'following', failures = 0, failing_since = NULL, last_error = NULL
),
counted AS (
    INSERT INTO counts (tenant, caller, state, shard, tasks)
    SELECT whose.*, state, $31, sum(change) FROM (
        SELECT tenant, caller, state, 1 AS change FROM created
        UNION ALL SELECT tenant, caller, state, 1 FROM advanced
        UNION ALL SELECT tenant, caller, old_state, -1 FROM advanced
    ) AS changes
    CROSS JOIN LATERAL (VALUES (tenant, caller), (tenant, ''), ('', caller), ('', '')) AS whose
    GROUP BY 1, 2, 3 HAVING sum(change) <> 0 ORDER BY 1, 2, 3
    ON CONFLICT (tenant, caller, state, shard) DO UPDATE SET tasks = counts.tasks + excluded.tasks
),
timed AS (
    INSERT INTO finished SELECT status_at - status_at % 10000, state, $31, count(*) FROM (
        SELECT status_at, state FROM created
        UNION ALL SELECT status_at, state FROM advanced WHERE old_state NOT IN (3, 4, 5, 7)
    ) AS changed WHERE state IN (3, 4, 5, 7) GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (period, state, shard) DO UPDATE SET tasks = finished.tasks + excluded.tasks
),
noted AS (
    INSERT INTO unindexed (task_id, seq, position) SELECT id, seq, position FROM writes
    WHERE has_words AND (id IN (SELECT id FROM created UNION ALL SELECT id FROM advanced)) IS TRUE
)
INSERT INTO log (task_id, seq, position, outline, receipt, body)
SELECT id, seq, position, outline, receipt, body FROM writes
-- IS TRUE makes this a hash look-up, however few rows the planner expects.
WHERE (id IN (SELECT id FROM created UNION ALL SELECT id FROM advanced)) IS TRUE
-- CASE makes sure that the function is called only for a write that commits.
AND CASE WHEN changes IS NOT NULL AND id IN (SELECT id FROM created UNION ALL SELECT id FROM advanced)
    THEN apply_changes(id, tenant, caller, context_id, changes::jsonb) ELSE true END
AND CASE WHEN (snapshot IS NOT NULL OR id = ANY($42::text[]))
        AND id IN (SELECT id FROM created UNION ALL SELECT id FROM advanced)
    THEN keep_large(id, seq, position, snapshot, $42, $43::text[], $44::text[]) ELSE true END
-- The number is above zero if the batch may have made a push config due.
RETURNING task_id, cardinality($32) + (SELECT count(*) FROM advanced WHERE push_configs > 0)
