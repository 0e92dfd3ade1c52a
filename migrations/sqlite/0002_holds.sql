-- Format 2. Records in the log gain a version, and those of format 1 are read as they are.

-- When the task fails unless it has finished, so that one in the queue is not overlooked. A task of
-- format 1 gets it with its next write.
ALTER TABLE tasks ADD COLUMN deadline_at INTEGER;
-- Whether it is held, because its code and its journal disagree or its log cannot be read.
ALTER TABLE tasks ADD COLUMN held INTEGER NOT NULL DEFAULT 0;

CREATE INDEX tasks_by_deadline ON tasks (deadline_at) WHERE deadline_at IS NOT NULL;
CREATE INDEX tasks_held ON tasks (tenant, agent) WHERE held = 1;

-- The task that started it, if it is a child.
ALTER TABLE tasks ADD COLUMN parent TEXT;
-- Its number in a conversation that runs one task at a time, and whether it still waits for the
-- earlier ones.
ALTER TABLE tasks ADD COLUMN turn INTEGER;
ALTER TABLE tasks ADD COLUMN awaits_turn INTEGER NOT NULL DEFAULT 0;
-- The version of the agent that it runs on. Format 1 has it only in the log. It no longer matters
-- once a task is done.
ALTER TABLE tasks ADD COLUMN version TEXT NOT NULL DEFAULT '';
UPDATE tasks SET version = coalesce((
    SELECT body ->> '$[0].created.version' FROM log
    WHERE task_id = tasks.id AND position = 1 AND json_valid(body)
), '') WHERE state NOT IN (3, 4, 5, 7) OR node IS NOT NULL OR due_at IS NOT NULL;

DROP INDEX tasks_due;
CREATE INDEX tasks_due ON tasks (tenant, agent, version, due_at) WHERE due_at IS NOT NULL;
DROP INDEX tasks_running;
CREATE INDEX tasks_running ON tasks (node, agent) WHERE node IS NOT NULL;
CREATE INDEX tasks_by_parent ON tasks (parent) WHERE parent IS NOT NULL;
CREATE INDEX tasks_awaiting_turn ON tasks (awaits_turn) WHERE awaits_turn = 1;
-- Each conversation's line. No other index has these expressions, so the planner cannot choose one
-- that would read the conversation's finished tasks too.
CREATE INDEX tasks_in_line ON tasks ((context_id || ''), (tenant || ''), (caller || ''), turn)
    WHERE turn IS NOT NULL AND (state NOT IN (3, 4, 5, 7) OR node IS NOT NULL OR due_at IS NOT NULL);

-- Input that a task has yet to take into its log. The task need not exist, since an item may be
-- what creates it.
CREATE TABLE inbox (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    task_id TEXT NOT NULL,
    body    TEXT NOT NULL
) STRICT;
CREATE INDEX inbox_by_task ON inbox (task_id, number);

-- The last turn of each conversation that runs one task at a time.
CREATE TABLE conversations (
    context_id TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    caller     TEXT NOT NULL,
    last_turn  INTEGER NOT NULL,
    last_task  TEXT NOT NULL,
    PRIMARY KEY (context_id, tenant, caller)
) STRICT;

CREATE TABLE conversation_state (
    context_id TEXT NOT NULL,
    tenant     TEXT NOT NULL,
    caller     TEXT NOT NULL,
    key        TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (context_id, tenant, caller, key)
) STRICT;

CREATE TABLE schedules (
    name       TEXT NOT NULL PRIMARY KEY,
    revision   INTEGER NOT NULL,
    timing     TEXT NOT NULL,
    checked_at INTEGER NOT NULL,
    paused     INTEGER NOT NULL,
    last_task  TEXT,
    fired_at   INTEGER,
    item       TEXT  -- set if this revision is a firing; a trigger copies it to the inbox
) STRICT;

CREATE TRIGGER fire_new_schedule AFTER INSERT ON schedules WHEN new.item IS NOT NULL BEGIN
    INSERT INTO inbox (task_id, body) VALUES (new.last_task, new.item);
END;

CREATE TRIGGER fire_schedule AFTER UPDATE ON schedules WHEN new.item IS NOT NULL BEGIN
    INSERT INTO inbox (task_id, body) VALUES (new.last_task, new.item);
END;

CREATE TRIGGER erase_inbox AFTER DELETE ON tasks BEGIN
    DELETE FROM inbox WHERE task_id = old.id;
END;

CREATE TRIGGER erase_conversation AFTER DELETE ON tasks WHEN old.turn IS NOT NULL AND NOT EXISTS (
    SELECT 1 FROM tasks INDEXED BY tasks_by_context
    WHERE context_id = old.context_id AND tenant = old.tenant AND caller = old.caller
    AND turn + 0 IS NOT NULL
) BEGIN
    DELETE FROM conversations
        WHERE context_id = old.context_id AND tenant = old.tenant AND caller = old.caller;
    DELETE FROM conversation_state
        WHERE context_id = old.context_id AND tenant = old.tenant AND caller = old.caller;
END;

-- For operators' lists across owners. The expressions keep every other query off these indexes.
CREATE INDEX tasks_by_time ON tasks (-state, status_at);
CREATE INDEX tasks_by_tenant ON tasks (~state, tenant, status_at);

