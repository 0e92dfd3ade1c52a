-- Times are milliseconds since the Unix epoch. States are the protocol's numbers.
-- Ids compare as bytes, which is quicker and orders pages the same way on every server.

-- One small row for each task: enough to list it, schedule it and fence its writers.
CREATE TABLE tasks (
    id               text COLLATE "C" PRIMARY KEY,
    tenant           text COLLATE "C" NOT NULL,
    caller           text COLLATE "C" NOT NULL,
    context_id       text COLLATE "C" NOT NULL,
    dialect          bigint NOT NULL,
    alias            text COLLATE "C",
    alias_generation bigint,
    agent            text COLLATE "C" NOT NULL,
    epoch            bigint NOT NULL,
    position         bigint NOT NULL,
    seq              bigint NOT NULL,
    state            bigint NOT NULL,
    status_at        bigint NOT NULL,
    updated_at       bigint NOT NULL,
    bytes            bigint NOT NULL,
    outline_bytes    bigint NOT NULL,
    crashes          bigint NOT NULL,
    push_configs     bigint NOT NULL DEFAULT 0,  -- how many it has; kept by a trigger
    node             text COLLATE "C",  -- set while a node runs the task
    due_at           bigint             -- set while it is queued, or waits for a deadline
) WITH (fillfactor = 90);

-- An unfiltered list merges the eight states' ranges of this index, which saves a third one.
-- "POSIX" orders as "C" does. Under that name the id is of no use to a look-up by id, which the
-- planner would otherwise send through these indexes while it believes that the table is empty.
CREATE INDEX tasks_by_state ON tasks (tenant, caller, state, status_at, id COLLATE "POSIX");
CREATE INDEX tasks_by_context ON tasks (context_id, tenant, caller, status_at, id COLLATE "POSIX");
CREATE UNIQUE INDEX tasks_by_alias ON tasks (alias, tenant, caller, alias_generation)
    WHERE alias IS NOT NULL;
CREATE INDEX tasks_running ON tasks (node) WHERE node IS NOT NULL;
CREATE INDEX tasks_due ON tasks (tenant, agent, due_at, crashes) WHERE due_at IS NOT NULL;

-- The append-only log: one record for each commit of each task. The body is text, since jsonb
-- refuses \u0000 and rewrites numbers.
CREATE TABLE log (
    task_id  text COLLATE "C" NOT NULL,
    seq      bigint  NOT NULL,  -- the task's last event, as of this record
    position bigint  NOT NULL,
    outline  boolean NOT NULL,
    receipt  bytea,             -- the one that came with this record, to erase it by
    body     text    NOT NULL,
    PRIMARY KEY (task_id, seq, position)
);

-- Which task each recent message went to, so that a resend runs nothing again.
CREATE TABLE receipts (
    digest  bytea PRIMARY KEY,
    task_id text COLLATE "C" NOT NULL,
    at      bigint NOT NULL
);

-- How many tasks each owner has in each state, so that a list's total needs no scan. A total is
-- the sum over the shards, which keep nodes from queueing for one row.
CREATE TABLE counts (
    tenant text COLLATE "C" NOT NULL,
    caller text COLLATE "C" NOT NULL,
    state  bigint NOT NULL,
    shard  bigint NOT NULL,
    tasks  bigint NOT NULL,
    PRIMARY KEY (tenant, caller, state, shard)
) WITH (fillfactor = 50);

-- The nodes that are alive. A task whose node is not here is recovered.
CREATE TABLE nodes (
    id         text COLLATE "C" PRIMARY KEY,
    expires_at timestamptz NOT NULL
);

-- The outbox. Each webhook is a cursor into its task's log, and a due time.
CREATE TABLE push_configs (
    task_id       text COLLATE "C" NOT NULL,
    id            text COLLATE "C" NOT NULL,
    tenant        text COLLATE "C" NOT NULL,
    host          text COLLATE "C" NOT NULL,  -- a hash of the host and port
    dialect       bigint NOT NULL,
    sealed        bytea  NOT NULL,  -- the URL, token and credentials, encrypted
    cursor        bigint NOT NULL,  -- the last event that was delivered or passed over
    phase         text   NOT NULL DEFAULT 'following',
    failures      bigint NOT NULL DEFAULT 0,
    failing_since bigint,
    skipped       bigint NOT NULL DEFAULT 0,
    skipped_after bigint,  -- the cursor before events were skipped, until one is delivered
    last_error    text,
    attempts      text   NOT NULL DEFAULT '[]',  -- the last few, as [start, millis, event, error]
    due_at        bigint,            -- set while it may have events to deliver
    node          text COLLATE "C",  -- set while a node delivers them
    ticket        bigint,            -- which of that node's claims this is
    PRIMARY KEY (task_id, id)
);

