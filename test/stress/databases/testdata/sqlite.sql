CREATE TABLE customers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, email TEXT NOT NULL UNIQUE, name TEXT, note TEXT,
    referrer INTEGER REFERENCES customers ON DELETE SET NULL ON UPDATE CASCADE, updated_at TEXT DEFAULT '2020-01-01 00:00:00');
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer INTEGER NOT NULL REFERENCES customers ON DELETE CASCADE ON UPDATE CASCADE, total NUMERIC CHECK (total >= 0));
CREATE TABLE lines (
    "order" INTEGER REFERENCES orders ON DELETE CASCADE ON UPDATE CASCADE, n INTEGER, twice GENERATED ALWAYS AS (n * 2) VIRTUAL, price REAL, quantity INTEGER,
    amount GENERATED ALWAYS AS (price * quantity) STORED, PRIMARY KEY (n, "order")) WITHOUT ROWID;
CREATE TABLE audit (what TEXT, who INTEGER);
CREATE TABLE "odd ""name""" (
    half GENERATED ALWAYS AS (ratio / 2) VIRTUAL, code TEXT PRIMARY KEY COLLATE NOCASE, data BLOB, ratio DOUBLE, doc JSON, at DATETIME, anything, place INTEGER UNIQUE ON CONFLICT REPLACE);
CREATE TABLE tags (code TEXT REFERENCES "odd ""name""" ON DELETE CASCADE ON UPDATE CASCADE, tag TEXT);
CREATE TRIGGER touch AFTER UPDATE OF email, name, note ON customers BEGIN
    UPDATE customers SET updated_at = strftime('%Y-%m-%d %H:%M:%f', 'now') WHERE id = NEW.id;
END;
CREATE TRIGGER ordered AFTER INSERT ON orders BEGIN INSERT INTO audit VALUES ('ordered', NEW.customer); END;
CREATE TRIGGER cancelled AFTER DELETE ON orders BEGIN INSERT INTO audit VALUES ('cancelled', OLD.customer); END;

WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 30)
INSERT INTO customers (id, email, name, referrer) SELECT i, i || '@example.com', 'name ' || i, nullif(i / 10, 0) FROM s;
INSERT INTO orders SELECT id * 10 + k, id, id * 1.5 FROM customers, (SELECT 0 AS k UNION SELECT 1);
INSERT INTO lines ("order", n, price, quantity) SELECT id, k, id / 4.0, k FROM orders, (SELECT 1 AS k UNION SELECT 2);
INSERT INTO "odd ""name""" (code, data, ratio, doc, at, anything, place) VALUES
    ('a', x'00ff', 0.1 + 0.2, '{"b": 1,  "a": 2}', '2021-03-04T05:06:07+09:00', 1, 1), ('b', x'', 9e999, 'null', '2021-03-04 05:06:07', 1.0, 2),
    ('c', NULL, 5, NULL, 1614834367, '1', 3), (NULL, x'01', 1e-320, '', NULL, 'a' || char(0) || 'b', 4), (NULL, x'01', -9e999, '[]', NULL, CAST(x'ff' AS TEXT), 5),
    ('', zeroblob(9000), 1e22, 'é', NULL, 9223372036854775807, 6);
INSERT INTO tags VALUES ('A', 'x'), ('a', 'x'), ('a', 'x'), ('b', NULL), (NULL, NULL);
ALTER TABLE orders ADD COLUMN rate REAL DEFAULT 2;