-- A commit now adds up its changes to the counts. An empty tenant or caller stands for all of them.
DROP TRIGGER count_new_task;
DROP TRIGGER count_moved_task;
INSERT INTO counts
    SELECT tenant, '', state, sum(tasks) FROM counts GROUP BY tenant, state
    UNION ALL SELECT '', caller, state, sum(tasks) FROM counts GROUP BY caller, state
    UNION ALL SELECT '', '', state, sum(tasks) FROM counts GROUP BY state;
CREATE INDEX counts_by_caller ON counts (caller || '');

-- How many of the stored tasks finished in each period of ten seconds.
CREATE TABLE finished (
    period INTEGER NOT NULL,
    state  INTEGER NOT NULL,
    tasks  INTEGER NOT NULL,
    PRIMARY KEY (period, state)
) STRICT, WITHOUT ROWID;
INSERT INTO finished SELECT status_at - status_at % 10000, state, count(*) FROM tasks
    WHERE state IN (3, 4, 5, 7) GROUP BY 1, 2;

CREATE TRIGGER uncount_task AFTER DELETE ON tasks BEGIN
    UPDATE counts SET tasks = tasks - 1 WHERE tenant IN (old.tenant, '') AND caller IN (old.caller, '')
        AND state = old.state AND (tenant = '' OR caller = '');
    DELETE FROM counts WHERE tenant IN (old.tenant, '') AND caller IN (old.caller, '') AND tasks = 0;
    UPDATE finished SET tasks = tasks - 1
        WHERE period = old.status_at - old.status_at % 10000 AND state = old.state;
    DELETE FROM finished WHERE period = old.status_at - old.status_at % 10000 AND tasks = 0;
END;

-- The newest dedup records, in the order of their arrival. They move to `receipts` in the order of
-- their keys, so that many share each page that is written there.
CREATE TABLE new_receipts (
    number  INTEGER PRIMARY KEY,
    digest  BLOB    NOT NULL,
    task_id TEXT    NOT NULL,
    at      INTEGER NOT NULL
) STRICT;

-- Large content, and the tasks whose records refer to it.
CREATE TABLE contents (
    digest TEXT NOT NULL PRIMARY KEY,
    body   TEXT NOT NULL
) STRICT;

CREATE TABLE content_uses (
    task_id TEXT NOT NULL,
    digest  TEXT NOT NULL,
    PRIMARY KEY (task_id, digest)
) STRICT, WITHOUT ROWID;
CREATE INDEX content_uses_by_digest ON content_uses (digest);

CREATE TRIGGER erase_content AFTER DELETE ON content_uses
WHEN NOT EXISTS (SELECT 1 FROM content_uses WHERE digest = old.digest) BEGIN
    DELETE FROM contents WHERE digest = old.digest;
END;

-- What clients saw of an old task at some position of its log.
CREATE TABLE snapshots (
    task_id  TEXT    NOT NULL PRIMARY KEY,
    seq      INTEGER NOT NULL,
    position INTEGER NOT NULL,
    body     TEXT    NOT NULL
) STRICT;

-- The records whose words have yet to be indexed.
CREATE TABLE unindexed (
    number   INTEGER PRIMARY KEY,
    task_id  TEXT    NOT NULL,
    seq      INTEGER NOT NULL,
    position INTEGER NOT NULL
) STRICT;
INSERT INTO unindexed (task_id, seq, position) SELECT task_id, seq, position FROM log WHERE outline;

-- The words of each task's messages, separated by spaces.
CREATE TABLE words (
    number  INTEGER PRIMARY KEY,
    task_id TEXT NOT NULL UNIQUE,
    words   TEXT NOT NULL
) STRICT;

CREATE VIRTUAL TABLE words_index USING fts5 (
    words, content = words, content_rowid = number, tokenize = ascii, detail = none, columnsize = 0
);
-- Otherwise the words of an erased task would stay in the index until it is next merged.
INSERT INTO words_index (words_index, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER index_words AFTER INSERT ON words BEGIN
    INSERT INTO words_index (rowid, words) VALUES (new.number, new.words);
END;

CREATE TRIGGER index_more_words AFTER UPDATE ON words BEGIN
    INSERT INTO words_index (words_index, rowid, words) VALUES ('delete', old.number, old.words);
    INSERT INTO words_index (rowid, words) VALUES (new.number, new.words);
END;

CREATE TRIGGER erase_words AFTER DELETE ON words BEGIN
    INSERT INTO words_index (words_index, rowid, words) VALUES ('delete', old.number, old.words);
END;

CREATE TRIGGER erase_copies AFTER DELETE ON tasks BEGIN
    DELETE FROM content_uses WHERE task_id = old.id;
    DELETE FROM snapshots WHERE task_id = old.id;
    DELETE FROM words WHERE task_id = old.id;
END;

-- The tenants and keys that operators add. Each change is a row with one tenant's whole state.
CREATE TABLE tenant_revisions (
    revision INTEGER PRIMARY KEY,
    id       TEXT NOT NULL,
    body     TEXT  -- cleared by the tenant's next change; the row stays, so its number is not reused
) STRICT;
CREATE INDEX tenant_revisions_current ON tenant_revisions (id) WHERE body IS NOT NULL;

CREATE TABLE audit (
    id     TEXT NOT NULL PRIMARY KEY,
    at     INTEGER NOT NULL,
    action TEXT NOT NULL,
    tenant TEXT,
    task   TEXT,
    peer   TEXT,
    status INTEGER NOT NULL,  -- an HTTP status, or 0 until the action has ended
    detail TEXT
) STRICT;
CREATE INDEX audit_by_tenant ON audit (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX audit_by_task ON audit (task, id) WHERE task IS NOT NULL;
