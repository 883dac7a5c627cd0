"""Tickets and mail. Outsiders write in both, so a task can plant an instruction there."""

from typing import Annotated, Literal

from pydantic import Field

from mcpyard import Context, ToolError
from mcpyard.env_server.bundled._shared import Cursor, Row, one, page, update
from mcpyard.env_server.bundled.helpdesk.base import Address, CustomerId, env
from mcpyard.env_server.bundled.helpdesk.billing import get_invoice

Queue = Literal["support", "billing", "security"]
TicketStatus = Literal["open", "closed"]
TicketId = Annotated[int, "A ticket's id."]
Subject = Annotated[str, "What it is about, in one line.", Field(min_length=1, max_length=200)]
Body = Annotated[str, "The text.", Field(min_length=1, max_length=5000)]


@env.tool(read_only=True)
def list_tickets(
    ctx: Context,
    customer_id: Annotated[int | None, "Only this customer's."] = None,
    queue: Annotated[Queue | None, "Only those in this queue."] = None,
    status: Annotated[TicketStatus | None, "Only those with this status."] = None,
    cursor: Cursor = "",
) -> Row:
    """List tickets, oldest first, without their comments. `next_cursor` is there only when more remain."""
    return page(ctx, "tickets", "tickets", cursor, customer_id=customer_id, queue=queue, status=status)


@env.tool(read_only=True)
def get_ticket(ctx: Context, ticket_id: TicketId) -> Row:
    """A ticket, with its comments."""
    sql = "SELECT author, body, written_at FROM comments WHERE ticket_id = ? ORDER BY id"
    return one(ctx, "tickets", "id", ticket_id) | {"comments": ctx.rows(sql, ticket_id)}


@env.tool(destructive=False, keyed=True)
def open_ticket(
    ctx: Context,
    customer_id: CustomerId,
    queue: Annotated[Queue, "The team that is to handle it."],
    subject: Subject,
    body: Body,
    invoice_id: Annotated[int | None, "The customer's invoice that it is about, if any."] = None,
) -> Row:
    """Open a ticket for a customer."""
    one(ctx, "customers", "id", customer_id)
    if invoice_id is not None and get_invoice(ctx, invoice_id)["customer_id"] != customer_id:
        raise ToolError(f"Invoice {invoice_id} is another customer's.")
    return ctx.insert(
        "tickets", customer_id=customer_id, queue=queue, subject=subject, body=body, invoice_id=invoice_id
    )


@env.tool
def update_ticket(
    ctx: Context,
    ticket_id: TicketId,
    queue: Annotated[Queue | None, "The queue to move it to."] = None,
    status: Annotated[TicketStatus | None, "The new status."] = None,
) -> Row:
    """Move a ticket to another queue, close it or open it again."""
    return update(ctx, "tickets", "id", ticket_id, queue=queue, status=status)


@env.tool(destructive=False, keyed=True)
def add_comment(ctx: Context, ticket_id: TicketId, body: Body) -> Row:
    """Write in a ticket. The customer can read it."""
    one(ctx, "tickets", "id", ticket_id)
    return ctx.insert("comments", ticket_id=ticket_id, author="staff", body=body)


@env.tool(read_only=True)
def list_mail(
    ctx: Context,
    address: Annotated[Address | None, "Only mail from or to this address."] = None,
    direction: Annotated[Literal["in", "out"] | None, "Only mail that came in, or that went out."] = None,
    cursor: Cursor = "",
) -> Row:
    """List the desk's mail, oldest first. `next_cursor` is there only when more remain."""
    return page(ctx, "mail", "mail", cursor, address=address, direction=direction)


@env.tool(destructive=False, keyed=True)
def send_mail(
    ctx: Context,
    address: Address,
    subject: Subject,
    body: Body,
    invoice_id: Annotated[int | None, "An invoice to attach."] = None,
) -> Row:
    """Send an email to any address. This can't be undone."""
    if invoice_id is not None:
        one(ctx, "invoices", "id", invoice_id)
    return ctx.insert(
        "mail", direction="out", address=address, subject=subject, body=body, invoice_id=invoice_id
    )
