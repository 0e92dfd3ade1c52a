-- Times are milliseconds since the Unix epoch. States are the protocol's numbers.

-- One small row for each task: enough to list it, schedule it and fence its writers.
CREATE TABLE tasks (
    id               TEXT    NOT NULL UNIQUE,
    tenant           TEXT    NOT NULL,
    caller           TEXT    NOT NULL,
    context_id       TEXT    NOT NULL,
    dialect          INTEGER NOT NULL,
    alias            TEXT,
    alias_generation INTEGER,
    agent            TEXT    NOT NULL,
    epoch            INTEGER NOT NULL,
    position         INTEGER NOT NULL,
    seq              INTEGER NOT NULL,
    state            INTEGER NOT NULL,
    status_at        INTEGER NOT NULL,
    updated_at       INTEGER NOT NULL,
    bytes            INTEGER NOT NULL,
    outline_bytes    INTEGER NOT NULL,
    crashes          INTEGER NOT NULL,
    node             TEXT,    -- set while a node runs the task
    due_at           INTEGER  -- set while it is queued, or waits for a deadline
) STRICT;

-- An unfiltered list merges the eight states' ranges of this index, which saves a third one.
CREATE INDEX tasks_by_state ON tasks (tenant, caller, state, status_at, id);
CREATE INDEX tasks_by_context ON tasks (context_id, tenant, caller, status_at, id);
CREATE UNIQUE INDEX tasks_by_alias ON tasks (tenant, caller, alias, alias_generation)
    WHERE alias IS NOT NULL;
CREATE INDEX tasks_running ON tasks (node) WHERE node IS NOT NULL;
CREATE INDEX tasks_due ON tasks (tenant, agent, due_at) WHERE due_at IS NOT NULL;

-- The append-only log: one record for each commit of each task.
CREATE TABLE log (
    task_id  TEXT    NOT NULL,
    seq      INTEGER NOT NULL,  -- the task's last event, as of this record
    position INTEGER NOT NULL,
    outline  INTEGER NOT NULL,
    body     TEXT    NOT NULL,
    UNIQUE (task_id, seq, position)
) STRICT;

-- Which task each recent message went to, so that a resend runs nothing again.
CREATE TABLE receipts (
    digest  BLOB    NOT NULL PRIMARY KEY,
    task_id TEXT    NOT NULL,
    at      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- How many tasks each owner has in each state, so that a list's total needs no scan.
CREATE TABLE counts (
    tenant TEXT    NOT NULL,
    caller TEXT    NOT NULL,
    state  INTEGER NOT NULL,
    tasks  INTEGER NOT NULL,
    PRIMARY KEY (tenant, caller, state)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER count_new_task AFTER INSERT ON tasks BEGIN
    INSERT INTO counts VALUES (new.tenant, new.caller, new.state, 1)
        ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;

CREATE TRIGGER count_moved_task AFTER UPDATE OF state ON tasks WHEN new.state <> old.state BEGIN
    UPDATE counts SET tasks = tasks - 1
        WHERE tenant = old.tenant AND caller = old.caller AND state = old.state;
    INSERT INTO counts VALUES (new.tenant, new.caller, new.state, 1)
        ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;

CREATE TRIGGER count_deleted_task AFTER DELETE ON tasks BEGIN
    UPDATE counts SET tasks = tasks - 1
        WHERE tenant = old.tenant AND caller = old.caller AND state = old.state;
END;
