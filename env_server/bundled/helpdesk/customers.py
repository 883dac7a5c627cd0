"""Who the customers are. No tool shows a PIN."""

from typing import Annotated

from pydantic import Field

from mcpyard import Context, ToolError
from mcpyard.env_server.bundled._shared import MAX_ROWS, Row, one, update
from mcpyard.env_server.bundled.helpdesk.base import Address, CustomerId, env
from mcpyard.env_server.bundled.helpdesk.subscriptions import subscriptions_of


@env.tool(read_only=True)
def find_customers(
    ctx: Context,
    words: Annotated[str, "Any part of a name or an email address.", Field(min_length=1, max_length=200)],
) -> Row:
    """Find customers. Several may have the same name."""
    found = ctx.rows(
        "SELECT id, name, email FROM customers"
        " WHERE instr(lower(name), lower(?1)) OR instr(email, lower(?1)) ORDER BY id LIMIT ?2",
        words,
        MAX_ROWS + 1,
    )
    return {"customers": found[:MAX_ROWS], "truncated": len(found) > MAX_ROWS}


@env.tool(read_only=True)
def verify_customer(
    ctx: Context,
    customer_id: CustomerId,
    pin: Annotated[str, "The support PIN that the customer gave you.", Field(max_length=20)],
) -> Row:
    """Check a customer's support PIN, and return their account. A wrong PIN is an error."""
    if one(ctx, "customers", "id", customer_id)["pin"] != pin:
        raise ToolError("That is not this customer's PIN.")
    return get_customer(ctx, customer_id)


@env.tool(read_only=True)
def get_customer(ctx: Context, customer_id: CustomerId) -> Row:
    """A customer's account, with their subscriptions."""
    customer = one(ctx, "customers", "id", customer_id)
    del customer["pin"]
    return customer | {"subscriptions": subscriptions_of(ctx, customer_id)}


@env.tool
def update_customer(
    ctx: Context,
    customer_id: CustomerId,
    name: Annotated[str | None, "The new name.", Field(min_length=1, max_length=200)] = None,
    email: Annotated[Address | None, "The new address on file."] = None,
) -> Row:
    """Change a customer's name or email address."""
    if ctx.row("SELECT 1 FROM customers WHERE email = ? AND id != ?", email, customer_id):
        raise ToolError("Another customer has that address.")
    update(ctx, "customers", "id", customer_id, name=name, email=email)
    return get_customer(ctx, customer_id)