CREATE INDEX push_configs_claimed ON push_configs (node) WHERE node IS NOT NULL;
CREATE INDEX push_configs_waiting ON push_configs (tenant, host, due_at)
    WHERE due_at IS NOT NULL AND node IS NULL;
CREATE VIEW waiting_configs AS SELECT tenant, host, due_at FROM push_configs
    WHERE due_at IS NOT NULL AND node IS NULL;

CREATE FUNCTION count_config() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE tasks SET push_configs = push_configs + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END
        WHERE id = coalesce(new.task_id, old.task_id);
    RETURN NULL;
END $$;

CREATE TRIGGER count_config AFTER INSERT OR DELETE ON push_configs
    FOR EACH ROW EXECUTE FUNCTION count_config();

-- A trigger takes a snapshot of its own, after the task was locked. The commit's statement would
-- miss a config that went idle while it waited for that lock.
CREATE FUNCTION wake_configs() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    UPDATE push_configs SET due_at = new.updated_at
        WHERE task_id = new.id AND due_at IS NULL AND phase IN ('following', 'final_only');
    RETURN NULL;
END $$;

CREATE TRIGGER wake_configs AFTER UPDATE OF seq ON tasks
    FOR EACH ROW WHEN (new.push_configs > 0 AND new.seq > old.seq) EXECUTE FUNCTION wake_configs();

-- The tasks that have finished, and have no cancel hook to run and no delivery to make. IS TRUE
-- keeps the planner on the primary keys.
CREATE VIEW spent_tasks AS SELECT id FROM tasks
    WHERE (state IN (3, 4, 5, 7) AND node IS NULL AND due_at IS NULL AND NOT EXISTS (
        SELECT FROM push_configs WHERE task_id = tasks.id AND (due_at IS NULL) IS FALSE OFFSET 0
    )) IS TRUE;

-- How many tasks have been erased in each state, so that throughput can be told from the counts.
CREATE TABLE erased (
    state bigint PRIMARY KEY,
    tasks bigint NOT NULL
);

-- A function, since each of its statements takes a fresh snapshot. A single statement would miss
-- the records and the configs that were added while it waited for the tasks' locks.
CREATE FUNCTION erase_tasks(wanted text[], only_spent boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    doomed text[] := ARRAY(SELECT id FROM tasks WHERE id = ANY(wanted) ORDER BY id FOR UPDATE);
    gone   tasks[];
BEGIN
    IF only_spent THEN
        doomed := ARRAY(SELECT id FROM spent_tasks WHERE id = ANY(doomed));
    END IF;
    gone := ARRAY(SELECT tasks FROM tasks WHERE id = ANY(doomed));
    DELETE FROM tasks WHERE id = ANY(doomed);
    DELETE FROM push_configs WHERE task_id = ANY(doomed);
    -- Commits lock receipts before tasks, so waiting for one could deadlock. It expires anyway.
    DELETE FROM receipts WHERE digest = ANY(ARRAY(
        SELECT digest FROM receipts
        WHERE digest = ANY(ARRAY(SELECT receipt FROM log WHERE task_id = ANY(doomed)))
        AND task_id = ANY(doomed) FOR UPDATE SKIP LOCKED
    ));
    DELETE FROM log WHERE task_id = ANY(doomed);

    -- Gathers these owners' shards into one that no node writes to, so that an owner with no task
    -- left leaves no row.
    WITH shards AS (
        DELETE FROM counts WHERE ctid = ANY(ARRAY(
            SELECT held.ctid
            FROM (SELECT DISTINCT tenant, caller FROM unnest(gone) ORDER BY 1, 2) AS owners
            CROSS JOIN LATERAL (
                SELECT ctid FROM counts WHERE tenant = owners.tenant AND caller = owners.caller
                ORDER BY state, shard FOR UPDATE
            ) AS held
        )) RETURNING tenant, caller, state, tasks
    )
    INSERT INTO counts SELECT tenant, caller, state, -1, sum(tasks)
    FROM (SELECT * FROM shards UNION ALL SELECT tenant, caller, state, -1 FROM unnest(gone)) AS sums
    GROUP BY tenant, caller, state HAVING sum(tasks) <> 0 ORDER BY tenant, caller, state
    ON CONFLICT (tenant, caller, state, shard) DO UPDATE SET tasks = counts.tasks + excluded.tasks;

    INSERT INTO erased SELECT state, count(*) FROM unnest(gone) GROUP BY state ORDER BY state
    ON CONFLICT (state) DO UPDATE SET tasks = erased.tasks + excluded.tasks;
    RETURN cardinality(doomed);
END $$;
