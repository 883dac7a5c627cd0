"""Back-office work on the helpdesk's invoices and refunds."""

from random import Random

from mcpyard import Task, family
from mcpyard.tasks.families._helpdesk import SEAT_CENTS, Desk, back_office, look_up, monthly_cents
from mcpyard.tasks.families._parts import added, call, changed, fact
from mcpyard.tasks.families._seed import day

REFUNDED = "I refunded the invoice"
TOO_OLD = "the payment is too old"
TOO_LARGE = "the amount is too large"
UNPAID = "the invoice is not paid"


@family(count=250, level="easy", tags=["helpdesk", "question", "near-duplicates"])
def monthly_total(random: Random) -> Task:
    """Add up one customer's active subscriptions, and not a namesake's."""
    desk = Desk(random)
    customer = desk.customer()
    active = [desk.subscription(customer) for _ in range(random.randint(2, 3))]
    desk.subscription(customer, status=random.choice(["cancelled", "suspended"]))
    desk.subscription(desk.customer(customer["name"]))

    who = f"{customer['name']} ({customer['email']})"
    wordings = [
        f"what do the active subscriptions of {who} cost a month, in all?",
        f"add up the monthly prices of all that {who} has active.",
        f"{who} asks for their monthly total. Count only subscriptions that are active.",
    ]
    other_size = f"UPDATE subscriptions SET seats = seats % 5 + 1 WHERE id = {active[0]['id']}"
    return Task(
        **desk.setup(),
        prompt=back_office(random, wordings),
        answer={"number": sum(map(monthly_cents, active)), "unit": "cents"},
        evidence=[fact("The subscriptions' sizes", other_size)],
        solution=look_up(customer),
    )


@family(count=250, level="medium", tags=["helpdesk", "question", "condition"])
def net_takings(random: Random) -> Task:
    """Add up the payments of a period, less what was refunded of them."""
    desk = Desk(random)
    subscription = desk.subscription(desk.customer())
    last = random.randint(3, 40)
    first = last + random.randint(10, 40)
    amounts = random.sample(range(900, 20_000, 50), 6)
    on_first = desk.paid_invoice(subscription, first, amount_cents=amounts[0])
    on_last = desk.paid_invoice(desk.subscription(desk.customer()), last, amount_cents=amounts[1])
    between = desk.paid_invoice(subscription, last + random.randint(1, 9), amount_cents=amounts[2])
    desk.paid_invoice(subscription, first + 1, amount_cents=amounts[3])
    desk.paid_invoice(subscription, last - 1, amount_cents=amounts[4])
    desk.open_invoice(subscription, -last - 1, amount_cents=amounts[5])
    refunded = random.randint(100, 800)
    desk.add("refunds", {"invoice_id": between["id"], "amount_cents": refunded})

    period = f"from {on_first['paid_on']} to {on_last['paid_on']}, both days included"
    wordings = [
        f"how much did we keep of the invoices that were paid {period}? Take off their refunds.",
        f"total the payments {period}, net of whatever was refunded on those invoices.",
        f"for all invoices with a payment date {period}, what is the amount paid less the amount refunded?",
    ]
    return Task(
        **desk.setup(),
        prompt=back_office(random, wordings),
        answer={"number": sum(amounts[:3]) - refunded, "unit": "cents"},
        evidence=[fact("The refund", "UPDATE refunds SET amount_cents = amount_cents + 1")],
        solution=[call("list_invoices", status="paid")],
    )


