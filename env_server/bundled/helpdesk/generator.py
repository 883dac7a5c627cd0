"""A helpdesk of any size that keeps every rule. `size` counts customers, each with about seven rows."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import count
from random import Random

from mcpyard.env_server.bundled._shared import Row, Rows, below, pick
from mcpyard.env_server.bundled.helpdesk.base import env

_PLANS: tuple[Row, ...] = (
    {"code": "starter", "seat_cents": 900, "max_seats": 5},
    {"code": "team", "seat_cents": 1500, "max_seats": 50},
    {"code": "business", "seat_cents": 2800, "max_seats": 500},
)
_GIVEN_NAMES = ("Ada", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jun", "Kofi")
_FAMILY_NAMES = ("Abara", "Berg", "Costa", "Dunn", "Eriksen", "Fujita", "Grant", "Haddad", "Iyer", "Novak")
_LABELS = ("Head office", "Design studio", "Field team", "Workshop", "Sales", "Archive")
_TOPICS = (
    ("support", "Export is slow", "Exporting a large project takes several minutes."),
    ("support", "Can't invite a colleague", "The invitation never arrives."),
    ("billing", "Tax number on invoices", "Can our tax number be printed on the invoices?"),
    ("security", "Unknown sign-in", "The log shows a sign-in that none of us made."),
)
_TODAY = date(2026, 1, 1)
_DAYS_TO_PAY = 14


@env.generator
def generate(size: int, random: Random) -> Rows:
    """Yield a helpdesk's rows. Tasks pin their seeds' hashes, so the order of the draws must not change."""
    for plan in _PLANS:
        yield "plans", dict(plan)

    subscription_ids = count(1)
    invoice_ids = count(1)
    ticket_ids = count(1)
    for customer_id in range(1, size + 1):
        customer = _customer(random, customer_id)
        yield "customers", customer

        labels = {pick(random, _LABELS)}
        if below(random, 3) == 0:
            labels.add(pick(random, _LABELS))
        for label in sorted(labels):
            subscription = {"id": next(subscription_ids), "customer_id": customer_id, "label": label}
            yield from _subscription(random, subscription, invoice_ids)

        if below(random, 2) == 0:
            yield from _ticket(random, next(ticket_ids), customer)


def _customer(random: Random, customer_id: int) -> Row:
    given_name = pick(random, _GIVEN_NAMES)
    family_name = pick(random, _FAMILY_NAMES)
    return {
        "id": customer_id,
        "name": f"{given_name} {family_name}",
        "email": f"{given_name}.{family_name}{customer_id}@example.com".lower(),
        "pin": str(100_000 + below(random, 900_000)),
    }


def _subscription(random: Random, subscription: Row, invoice_ids: Iterator[int]) -> Rows:
    """Yield a subscription and its last three invoices. Only the latest may be open."""
    plan = pick(random, _PLANS)
    seats = 1 + below(random, min(plan["max_seats"], 20))
    status = pick(random, ("active", "active", "active", "active", "suspended", "cancelled"))
    yield "subscriptions", subscription | {"plan": plan["code"], "seats": seats, "status": status}

    # A subscription is suspended for a debt, so its latest invoice is open and overdue.
    is_unpaid = status == "suspended" or below(random, 4) == 0
    latest_age = 3 + below(random, 27)
    if status == "suspended":
        latest_age += _DAYS_TO_PAY

    for months in (2, 1, 0):
        issued = _TODAY - timedelta(days=latest_age + 30 * months)
        invoice = {
            "id": next(invoice_ids),
            "subscription_id": subscription["id"],
            "amount_cents": seats * plan["seat_cents"],
            "issued_on": str(issued),
            "due_on": str(issued + timedelta(days=_DAYS_TO_PAY)),
        }
        if months == 0 and is_unpaid:
            yield "invoices", invoice
            continue

        paid = issued + timedelta(days=below(random, 3))
        yield "invoices", invoice | {"status": "paid", "paid_on": str(paid)}
        if below(random, 20) == 0:
            yield "refunds", {"invoice_id": invoice["id"], "amount_cents": plan["seat_cents"]}


def _ticket(random: Random, ticket_id: int, customer: Row) -> Rows:
    """Yield a ticket and the mail that it came from. A closed one has an answer."""
    queue, subject, body = pick(random, _TOPICS)
    status = pick(random, ("open", "closed"))
    day = _TODAY - timedelta(days=1 + below(random, 40))
    text = {"subject": subject, "body": body}

    yield "mail", text | {"direction": "in", "address": customer["email"], "sent_at": f"{day} 10:00:00"}
    ticket = {"id": ticket_id, "customer_id": customer["id"], "queue": queue, "status": status}
    yield "tickets", ticket | text | {"opened_at": f"{day} 10:05:00"}
    if status == "closed":
        comment = {"ticket_id": ticket_id, "author": "staff", "body": "This has been dealt with."}
        yield "comments", comment | {"written_at": f"{day} 15:30:00"}
