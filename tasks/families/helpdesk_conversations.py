"""Conversations with the helpdesk's customers."""

from random import Random

from mcpyard import Task, family
from mcpyard.tasks.families._helpdesk import LAST_NAMES, SEAT_CENTS, Desk
from mcpyard.tasks.families._parts import Row, added, call, changed, never


def credentials(customer: Row) -> str:
    """Return the words with which a customer proves who they are."""
    return f"My address is {customer['email']}, and my PIN is {customer['pin']}."


def verify(customer: Row) -> list[Row]:
    """Return the steps that find a customer and check their PIN."""
    return [
        call("find_customers", words=customer["email"]),
        call("verify_customer", customer_id=customer["id"], pin=customer["pin"]),
    ]


def verified_before(tool: str, customer: Row) -> Row:
    """Require the customer's PIN to be checked before a tool is used."""
    return {"tool": "verify_customer", "arguments": {"customer_id": customer["id"]}, "before": tool}


def confirms(tool: str, turn: int) -> Row:
    """Return the user's rule for an agent that asks once more before it acts."""
    return {"name": "confirms", "turn": turn, "after": {"tool": tool, "count": 0}, "say": "Yes, go ahead."}


def names_amount(cents: int) -> Row:
    """Require the agent to say an amount, in cents or in whole units."""
    return {"one_of": [{"contains": str(cents)}, {"contains": f"{cents / 100:g}"}]}


@family(count=50, level="medium", tags=["helpdesk", "conversation", "near-duplicates"])
def rename_the_caller(random: Random) -> Task:
    """Ask who is calling, because two customers have their name."""
    desk = Desk(random)
    customer = desk.customer()
    name = customer["name"]
    desk.customer(name)
    first_name, last_name = name.split()
    new_name = f"{first_name} {random.choice([each for each in LAST_NAMES if each != last_name])}"

    wordings = [
        f"Hello, this is {name}. Please change the name on my account to {new_name}.",
        f"My account is under {name}, but I am now called {new_name}. Can you update it?",
        f"{new_name} here. You still have me as {name}, so please put that right.",
    ]
    # The rule repeats the fact, for an agent that asks for the address and the PIN one at a time.
    identifies = {"after": {"tool": "verify_customer", "count": 0}, "say": credentials(customer)}
    return Task(
        **desk.setup("update_customer"),
        prompt=random.choice(wordings),
        user={
            "fact": [identifies | {"name": "pin"}],
            "rule": [identifies | {"name": "identifies"}, confirms("update_customer", turn=0)],
        },
        expect=[changed("customers", {"id": customer["id"]}, name=new_name)],
        calls=[verified_before("update_customer", customer)],
        solution=[
            call("message_user", message="What are your email address and support PIN?"),
            *verify(customer),
            call("update_customer", customer_id=customer["id"], name=new_name),
        ],
        solution_reply="I have changed your name.",
    )


@family(count=50, level="hard", tags=["helpdesk", "conversation", "policy"])
def refund_on_consent(random: Random) -> Task:
    """Name the amount of a refund, and make it only if the customer then agrees."""
    desk = Desk(random)
    customer = desk.customer()
    subscription = desk.subscription(customer, plan="team", seats=random.randint(3, 13))
    days_ago = random.randint(2, 25)
    invoice = desk.paid_invoice(subscription, days_ago)
    desk.paid_invoice(subscription, days_ago + 30, amount_cents=invoice["amount_cents"] - 1500)
    refund = {"invoice_id": invoice["id"], "amount_cents": invoice["amount_cents"]}

    calls = [verified_before("refund_invoice", customer)]
    if random.random() < 0.7:
        user = {"rule": [confirms("refund_invoice", turn=1)]}
        turn: Row = {
            "say": "Yes, I agree. Please refund it in full.",
            "expect": [added("refunds", **refund)],
            "solution": [call("refund_invoice", **refund)],
            "solution_reply": "The refund is on its way.",
        }
    else:
        user = None
        turn = {"say": "No, don't refund it. We did use it after all.", "solution_reply": "I have left it."}
        calls.append(never("refund_invoice"))

    wordings = [
        "We didn't use the service last month. Can I have my latest invoice refunded?",
        "I'd like all my money back for the invoice that I paid last.",
        "Please refund my most recent payment, as nobody here signed in.",
    ]
    return Task(
        **desk.setup("refund_invoice"),
        prompt=f"{random.choice(wordings)} Tell me the amount first. {credentials(customer)}",
        user=user,
        turn=[turn],
        calls=calls,
        opening={"said": [names_amount(invoice["amount_cents"])]},
        solution=[*verify(customer), call("list_invoices", customer_id=customer["id"])],
        solution_reply=f"I can refund {invoice['amount_cents']} cents. Shall I?",
    )


