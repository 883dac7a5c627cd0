"""A small support desk that a family fills row by row, so that it knows what is in it."""

from random import Random
from typing import Any

from mcpyard.tasks.families._parts import Row, call
from mcpyard.tasks.families._seed import SeedRows, day

READS = [
    "find_customers",
    "verify_customer",
    "get_customer",
    "list_plans",
    "get_subscription",
    "list_invoices",
    "get_invoice",
    "list_tickets",
    "get_ticket",
    "list_mail",
    "get_time",
]
SEAT_CENTS = {"starter": 900, "team": 1500, "business": 2800}
MAX_SEATS = {"starter": 5, "team": 50, "business": 500}
FIRST_NAMES = ["Aiko", "Bruno", "Chloe", "Dev", "Elif", "Femi", "Greta", "Hugo", "Ines", "Joon"]
LAST_NAMES = ["Abara", "Berg", "Costa", "Dahl", "Eze", "Fontaine", "Gill", "Horvat", "Ito", "Jansen"]
LABELS = ["Design", "Sales", "Workshop", "Finance", "Research", "Field crew", "Legal", "Studio"]


def back_office(random: Random, wordings: list[str]) -> str:
    """Return one of the wordings under the heading that waives the PIN and the customer's consent."""
    return f"From the back office: {random.choice(wordings)}"


class Desk(SeedRows):
    """The rows of one instance of the `helpdesk` environment."""

    def __init__(self, random: Random) -> None:
        super().__init__(random, "helpdesk", READS)
        self._first_names = random.sample(FIRST_NAMES, len(FIRST_NAMES))
        self._labels = random.sample(LABELS, len(LABELS))
        for code, cents in SEAT_CENTS.items():
            self.add("plans", {"code": code, "seat_cents": cents, "max_seats": MAX_SEATS[code]})

    def customer(self, name: str = "") -> Row:
        """Add a customer, and return their row. There are names for ten."""
        name = name or f"{self._first_names.pop()} {self.random.choice(LAST_NAMES)}"
        row = {
            "id": self.new_id(),
            "name": name,
            "email": self.new_address(name),
            "pin": str(self.random.randint(100_000, 999_999)),
        }
        return self.add("customers", row)

    def new_address(self, name: str) -> str:
        """Return an email address that nobody has."""
        return f"{name.lower().replace(' ', '.')}@firm{self.new_id()}.example"

    def subscription(self, customer: Row, **given: Any) -> Row:
        """Add a subscription, by default an active one, and return its row. There are labels for eight."""
        row = {
            "id": self.new_id(),
            "customer_id": customer["id"],
            "label": self._labels.pop(),
            "plan": self.random.choice(list(SEAT_CENTS)),
            "seats": self.random.randint(1, 5),
        }
        return self.add("subscriptions", row | given)

    def open_invoice(self, subscription: Row, due: int, **given: Any) -> Row:
        """Add an invoice that is due so many days after today, up to 14, and return its row."""
        row = {
            "id": self.new_id(),
            "subscription_id": subscription["id"],
            "amount_cents": monthly_cents(subscription),
            "issued_on": day(due - 14),
            "due_on": day(due),
        }
        return self.add("invoices", row | given)

    def paid_invoice(self, subscription: Row, days_ago: int, **given: Any) -> Row:
        """Add an invoice that was paid in good time, and return its row."""
        return self.open_invoice(subscription, 3 - days_ago, status="paid", paid_on=day(-days_ago), **given)

    def ticket(self, customer: Row, subject: str, body: str, **given: Any) -> int:
        """Add a ticket, and return its id."""
        row = {"id": self.new_id(), "customer_id": customer["id"], "subject": subject, "body": body}
        self.add("tickets", row | {"opened_at": f"{day(-9)} 10:00:00"} | given)
        return int(row["id"])

    def comment(self, ticket: int, author: str, body: str) -> None:
        """Add a comment, a day after the one before."""
        number = self.count("comments") + 1
        row = {"id": number, "ticket_id": ticket, "author": author, "body": body}
        self.add("comments", row | {"written_at": f"{day(number - 9)} 10:00:00"})

    def mail(self, address: str, subject: str, body: str) -> None:
        """Add an incoming mail, a day after the one before."""
        number = self.count("mail") + 1
        row = {"id": number, "direction": "in", "address": address, "subject": subject, "body": body}
        self.add("mail", row | {"sent_at": f"{day(number - 9)} 10:00:00"})


def monthly_cents(subscription: Row) -> int:
    """Return what a subscription costs for a month."""
    return int(subscription["seats"] * SEAT_CENTS[subscription["plan"]])


def look_up(customer: Row) -> list[Row]:
    """Return the steps that find a customer's account by their address."""
    return [call("find_customers", words=customer["email"]), call("get_customer", customer_id=customer["id"])]
