CREATE TABLE customers (id integer PRIMARY KEY, name text NOT NULL);
CREATE TABLE orders (
    id integer PRIMARY KEY,
    customer_id integer NOT NULL REFERENCES customers,
    item text NOT NULL,
    status text NOT NULL
);

INSERT INTO customers VALUES (1, 'Ada Holt'), (2, 'Ada Holm');
INSERT INTO orders VALUES (1, 2, 'drill', 'delivered'), (2, 1, 'drill', 'delivered'), (3, 1, 'saw', 'delivered');

-- A superuser could run programs, and could hide a change from tables.sql.
CREATE ROLE agent LOGIN;
GRANT SELECT, INSERT, UPDATE, DELETE ON customers, orders TO agent;
GRANT CREATE ON SCHEMA public TO agent;
