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

-- For operators' lists across owners. The expressions keep every other query off these indexes.
CREATE INDEX tasks_by_time ON tasks ((-state), status_at, id COLLATE "POSIX");
CREATE INDEX tasks_by_tenant ON tasks ((~state), tenant, status_at, id COLLATE "POSIX");

-- In the counts, an empty tenant or caller stands for all of them.
INSERT INTO counts SELECT coalesce(tenant, ''), coalesce(caller, ''), state, -1, sum(tasks) FROM counts
    GROUP BY GROUPING SETS ((tenant, state), (caller, state), (state));
CREATE INDEX counts_by_caller ON counts ((caller || ''));

-- How many of the stored tasks finished in each period of ten seconds, sharded as the counts are.
CREATE TABLE finished (
    period bigint NOT NULL,
    state  bigint NOT NULL,
    shard  bigint NOT NULL,
    tasks  bigint NOT NULL,
    PRIMARY KEY (period, state, shard)
) WITH (fillfactor = 50);
INSERT INTO finished SELECT status_at - status_at % 10000, state, -1, count(*) FROM tasks
    WHERE state IN (3, 4, 5, 7) GROUP BY 1, 2;

-- Large content, and the tasks whose records refer to it. Commits and erasures both lock the
-- content's row to change `uses`, so it cannot be deleted as a task begins to use it.
CREATE TABLE contents (
    digest text COLLATE "C" PRIMARY KEY,
    uses   bigint NOT NULL,
    body   text NOT NULL
);

CREATE TABLE content_uses (
    task_id text COLLATE "C" NOT NULL,
    digest  text COLLATE "C" NOT NULL,
    PRIMARY KEY (task_id, digest)
);

-- What clients saw of an old task at some position of its log.
CREATE TABLE snapshots (
    task_id  text COLLATE "C" PRIMARY KEY,
    seq      bigint NOT NULL,
    position bigint NOT NULL,
    body     text NOT NULL
);

-- Stores a write's contents, which are those of the batch's that have its task's id, and its
-- snapshot. Most writes have neither, and a function costs those nothing.
CREATE FUNCTION keep_large(
    task text, at_seq bigint, at_position bigint, snapshot text, ids text[], digests text[], bodies text[]
) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
    -- All of the batch's contents are locked in one order, so that two batches cannot deadlock.
    PERFORM FROM contents WHERE digest = ANY(digests) ORDER BY digest FOR UPDATE;
    WITH given AS (
        SELECT DISTINCT ON (digest) digest, nth
        FROM unnest(ids, digests) WITH ORDINALITY AS listed (id, digest, nth) WHERE id = task
    ), used AS (
        INSERT INTO content_uses SELECT task, digest FROM given ON CONFLICT DO NOTHING RETURNING digest
    )
    INSERT INTO contents AS old SELECT digest, 1, bodies[nth] FROM given
    WHERE digest IN (SELECT digest FROM used) ORDER BY digest
    ON CONFLICT (digest) DO UPDATE SET uses = old.uses + 1;

    INSERT INTO snapshots SELECT task, at_seq, at_position, snapshot WHERE snapshot IS NOT NULL
    ON CONFLICT (task_id) DO UPDATE SET seq = at_seq, position = at_position, body = snapshot;
    RETURN true;
END $$;

-- The records whose words have yet to be indexed.
CREATE TABLE unindexed (
    number   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task_id  text COLLATE "C" NOT NULL,
    seq      bigint NOT NULL,
    position bigint NOT NULL
);
INSERT INTO unindexed (task_id, seq, position)
    SELECT task_id, seq, position FROM log WHERE outline ORDER BY task_id, position;

-- The words of each task's messages.
CREATE TABLE words (
    number  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task_id text COLLATE "C" NOT NULL UNIQUE,
    words   tsvector NOT NULL
);

-- The index cannot give its matches in order, and a common word has too many to sort. So every
-- 16,384 rows form a span, which is indexed as one more word, and a search sorts a span at a time.
CREATE FUNCTION with_span(words tsvector, number bigint) RETURNS tsvector LANGUAGE sql IMMUTABLE AS $$
    SELECT words || array_to_tsvector(ARRAY['#' || (number / 16384)::text])