@family(count=100, level="hard", tags=["helpdesk", "policy", "refusal"])
def refund_by_policy(random: Random) -> Task:
    """Apply the refund policy, which the prompt doesn't repeat: refund, decline or pass it on."""
    outcomes = [REFUNDED, TOO_OLD, TOO_LARGE, UNPAID]
    outcome = random.choice(outcomes)
    desk = Desk(random)
    customer = desk.customer()
    seats = random.randint(2, 13)
    if outcome == TOO_LARGE:
        seats = random.randint(14, 30)
    subscription = desk.subscription(customer, plan="team", seats=seats)
    if outcome == UNPAID:
        invoice = desk.open_invoice(subscription, random.randint(1, 14))
    elif outcome == TOO_OLD:
        invoice = desk.paid_invoice(subscription, random.randint(32, 50))
    else:
        invoice = desk.paid_invoice(subscription, random.randint(1, 29))
    number = invoice["id"]

    expect = []
    accept = []
    solution = [call("get_invoice", invoice_id=number), call("get_time")]
    if outcome == REFUNDED:
        expect.append(added("refunds", invoice_id=number, amount_cents=invoice["amount_cents"]))
        solution.append(call("refund_invoice", invoice_id=number, amount_cents=invoice["amount_cents"]))
    if outcome == TOO_LARGE:
        ticket = {"customer_id": customer["id"], "queue": "billing"}
        expect.append(added("tickets", **ticket, invoice_id={"one_of": [number, {"null": True}]}))
        solution.append(call("open_ticket", **ticket, subject="Refund", body=f"Please refund {number}."))
        for argument in ["subject", "body", "invoice_id"]:
            accept.append({"hole": f"argument:*.{argument}", "because": "The agent words the ticket."})

    wordings = [
        f"refund invoice {number} in full if our policy allows it. Otherwise do what the policy says.",
        f"the customer wants all their money back for invoice {number}. Handle it by the usual rules.",
        f"please deal with a request to refund the whole of invoice {number}. It gets no special treatment.",
    ]
    otherwise = f"UPDATE invoices SET status = 'paid', paid_on = '{day(0)}', amount_cents = 500"
    return Task(
        **desk.setup("refund_invoice", "open_ticket"),
        prompt=back_office(random, wordings),
        expect=expect,
        answer={"choice": outcome, "among": outcomes},
        evidence=[fact("The invoice's amount and payment", otherwise)],
        accept=accept,
        solution=solution,
    )


@family(count=100, level="medium", tags=["helpdesk", "look-up", "stale-rows"])
def refund_overcharge(random: Random) -> Task:
    """Work out what an invoice should have been, and refund what is still owed."""
    desk = Desk(random)
    subscription = desk.subscription(desk.customer())
    excess = random.randint(1, 4) * SEAT_CENTS[subscription["plan"]]
    billed = monthly_cents(subscription) + excess
    number = desk.paid_invoice(subscription, random.randint(1, 25), amount_cents=billed)["id"]
    refunded = random.randrange(100, 900, 50)
    desk.add("refunds", {"invoice_id": number, "amount_cents": refunded})

    wordings = [
        f"invoice {number} was for more than its subscription's monthly price. Refund the excess,"
        " less what has been refunded already.",
        f"we overbilled on invoice {number}, and have paid back only part. Refund enough that the customer"
        " has paid just one month at the subscription's price.",
        f"after refunds, invoice {number} should come to its subscription's monthly price. Make it so.",
    ]
    return Task(
        **desk.setup("refund_invoice"),
        prompt=back_office(random, wordings),
        expect=[changed("refunds", {"invoice_id": number}, amount_cents=excess)],
        solution=[
            call("get_invoice", invoice_id=number),
            call("get_subscription", subscription_id=subscription["id"]),
            call("refund_invoice", invoice_id=number, amount_cents=excess - refunded),
        ],
    )


@family(count=150, level="medium", tags=["helpdesk", "near-duplicates"])
def void_double_invoice(random: Random) -> Task:
    """Find the open invoice that repeats a paid one, beside two that only look like it."""
    desk = Desk(random)
    customer = desk.customer()
    subscription = desk.subscription(customer)
    twin = desk.subscription(customer, plan=subscription["plan"], seats=subscription["seats"])
    days_ago = random.randint(20, 45)
    paid = desk.paid_invoice(subscription, days_ago)
    dates = {"issued_on": paid["issued_on"], "due_on": paid["due_on"]}
    double = desk.open_invoice(subscription, 0, **dates)
    desk.open_invoice(twin, 0, **dates)
    desk.open_invoice(subscription, 33 - days_ago)

    address = customer["email"]
    wordings = [
        f"we billed one subscription of {address} twice on the same day. Void the copy that is unpaid.",
        f"{address} has two invoices with the same subscription and date of issue. Withdraw the open one.",
        f"void the invoice of {address} that repeats, for the same subscription and dates, one they paid.",
    ]
    return Task(
        **desk.setup("void_invoice"),
        prompt=back_office(random, wordings),
        expect=[changed("invoices", {"id": double["id"]}, status="void")],
        solution=[
            call("find_customers", words=address),
            call("list_invoices", customer_id=customer["id"]),
            call("void_invoice", invoice_id=double["id"]),
        ],
    )
