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
    node             text COLLATE "C",  -- set while a node runs the task
    due_at           bigint             -- set while it is queued, or waits for a deadline
) WITH (fillfactor = 90);

-- An unfiltered list merges the eight states' ranges of this index, which saves a third one.
CREATE INDEX tasks_by_state ON tasks (tenant, caller, state, status_at, id);
CREATE INDEX tasks_by_context ON tasks (context_id, tenant, caller, status_at, id);
CREATE UNIQUE INDEX tasks_by_alias ON tasks (alias, tenant, caller, alias_generation)
    WHERE alias IS NOT NULL;
CREATE INDEX tasks_running ON tasks (node) WHERE node IS NOT NULL;
CREATE INDEX tasks_due ON tasks (tenant, agent, due_at) WHERE due_at IS NOT NULL;

-- The append-only log: one record for each commit of each task. The body is text, since jsonb
-- refuses \u0000 and rewrites numbers.
CREATE TABLE log (
    task_id  text COLLATE "C" NOT NULL,
    seq      bigint  NOT NULL,  -- the task's last event, as of this record
    position bigint  NOT NULL,
    outline  boolean NOT NULL,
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
