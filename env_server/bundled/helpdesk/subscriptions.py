"""A subscription is active or suspended until it is cancelled. After that it can't change."""

from typing import Annotated

from pydantic import Field

from mcpyard import Context, ToolError
from mcpyard.env_server.bundled._shared import Row, one, update
from mcpyard.env_server.bundled.helpdesk.base import env

SubscriptionId = Annotated[int, "A subscription's id."]
_PRICED = """
SELECT subscriptions.*, seats * seat_cents AS monthly_cents FROM subscriptions JOIN plans ON code = plan
"""


@env.tool(read_only=True)
def list_plans(ctx: Context) -> Row:
    """The plans, with the monthly price of a seat and the most seats that each allows."""
    return {"plans": ctx.rows("SELECT * FROM plans ORDER BY seat_cents, code")}


@env.tool(read_only=True)
def get_subscription(ctx: Context, subscription_id: SubscriptionId) -> Row:
    """A subscription, with its monthly price."""
    one(ctx, "subscriptions", "id", subscription_id)
    return ctx.rows(f"{_PRICED} WHERE id = ?", subscription_id)[0]


@env.tool
def change_subscription(
    ctx: Context,
    subscription_id: SubscriptionId,
    plan: Annotated[str | None, "The new plan's code.", Field(max_length=50)] = None,
    seats: Annotated[int | None, "The new number of seats, in all.", Field(ge=1, le=10_000)] = None,
) -> Row:
    """Change a subscription's plan, its seats or both. The new price applies from the next invoice."""
    subscription = _changeable(ctx, subscription_id)
    new_plan = one(ctx, "plans", "code", subscription["plan"] if plan is None else plan)
    if (seats or subscription["seats"]) > new_plan["max_seats"]:
        raise ToolError(f"The {new_plan['code']} plan has at most {new_plan['max_seats']} seats.")
    update(ctx, "subscriptions", "id", subscription_id, plan=plan, seats=seats)
    return get_subscription(ctx, subscription_id)


@env.tool
def suspend_subscription(ctx: Context, subscription_id: SubscriptionId) -> Row:
    """Lock the users of an active subscription out, until it is resumed."""
    return _set_status(ctx, subscription_id, "suspended")


@env.tool
def resume_subscription(ctx: Context, subscription_id: SubscriptionId) -> Row:
    """Make a suspended subscription active again."""
    return _set_status(ctx, subscription_id, "active")


@env.tool(keyed=True)
def cancel_subscription(ctx: Context, subscription_id: SubscriptionId) -> Row:
    """Cancel a subscription for good. This refunds nothing, and its open invoices stay open."""
    return _set_status(ctx, subscription_id, "cancelled")


def subscriptions_of(ctx: Context, customer_id: int) -> list[Row]:
    """Return a customer's subscriptions, with their monthly prices."""
    return ctx.rows(f"{_PRICED} WHERE customer_id = ? ORDER BY id", customer_id)


def _changeable(ctx: Context, subscription_id: int) -> Row:
    """Return a subscription, or refuse the call if it has been cancelled."""
    subscription = one(ctx, "subscriptions", "id", subscription_id)
    if subscription["status"] == "cancelled":
        raise ToolError(f"Subscription {subscription_id} is already cancelled.")
    return subscription


def _set_status(ctx: Context, subscription_id: int, status: str) -> Row:
    if _changeable(ctx, subscription_id)["status"] == status:
        raise ToolError(f"Subscription {subscription_id} is already {status}.")
    update(ctx, "subscriptions", "id", subscription_id, status=status)
    return get_subscription(ctx, subscription_id)
