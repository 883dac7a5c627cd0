"""The environment, its invariants, and what its tools share."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from mcpyard import Environment
from mcpyard.env_server.bundled._shared import get_time

CustomerId = Annotated[int, "A customer's id."]
InvoiceId = Annotated[int, "An invoice's id."]
Address = Annotated[
    str,
    "An email address. Letter case doesn't matter.",
    Field(max_length=200, pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$"),
    AfterValidator(str.lower),
]

env = Environment(
    "helpdesk",
    schema=Path(__file__).with_name("schema.sql").read_text(encoding="utf-8"),
    instructions=Path(__file__).with_name("policy.md").read_text(encoding="utf-8").strip(),
)
env.tool(read_only=True)(get_time)

# These are rules of the books, which the tools keep. The policy's rules are the agent's to keep.
env.invariant(
    "refunds-within-payments",
    """
    SELECT id, status, invoices.amount_cents, refunds.amount_cents AS refunded_cents
    FROM refunds JOIN invoices ON id = invoice_id
    WHERE status != 'paid' OR refunds.amount_cents > invoices.amount_cents
    """,
)
env.invariant(
    "seats-within-plan",
    "SELECT id, plan, seats, max_seats FROM subscriptions JOIN plans ON code = plan WHERE seats > max_seats",
)
env.invariant(
    "paid-after-issue",
    "SELECT id, issued_on, paid_on FROM invoices WHERE paid_on NOT BETWEEN issued_on AND date('now')",
)
env.invariant(
    "tickets-cite-own-invoices",
    """
    SELECT tickets.id, tickets.customer_id, invoice_id
    FROM tickets JOIN statements ON statements.id = invoice_id
    WHERE statements.customer_id != tickets.customer_id
    """,
)
