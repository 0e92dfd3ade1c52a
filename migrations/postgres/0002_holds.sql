-- Format 2. Records in the log gain a version, and those of format 1 are read as they are.

ALTER TABLE tasks
    -- When the task fails unless it has finished, so that one in the queue is not overlooked. A task
    -- of format 1 gets it with its next write.
    ADD COLUMN deadline_at bigint,
    -- Whether it is held, because its code and its journal disagree or its log cannot be read.
    ADD COLUMN held bigint NOT NULL DEFAULT 0;

CREATE INDEX tasks_by_deadline ON tasks (deadline_at) WHERE deadline_at IS NOT NULL;
CREATE INDEX tasks_held ON tasks (tenant, agent) WHERE held = 1;

-- The task that started it, if it is a child.
ALTER TABLE tasks ADD COLUMN parent text COLLATE "C";
-- Its number in a conversation that runs one task at a time, and whether it still waits for the
-- earlier ones.
ALTER TABLE tasks ADD COLUMN turn bigint;
ALTER TABLE tasks ADD COLUMN awaits_turn bigint NOT NULL DEFAULT 0;
-- The version of the agent that it runs on. Format 1 has it only in the log. It no longer matters
-- once a task is done.
ALTER TABLE tasks ADD COLUMN version text COLLATE "C" NOT NULL DEFAULT '';
UPDATE tasks SET version = coalesce((
    SELECT substring(body FROM '"version":("(?:[^"\\]|\\.)*")')::json #>> '{}' FROM log
    WHERE task_id = tasks.id AND position = 1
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
    number  bigint GENERATED ALWAYS AS IDENTITY,
    task_id text COLLATE "C" NOT NULL,
    body    text NOT NULL
);
CREATE INDEX inbox_by_task ON inbox (task_id, number);

-- The last turn of each conversation that runs one task at a time.
CREATE TABLE conversations (
    context_id text COLLATE "C" NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    caller     text COLLATE "C" NOT NULL,
    last_turn  bigint NOT NULL,
    last_task  text COLLATE "C" NOT NULL,
    PRIMARY KEY (context_id, tenant, caller)
);

CREATE TABLE conversation_state (
    context_id text COLLATE "C" NOT NULL,
    tenant     text COLLATE "C" NOT NULL,
    caller     text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    value      text NOT NULL,
    PRIMARY KEY (context_id, tenant, caller, key)
);

CREATE TABLE schedules (
    name       text COLLATE "C" NOT NULL PRIMARY KEY,
    revision   bigint NOT NULL,
    timing     text NOT NULL,
    checked_at bigint NOT NULL,
    paused     bigint NOT NULL,
    last_task  text COLLATE "C",
    fired_at   bigint,
    item       text  -- set if this revision is a firing; a trigger copies it to the inbox
);

CREATE FUNCTION fire_schedule() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO inbox (task_id, body) VALUES (new.last_task, new.item);
    RETURN NULL;
END $$;

CREATE TRIGGER fire_schedule AFTER INSERT OR UPDATE ON schedules
    FOR EACH ROW WHEN (new.item IS NOT NULL) EXECUTE FUNCTION fire_schedule();

-- The conversation is locked first, so that the check sees what a concurrent erase or send did.
CREATE FUNCTION erase_rest_of_task() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM inbox WHERE task_id = old.id;
    IF old.turn IS NULL THEN RETURN NULL; END IF;
    PERFORM FROM conversations
        WHERE context_id = old.context_id AND tenant = old.tenant AND caller = old.caller FOR UPDATE;
    PERFORM FROM tasks
        WHERE context_id = old.context_id AND tenant = old.tenant AND caller = old.caller
        AND turn + 0 IS NOT NULL LIMIT 1;
    IF FOUND THEN RETURN NULL; END IF;
    DELETE FROM conversations
        WHERE context_id = old.context_id AND tenant = old.tenant AND caller = old.caller;
    DELETE FROM conversation_state
        WHERE context_id = old.context_id AND tenant = old.tenant AND caller = old.caller;
    RETURN NULL;
END $$;

CREATE TRIGGER erase_rest_of_task AFTER DELETE ON tasks
    FOR EACH ROW EXECUTE FUNCTION erase_rest_of_task();

-- Applies what a write changes in inboxes and in its conversation's state. Most writes change
-- neither, and a function costs those nothing.
CREATE FUNCTION apply_changes(task text, of_tenant text, of_caller text, context text, changes jsonb)
RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
    DELETE FROM inbox WHERE task_id = task
        AND number = ANY(ARRAY(SELECT jsonb_array_elements_text(changes -> 'taken')::bigint));
    INSERT INTO inbox (task_id, body) SELECT post ->> 0, post ->> 1
        FROM jsonb_array_elements(changes -> 'posts') WITH ORDINALITY AS posts (post, nth) ORDER BY nth;
    IF changes -> 'state' = '{}' THEN RETURN true; END IF;
    DELETE FROM conversation_state
        WHERE context_id = context AND tenant = of_tenant AND caller = of_caller
        AND key = ANY(ARRAY(SELECT jsonb_object_keys(changes -> 'state')));
    INSERT INTO conversation_state SELECT context, of_tenant, of_caller, key, value
        FROM jsonb_each_text(changes -> 'state') WHERE value IS NOT NULL;
    RETURN true;
END $$;

-- How many more of an agent's tasks may run. The lock lasts until the claim that asks has committed,
-- and the count is taken after it is granted, so two claims cannot both use the same room.
CREATE FUNCTION room_for(of_agent text, most bigint) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('taskhold max_running'), hashtext(of_agent));
    RETURN greatest(most - (SELECT count(*) FROM tasks WHERE node IS NOT NULL AND agent = of_agent), 0);
END $$;

-- The tenants and keys that operators add. Each change is a row with one tenant's whole state.
CREATE TABLE tenant_revisions (
    revision bigint NOT NULL PRIMARY KEY,
    id       text COLLATE "C" NOT NULL,
    body     text  -- cleared by the tenant's next change; the row stays, so its number is not reused
);
CREATE INDEX tenant_revisions_current ON tenant_revisions (id) WHERE body IS NOT NULL;

CREATE TABLE audit (
    id     text COLLATE "C" NOT NULL PRIMARY KEY,
    at     bigint NOT NULL,
    action text NOT NULL,
    tenant text COLLATE "C",
    task   text COLLATE "C",
    peer   text,
    status bigint NOT NULL,  -- an HTTP status, or 0 until the action has ended
    detail text
);
CREATE INDEX audit_by_tenant ON audit (tenant, id) WHERE tenant IS NOT NULL;
CREATE INDEX audit_by_task ON audit (task, id) WHERE task IS NOT NULL;
