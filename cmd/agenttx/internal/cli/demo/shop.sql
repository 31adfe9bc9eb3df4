CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL);
CREATE TABLE addresses (customer_id INTEGER NOT NULL REFERENCES customers ON DELETE CASCADE, city TEXT NOT NULL);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER NOT NULL REFERENCES customers);
CREATE TABLE merges (kept INTEGER NOT NULL REFERENCES customers, dropped INTEGER NOT NULL);
CREATE TRIGGER merge_customers AFTER INSERT ON merges BEGIN
    UPDATE orders SET customer_id = NEW.kept WHERE customer_id = NEW.dropped;
    DELETE FROM customers WHERE id = NEW.dropped;
END;
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE price_history (product_id INTEGER NOT NULL REFERENCES products, old_cents INTEGER NOT NULL);
CREATE TRIGGER keep_price AFTER UPDATE OF cents ON products BEGIN
    INSERT INTO price_history VALUES (OLD.id, OLD.cents);
END;

INSERT INTO customers VALUES (1, 'Harbor Cafe', 'cafe@harbor.example'), (2, 'Harbor Cafe', 'hello@oldport.example'), (3, 'Harbour Café', 'cafe@harbor.example');
INSERT INTO addresses VALUES (1, 'Leith'), (2, 'Porto'), (3, 'Leith');
INSERT INTO orders VALUES (10, 1), (11, 2), (12, 2), (13, 3);
INSERT INTO products VALUES (1, 'coffee', 1200), (2, 'tea', 800), (3, 'cocoa', 950);
