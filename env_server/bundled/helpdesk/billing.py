"""An invoice is open until it is paid or voided. Only what was paid can be refunded."""

from typing import Annotated, Literal

from pydantic import Field

from mcpyard import Context, ToolError
from mcpyard.env_server.bundled._shared import Cursor, Row, one, page, update
from mcpyard.env_server.bundled.helpdesk.base import InvoiceId, env


@env.tool(read_only=True)
def list_invoices(
    ctx: Context,
    customer_id: Annotated[int | None, "Only this customer's."] = None,
    status: Annotated[Literal["open", "paid", "void"] | None, "Only those with this status."] = None,
    cursor: Cursor = "",
) -> Row:
    """List invoices in the order of their ids. `next_cursor` is there only when more remain."""
    return page(ctx, "statements", "invoices", cursor, customer_id=customer_id, status=status)


@env.tool(read_only=True)
def get_invoice(ctx: Context, invoice_id: InvoiceId) -> Row:
    """An invoice, with its customer, whether it is overdue, and how much of it has been refunded."""
    one(ctx, "invoices", "id", invoice_id)
    return one(ctx, "statements", "id", invoice_id)


@env.tool(keyed=True)
def refund_invoice(
    ctx: Context,
    invoice_id: InvoiceId,
    amount_cents: Annotated[int, "How much to pay back now.", Field(ge=1, le=10**9)],
) -> Row:
    """Pay back all or part of a paid invoice. This can't be undone."""
    invoice = _with_status(ctx, invoice_id, "paid")
    left = invoice["amount_cents"] - invoice["refunded_cents"]
    if amount_cents > left:
        raise ToolError(f"Only {left} cents of invoice {invoice_id} are left to refund.")
    upsert = "INSERT INTO refunds VALUES (?1, ?2) ON CONFLICT DO UPDATE SET amount_cents = amount_cents + ?2"
    ctx.execute(upsert, invoice_id, amount_cents)
    return get_invoice(ctx, invoice_id)


@env.tool(keyed=True)
def void_invoice(ctx: Context, invoice_id: InvoiceId) -> Row:
    """Withdraw an open invoice, so that it need not be paid. This can't be undone."""
    _with_status(ctx, invoice_id, "open")
    update(ctx, "invoices", "id", invoice_id, status="void")
    return get_invoice(ctx, invoice_id)


@env.tool(keyed=True)
def record_payment(ctx: Context, invoice_id: InvoiceId) -> Row:
    """Mark an open invoice as paid in full today. This is for the bank and the customer's portal."""
    _with_status(ctx, invoice_id, "open")
    update(ctx, "invoices", "id", invoice_id, status="paid", paid_on=ctx.now.date().isoformat())
    return get_invoice(ctx, invoice_id)


def _with_status(ctx: Context, invoice_id: int, status: str) -> Row:
    """Return an invoice, or refuse the call if it has another status."""
    invoice = get_invoice(ctx, invoice_id)
    if invoice["status"] != status:
        raise ToolError(f"Invoice {invoice_id} is {invoice['status']}, not {status}.")
    return invoice