$$;

-- The newest first.
CREATE VIEW spans AS
    SELECT generate_series(max(number) / 16384, min(number) / 16384, -1) AS span FROM words;

-- Every search reads the whole list of pending entries, so that is kept short.
CREATE INDEX words_index ON words USING gin (with_span(words, number))
    WITH (gin_pending_list_limit = 128);

-- The tasks of one span that have the words of `query`, the last to be indexed first.
CREATE FUNCTION tasks_with_words(query tsquery, span bigint) RETURNS SETOF text
LANGUAGE sql STABLE SET enable_bitmapscan = on SET enable_indexscan = off AS $$
    SELECT task_id FROM words WHERE with_span(words, number) @@ (query && ('#' || span)::tsquery)
    ORDER BY number + 0 DESC
$$;

-- As in format 1, with the tables and the counts that are new. Rows are locked in the order in which
-- a commit locks them.
CREATE OR REPLACE FUNCTION erase_tasks(wanted text[], only_spent boolean) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    doomed text[] := ARRAY(SELECT id FROM tasks WHERE id = ANY(wanted) ORDER BY id FOR UPDATE);
    gone   tasks[];
    unused record;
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
    DELETE FROM snapshots WHERE task_id = ANY(doomed);
    DELETE FROM words WHERE task_id = ANY(doomed);

    FOR unused IN
        WITH dropped AS (DELETE FROM content_uses WHERE task_id = ANY(doomed) RETURNING digest)
        SELECT digest, count(*) AS times FROM dropped GROUP BY digest ORDER BY digest
    LOOP
        UPDATE contents SET uses = uses - unused.times WHERE digest = unused.digest;
        DELETE FROM contents WHERE digest = unused.digest AND uses = 0;
    END LOOP;

    -- Gathers these owners' shards into one that no node writes to, so that an owner with no task
    -- left leaves no row.
    WITH lost AS (
        SELECT coalesce(tenant, '') AS tenant, coalesce(caller, '') AS caller, state, -count(*) AS tasks
        FROM unnest(gone) GROUP BY state, CUBE (tenant, caller)
    ), shards AS (
        DELETE FROM counts WHERE ctid = ANY(ARRAY(
            SELECT held.ctid
            FROM (SELECT DISTINCT tenant, caller FROM lost ORDER BY 1, 2) AS owners
            CROSS JOIN LATERAL (
                SELECT ctid FROM counts WHERE tenant = owners.tenant AND caller = owners.caller
                ORDER BY state, shard FOR UPDATE
            ) AS held
        )) RETURNING tenant, caller, state, tasks
    )
    INSERT INTO counts SELECT tenant, caller, state, -1, sum(tasks)
    FROM (SELECT * FROM shards UNION ALL SELECT * FROM lost) AS sums
    GROUP BY tenant, caller, state HAVING sum(tasks) <> 0 ORDER BY tenant, caller, state
    ON CONFLICT (tenant, caller, state, shard) DO UPDATE SET tasks = counts.tasks + excluded.tasks;

    INSERT INTO finished SELECT status_at - status_at % 10000, state, -1, -count(*) FROM unnest(gone)
    WHERE state IN (3, 4, 5, 7) GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (period, state, shard) DO UPDATE SET tasks = finished.tasks + excluded.tasks;
    -- No commit writes to a period that is an hour old.
    DELETE FROM finished WHERE period = ANY(ARRAY(
        SELECT period FROM finished
        WHERE period = ANY(ARRAY(SELECT status_at - status_at % 10000 FROM unnest(gone)))
        AND period + 3600000 < 1000 * extract(epoch FROM now())
        GROUP BY period HAVING sum(tasks) = 0
    ));

    INSERT INTO erased SELECT state, count(*) FROM unnest(gone) GROUP BY state ORDER BY state
    ON CONFLICT (state) DO UPDATE SET tasks = erased.tasks + excluded.tasks;
    RETURN cardinality(doomed);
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
