-- One table as JSON, by its name. The fields are those of rows.Table and of detail.
SELECT json_build_object(
    'Name', format('%I.%I', n.nspname, c.relname),
    'Label', c.oid::regclass::text,
    'Whole', coalesce(pg_partition_root(c.oid), c.oid)::text,
    'Filtered', row_security_active(c.oid),
    'Lacks', ARRAY(SELECT p FROM unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) p WHERE NOT has_table_privilege(c.oid, p) OR NOT has_schema_privilege(n.oid, 'USAGE')),
    'Captured', EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'agenttx_capture' AND tgenabled = 'A'),
    'Triggers', (SELECT string_agg(p.prosrc, ';') FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid WHERE g.tgrelid = c.oid AND NOT g.tgisinternal),
    'OnUpdate', (SELECT string_agg(p.prosrc, ';') FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid WHERE g.tgrelid = c.oid AND g.tgtype & 16 > 0 AND g.tgattr = ''),
    'Family', ARRAY(SELECT relname FROM pg_class WHERE oid = ANY (family)),
    'OtherTriggers', (
        SELECT string_agg(p.prosrc, ';') FROM pg_proc p WHERE p.oid = ANY (ARRAY(SELECT DISTINCT tgfoid FROM pg_trigger WHERE NOT tgisinternal))
            AND EXISTS (SELECT FROM pg_class r WHERE r.oid = ANY (family) AND strpos(lower(p.prosrc COLLATE "default"), lower(r.relname::text COLLATE "default")) > 0)),
    'Attributes', (
        SELECT json_agg(json_build_object(
            'Name', a.attname, 'Type', format_type(a.atttypid, -1), 'Derived', a.attgenerated <> '', 'Fixed', a.attidentity = 'a',
            'Default', array_to_string(a.attmissingval, ''),
            'Base', coalesce(nullif(y.typbasetype, 0), y.oid)::int8, 'IsTime', y.typcategory = 'D',
            -- An extension such as moddatetime is told its column as an argument.
            'Stamp', y.typcategory = 'D' AND EXISTS (
                SELECT FROM pg_trigger g WHERE g.tgrelid = c.oid AND g.tgtype & 18 = 18 AND g.tgargs = convert_to(a.attname, 'UTF8') || '\x00'::bytea)
        ) ORDER BY a.attnum)
        FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped),
    'KeyNames', (
        SELECT names FROM pg_index i, LATERAL (
            SELECT array_agg(a.attname) AS names FROM pg_attribute a
            WHERE a.attrelid = c.oid AND a.attnum = ANY (i.indkey[:i.indnkeyatts - 1]) AND a.attnotnull AND a.attgenerated = '') k
        WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indpred IS NULL AND cardinality(names) = i.indnkeyatts
        ORDER BY i.indisprimary DESC, i.indexrelid LIMIT 1),
    -- A deferrable constraint is checked by a trigger, which an undo does not fire. Each of these finds rows at the places $1 that break one.
    'Rechecks', (
        SELECT json_agg(json_build_object('Name', k.conname, 'SQL', format(
            'SELECT FROM (SELECT ctid, %1$s FROM ONLY %2$s WHERE ctid = ANY ($1::tid[]) AND %3$s) a
                JOIN (SELECT ctid, %1$s FROM ONLY %2$s WHERE %3$s) b ON a.ctid <> b.ctid AND %4$s LIMIT 1',
            parts.expressions, c.oid::regclass, coalesce(pg_get_expr(i.indpred, c.oid), 'true'), parts.collide)))
        FROM pg_constraint k JOIN pg_index i ON i.indexrelid = k.conindid, LATERAL (
            SELECT string_agg(format('%s AS e%s', pg_get_indexdef(i.indexrelid, e, false), e), ', ') AS expressions,
                string_agg(format('a.e%1$s %2$s b.e%1$s', e, coalesce(
                    (SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator WHERE oid = k.conexclop[e]),
                    CASE WHEN i.indnullsnotdistinct THEN 'IS NOT DISTINCT FROM' ELSE '=' END)), ' AND ') AS collide
            FROM generate_series(1, i.indnkeyatts) e) parts
        WHERE k.conrelid = c.oid AND k.condeferrable AND k.contype IN ('p', 'u', 'x')),
    'Links', (
        SELECT json_agg(json_build_object(
            'Name', k.conname, 'Unchecked', NOT k.convalidated, 'FromHere', k.conrelid = ANY (family), 'ToHere', k.confrelid = ANY (family),
            'Sides', (
                SELECT json_agg(json_build_object(
                    'From', CASE r.relkind WHEN 'p' THEN '' ELSE 'ONLY ' END || r.oid::regclass::text, 'Label', r.oid::regclass::text,
                    'Columns', (SELECT json_agg(a.attname ORDER BY array_position(s.columns, a.attnum)) FROM pg_attribute a WHERE a.attrelid = r.oid AND a.attnum = ANY (s.columns)),
                    'Unreadable', NOT has_table_privilege(r.oid, 'SELECT') OR NOT has_schema_privilege(r.relnamespace, 'USAGE') OR NOT s.is_parent AND row_security_active(r.oid),
                    'Lock', s.is_parent AND has_table_privilege(r.oid, 'UPDATE')
                ) ORDER BY s.is_parent)
                FROM (VALUES (false, k.conrelid, k.conkey), (true, k.confrelid, k.confkey)) s (is_parent, oid, columns) JOIN pg_class r ON r.oid = s.oid)))
        FROM pg_constraint k WHERE k.contype = 'f' AND k.conparentid = 0 AND (k.conrelid = ANY (family) OR k.confrelid = ANY (family)))
)::text
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
    LATERAL (SELECT c.oid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(c.oid)) AS family OFFSET 0) f
WHERE c.relkind = 'r' AND n.nspname = (parse_ident($1))[1]::name AND c.relname = (parse_ident($1))[2]::name
