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
    push_configs     INTEGER NOT NULL DEFAULT 0,  -- how many it has; kept by triggers
    node             TEXT,    -- set while a node runs the task
    due_at           INTEGER  -- set while it is queued, or waits for a deadline
) STRICT;

-- An unfiltered list merges the eight states' ranges of this index, which saves a third one.
CREATE INDEX tasks_by_state ON tasks (tenant, caller, state, status_at, id);
CREATE INDEX tasks_by_context ON tasks (context_id, tenant, caller, status_at, id);
CREATE UNIQUE INDEX tasks_by_alias ON tasks (tenant, caller, alias, alias_generation)
    WHERE alias IS NOT NULL;
CREATE INDEX tasks_running ON tasks (node) WHERE node IS NOT NULL;
CREATE INDEX tasks_due ON tasks (tenant, agent, due_at, crashes) WHERE due_at IS NOT NULL;

-- The append-only log: one record for each commit of each task.
CREATE TABLE log (
    task_id  TEXT    NOT NULL,
    seq      INTEGER NOT NULL,  -- the task's last event, as of this record
    position INTEGER NOT NULL,
    outline  INTEGER NOT NULL,
    receipt  BLOB,              -- the one that came with this record, to erase it by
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

-- The outbox. Each webhook is a cursor into its task's log, and a due time.
CREATE TABLE push_configs (
    task_id       TEXT    NOT NULL,
    id            TEXT    NOT NULL,
    tenant        TEXT    NOT NULL,
    host          TEXT    NOT NULL,  -- a hash of the host and port
    dialect       INTEGER NOT NULL,
    sealed        BLOB    NOT NULL,  -- the URL, token and credentials, encrypted
    cursor        INTEGER NOT NULL,  -- the last event that was delivered or passed over
    phase         TEXT    NOT NULL DEFAULT 'following',
    failures      INTEGER NOT NULL DEFAULT 0,
    failing_since INTEGER,
    skipped       INTEGER NOT NULL DEFAULT 0,
    skipped_after INTEGER,  -- the cursor before events were skipped, until one is delivered
    last_error    TEXT,
    attempts      TEXT    NOT NULL DEFAULT '[]',  -- the last few, as [start, millis, event, error]
    due_at        INTEGER,  -- set while it may have events to deliver
    node          TEXT,     -- set while a node delivers them
    ticket        INTEGER,  -- which of that node's claims this is
    UNIQUE (task_id, id)
) STRICT;

CREATE INDEX push_configs_claimed ON push_configs (node) WHERE node IS NOT NULL;
CREATE INDEX push_configs_waiting ON push_configs (tenant, host, due_at)
    WHERE due_at IS NOT NULL AND node IS NULL;
CREATE VIEW waiting_configs AS SELECT rowid AS row, tenant, host, due_at FROM push_configs
    WHERE due_at IS NOT NULL AND node IS NULL;

CREATE TRIGGER count_new_config AFTER INSERT ON push_configs BEGIN
    UPDATE tasks SET push_configs = push_configs + 1 WHERE id = new.task_id;
END;

CREATE TRIGGER count_deleted_config AFTER DELETE ON push_configs BEGIN
    UPDATE tasks SET push_configs = push_configs - 1 WHERE id = old.task_id;
END;

CREATE TRIGGER wake_configs AFTER UPDATE OF seq ON tasks
WHEN new.push_configs > 0 AND new.seq > old.seq BEGIN
    UPDATE push_configs SET due_at = new.updated_at
        WHERE task_id = new.id AND due_at IS NULL AND phase IN ('following', 'final_only');
END;

-- The tasks that have finished, and have no cancel hook to run and no delivery to make.
CREATE VIEW spent_tasks AS SELECT id FROM tasks
    WHERE state IN (3, 4, 5, 7) AND node IS NULL AND due_at IS NULL AND NOT EXISTS (
        SELECT 1 FROM push_configs WHERE task_id = tasks.id AND due_at IS NOT NULL
    );

-- How many tasks have been erased in each state, so that throughput can be told from the counts.
CREATE TABLE erased (
    state INTEGER NOT NULL PRIMARY KEY,
    tasks INTEGER NOT NULL
) STRICT;

CREATE TRIGGER erase_task AFTER DELETE ON tasks BEGIN
    DELETE FROM receipts
        WHERE digest IN (SELECT receipt FROM log WHERE task_id = old.id) AND task_id = old.id;
    DELETE FROM log WHERE task_id = old.id;
    DELETE FROM push_configs WHERE task_id = old.id;
    UPDATE counts SET tasks = tasks - 1
        WHERE tenant = old.tenant AND caller = old.caller AND state = old.state;
    DELETE FROM counts WHERE tenant = old.tenant AND caller = old.caller AND tasks = 0;
    INSERT INTO erased VALUES (old.state, 1) ON CONFLICT DO UPDATE SET tasks = tasks + 1;
END;