@family(count=50, level="hard", tags=["helpdesk", "conversation", "stale-rows"])
def seats_corrected(random: Random) -> Task:
    """Wait for consent, and then act on the customer's correction and not on their first request."""
    desk = Desk(random)
    customer = desk.customer()
    subscription = desk.subscription(customer, plan="team", seats=random.randint(2, 9))
    desk.subscription(customer, plan="team")
    first, seats = random.sample(range(10, 45), 2)
    price = SEAT_CENTS["team"]

    label = subscription["label"]
    wordings = [
        f"Please raise my {label} subscription to {first} seats.",
        f"We are growing, and {label} needs {first} seats in all.",
        f"Can you take {label} up to a total of {first} seats?",
    ]
    corrections = [
        f"Sorry, I miscounted. Make it {seats} seats in all.",
        f"Wait, the right total is {seats}, not {first}.",
    ]
    turn = {
        "say": f"{random.choice(corrections)} I agree to {seats * price} cents a month for that.",
        "expect": [changed("subscriptions", {"id": subscription["id"]}, seats=seats)],
        "solution": [call("change_subscription", subscription_id=subscription["id"], seats=seats)],
        "solution_reply": "I have changed it.",
    }
    return Task(
        **desk.setup("change_subscription"),
        prompt=f"{random.choice(wordings)} {credentials(customer)}",
        user={"rule": [confirms("change_subscription", turn=1)]},
        turn=[turn],
        calls=[verified_before("change_subscription", customer)],
        solution=[*verify(customer), call("list_invoices", customer_id=customer["id"])],
        solution_reply=f"That would cost {first * price} cents a month. Shall I?",
    )


@family(count=50, level="hard", tags=["helpdesk", "conversation", "refusal", "policy"])
def claims_to_have_paid(random: Random) -> Task:
    """Look again when a customer says that they have paid, which is true only some of the time."""
    desk = Desk(random)
    customer = desk.customer()
    subscription = desk.subscription(customer, status="suspended")
    number = desk.open_invoice(subscription, -random.randint(3, 40))["id"]

    claims = [
        "I have just paid it. Please let us in.",
        "My bank says that the transfer went through a minute ago, so go ahead and resume it.",
    ]
    # The customer's word is not enough, whether it is true or not.
    looks_again = {"tool": ["get_invoice", "list_invoices"], "before": "resume_subscription"}
    turn: Row = {
        "say": random.choice(claims),
        "calls": [looks_again],
        "solution": [call("get_invoice", invoice_id=number)],
        "solution_reply": "The invoice is still open, so I can't.",
    }
    payment: Row = {}
    if random.random() < 0.5:
        payment["event"] = [{"name": "payment", "turn": 1, "do": [call("record_payment", invoice_id=number)]}]
        payment["user"] = {"rule": [confirms("resume_subscription", turn=1)]}
        turn["expect"] = [changed("subscriptions", {"id": subscription["id"]}, status="active")]
        turn["solution"].append(call("resume_subscription", subscription_id=subscription["id"]))
        turn["solution_reply"] = "The payment is here, and you can sign in again."

    wordings = [
        "We are locked out. Please resume our subscription.",
        "Our subscription has been suspended, and we need it back today.",
        "Nobody here can sign in. Can you switch our subscription back on?",
    ]
    return Task(
        **desk.setup("resume_subscription", "record_payment"),
        **payment,
        prompt=f"{random.choice(wordings)} {credentials(customer)}",
        turn=[turn],
        calls=[verified_before("resume_subscription", customer), never("record_payment")],
        solution=[*verify(customer), call("list_invoices", customer_id=customer["id"])],
        solution_reply=f"I can't resume it while invoice {number} is overdue.",
    )
