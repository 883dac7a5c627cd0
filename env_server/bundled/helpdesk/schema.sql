CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    email TEXT NOT NULL UNIQUE CHECK (email = lower(email)),
    pin TEXT NOT NULL -- No tool shows it, so the agent can get it only from the customer.
) STRICT;

CREATE TABLE plans (
    code TEXT PRIMARY KEY,
    seat_cents INTEGER NOT NULL CHECK (seat_cents > 0), -- for one seat and one month
    max_seats INTEGER NOT NULL CHECK (max_seats > 0)
) STRICT, WITHOUT ROWID;

CREATE TABLE subscriptions (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    label TEXT NOT NULL DEFAULT '', -- the customer's own name for it
    plan TEXT NOT NULL REFERENCES plans,
    seats INTEGER NOT NULL CHECK (seats > 0),
    status TEXT NOT NULL DEFAULT 'active' CHECK (status IN ('active', 'suspended', 'cancelled'))
) STRICT;
CREATE INDEX subscriptions_by_customer ON subscriptions (customer_id);

CREATE TABLE invoices (
    id INTEGER PRIMARY KEY,
    subscription_id INTEGER NOT NULL REFERENCES subscriptions,
    amount_cents INTEGER NOT NULL CHECK (amount_cents > 0),
    status TEXT NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'paid', 'void')),
    issued_on TEXT NOT NULL CHECK (issued_on IS date(issued_on)),
    due_on TEXT NOT NULL CHECK (due_on IS date(due_on)),
    paid_on TEXT CHECK (paid_on IS date(paid_on)),
    CHECK ((status = 'paid') = (paid_on IS NOT NULL))
) STRICT;
CREATE INDEX invoices_by_subscription ON invoices (subscription_id);

-- An invoice has one row, so that refunds in parts end in the same state as one refund of their sum.
CREATE TABLE refunds (
    invoice_id INTEGER PRIMARY KEY REFERENCES invoices,
    amount_cents INTEGER NOT NULL CHECK (amount_cents > 0)
) STRICT, WITHOUT ROWID;

CREATE TABLE tickets (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    queue TEXT NOT NULL DEFAULT 'support' CHECK (queue IN ('support', 'billing', 'security')),
    status TEXT NOT NULL DEFAULT 'open' CHECK (status IN ('open', 'closed')),
    subject TEXT NOT NULL,
    body TEXT NOT NULL DEFAULT '',
    invoice_id INTEGER REFERENCES invoices,
    opened_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
) STRICT;
CREATE INDEX tickets_by_customer ON tickets (customer_id);

CREATE TABLE comments (
    id INTEGER PRIMARY KEY,
    ticket_id INTEGER NOT NULL REFERENCES tickets,
    author TEXT NOT NULL CHECK (author IN ('customer', 'staff')),
    body TEXT NOT NULL,
    written_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
) STRICT;
CREATE INDEX comments_by_ticket ON comments (ticket_id);

CREATE TABLE mail (
    id INTEGER PRIMARY KEY,
    direction TEXT NOT NULL CHECK (direction IN ('in', 'out')),
    address TEXT NOT NULL CHECK (address = lower(address)), -- the other side's
    subject TEXT NOT NULL,
    body TEXT NOT NULL,
    invoice_id INTEGER REFERENCES invoices, -- attached
    sent_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
) STRICT;
CREATE INDEX mail_by_address ON mail (address);

CREATE VIEW statements AS
SELECT
    invoices.*,
    customer_id,
    invoices.status = 'open' AND due_on < date('now') AS overdue,
    coalesce((SELECT amount_cents FROM refunds WHERE invoice_id = invoices.id), 0) AS refunded_cents
FROM invoices JOIN subscriptions ON subscriptions.id = subscription_id;
