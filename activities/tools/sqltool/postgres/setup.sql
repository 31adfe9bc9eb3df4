-- Lets agenttx capture the rows that its statements change. Run it as the owner
-- of the tables, and again when there are new ones.
BEGIN;
SET LOCAL lock_timeout = '10s';
SET LOCAL client_min_messages = warning;

CREATE SCHEMA IF NOT EXISTS agenttx_capture;

-- One row for each statement, with all that its undo needs.
CREATE TABLE IF NOT EXISTS agenttx_capture.steps (
    key text PRIMARY KEY,
    store text NOT NULL,
    transaction_id text NOT NULL,
    at bigint NOT NULL,
    state text NOT NULL,
    output text,
    changes bytea,
    xact xid8 NOT NULL DEFAULT pg_catalog.pg_current_xact_id()
);
ALTER TABLE agenttx_capture.steps ALTER changes SET STORAGE EXTERNAL;
CREATE INDEX IF NOT EXISTS steps_at ON agenttx_capture.steps (at);
CREATE INDEX IF NOT EXISTS steps_xact ON agenttx_capture.steps (xact);

-- The rows of a statement while it runs. None outlasts its transaction.
CREATE UNLOGGED TABLE IF NOT EXISTS agenttx_capture.writes (xact xid8, relation oid, before text, after text);
CREATE INDEX IF NOT EXISTS writes_xact ON agenttx_capture.writes (xact);

-- The settings make a row's text exact, and the same in every session.
CREATE OR REPLACE FUNCTION agenttx_capture.capture() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC' SET extra_float_digits = 3 SET bytea_output = 'hex'
AS $$
BEGIN
    IF current_setting('agenttx.capture') = 'on' AND current_setting('session_replication_role') <> 'replica' THEN
        INSERT INTO agenttx_capture.writes VALUES (pg_current_xact_id(), TG_RELID, textin(record_out(OLD)), textin(record_out(NEW)));
    ELSIF EXISTS (SELECT FROM agenttx_capture.steps WHERE xact = pg_current_xact_id() AND state = 'open') THEN
        RAISE 'capture or triggers were turned off' USING ERRCODE = 'AT001';
    END IF;
    RETURN NULL;
END $$;

-- A session that has once had the setting cannot be rid of it, so a statement cannot
-- get past the trigger. In all other sessions the trigger does not fire.
DO $$
DECLARE
    t record;
BEGIN
    FOR t IN
        SELECT c.oid, c.oid::regclass AS name FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$|agenttx_capture$)'
            AND pg_catalog.has_table_privilege(c.oid, 'TRIGGER') AND pg_catalog.pg_has_role(c.relowner, 'USAGE')
        ORDER BY (SELECT count(*) FROM pg_catalog.pg_partition_ancestors(c.oid)), c.oid
    LOOP
        IF NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = t.oid AND tgname = 'agenttx_capture') THEN
            -- A table that has become a partition of this one has a trigger already.
            EXECUTE format('CREATE OR REPLACE TRIGGER agenttx_capture AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW
                WHEN (pg_catalog.current_setting(''agenttx.capture'', true) IS NOT NULL) EXECUTE FUNCTION agenttx_capture.capture()', t.name);
        END IF;
        IF EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = t.oid AND tgname = 'agenttx_capture' AND tgenabled <> 'A') THEN
            EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER agenttx_capture', t.name);
        END IF;
    END LOOP;
END $$;

GRANT USAGE ON SCHEMA agenttx_capture TO :role;
GRANT SELECT, INSERT, UPDATE, DELETE ON agenttx_capture.steps TO :role;
GRANT SELECT, DELETE ON agenttx_capture.writes TO :role;
COMMIT;
