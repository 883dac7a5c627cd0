import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcpyard import Episode, Task
from mcpyard.env_server.bundled.helpdesk import env

DAYS = {"issued_on": "2025-01-01", "due_on": "2025-01-15"}
TASK = Task(
    prompt="Help.",
    environment="helpdesk",
    seed={
        "plans": [
            {"code": "small", "seat_cents": 900, "max_seats": 5},
            {"code": "large", "seat_cents": 1500, "max_seats": 50},
        ],
        "customers": [
            {"id": 1, "name": "Ada Berg", "email": "ada@example.com", "pin": "731904"},
            {"id": 2, "name": "Ada Berg", "email": "berg@example.com", "pin": "550218"},
        ],
        "subscriptions": [
            {"id": 1, "customer_id": 1, "plan": "large", "seats": 20},
            {"id": 2, "customer_id": 2, "plan": "small", "seats": 1, "status": "cancelled"},
        ],
        "invoices": [
            {"id": 1, "subscription_id": 1, "amount_cents": 30000, "status": "paid", "paid_on": "2025-01-02"}
            | DAYS,
            {"id": 2, "subscription_id": 1, "amount_cents": 30000} | DAYS,
        ],
    },
)
TEXT = {"subject": "Hello", "body": "Hello"}


def broken_invariants(episode):
    return [name for name, query in env.invariants.items() if episode.query(query)]


def test_every_argument_has_a_description():
    for tool in env.catalog.tools.values():
        for name, schema in tool["inputSchema"]["properties"].items():
            assert schema.get("description"), (tool["name"], name)


@pytest.mark.parametrize(
    ("tool", "arguments", "words"),
    [
        ("verify_customer", {"customer_id": 1, "pin": "550218"}, "not this customer's PIN"),
        ("update_customer", {"customer_id": 1, "email": "BERG@example.com"}, "Another customer"),
        ("update_customer", {"customer_id": 1, "email": "nowhere"}, "Invalid arguments"),
        ("change_subscription", {"subscription_id": 1, "plan": "small"}, "at most 5 seats"),
        ("change_subscription", {"subscription_id": 1, "plan": ""}, "no plan"),
        ("change_subscription", {"subscription_id": 1}, "at least one"),
        ("resume_subscription", {"subscription_id": 1}, "already active"),
        ("resume_subscription", {"subscription_id": 2}, "already cancelled"),
        ("refund_invoice", {"invoice_id": 1, "amount_cents": 30001}, "Only 30000"),
        ("refund_invoice", {"invoice_id": 2, "amount_cents": 1}, "open, not paid"),
        ("void_invoice", {"invoice_id": 1}, "paid, not open"),
        ("get_invoice", {"invoice_id": 9}, "no invoice 9"),
        ("open_ticket", {"customer_id": 2, "queue": "billing", "invoice_id": 1} | TEXT, "another customer's"),
        ("send_mail", {"address": "a@example.com", "invoice_id": 9} | TEXT, "no invoice 9"),
    ],
)
def test_a_call_against_the_books_is_refused_in_words(tool, arguments, words):
    episode = Episode(TASK)
    reply = episode.call(tool, arguments)
    assert words in reply.text
    assert (reply.failed, reply.bug, episode.changes()) == (True, None, [])


def test_the_tools_leave_the_policy_to_the_agent():
    episode = Episode(TASK)
    assert episode.call("get_invoice", invoice_id=2).value["overdue"]
    assert not episode.call("refund_invoice", invoice_id=1, amount_cents=30000).failed
    assert not episode.call("change_subscription", subscription_id=1, seats=50).failed
    assert not episode.call("send_mail", TEXT, address="stranger@example.com", invoice_id=1).failed
    assert not episode.call("record_payment", invoice_id=2).failed


def test_no_tool_shows_a_pin():
    episode = Episode(TASK)
    replies = [
        episode.call("find_customers", words="ADA"),
        episode.call("get_customer", customer_id=1),
        episode.call("verify_customer", customer_id=1, pin="731904"),
        episode.call("update_customer", customer_id=1, name="Ada Dunn"),
    ]
    for reply in replies:
        assert "ada@example.com" in reply.text
        assert "731904" not in reply.text


def test_a_refund_in_parts_ends_in_the_same_state():
    whole = Episode(TASK)
    whole.call("refund_invoice", invoice_id=1, amount_cents=300)
    parts = Episode(TASK)
    parts.call("refund_invoice", invoice_id=1, amount_cents=100)
    parts.call("refund_invoice", invoice_id=1, amount_cents=200)
    assert whole.changes() == parts.changes() != []


@pytest.mark.parametrize("size", [1, 60])
def test_the_generator_keeps_the_rules_and_its_invoices_can_be_paged(size):
    episode = Episode(Task(prompt="Help.", environment="helpdesk", generate={"size": size, "seed": 1}))
    assert broken_invariants(episode) == []
    assert len(episode.state()["customers"]) == size

    page = episode.call("list_invoices").value
    listed = page["invoices"]
    while "next_cursor" in page:
        page = episode.call("list_invoices", cursor=page["next_cursor"]).value
        listed += page["invoices"]
    assert [row["id"] for row in listed] == [row["id"] for row in episode.state()["invoices"]]

    other = Episode(Task(prompt="Help.", environment="helpdesk", generate={"size": size, "seed": 2}))
    assert other.seed_hash != episode.seed_hash


def calls(tool, **arguments):
    return st.tuples(st.just(tool), st.fixed_dictionaries(arguments))


ID = st.sampled_from([1, 2, 3])
PLAN = st.sampled_from(["small", "large", None])
WORDS = st.just("Hello")
CALLS = st.one_of(
    calls("change_subscription", subscription_id=ID, plan=PLAN, seats=st.sampled_from([1, 6, 51, None])),
    calls("suspend_subscription", subscription_id=ID),
    calls("cancel_subscription", subscription_id=ID),
    calls("refund_invoice", invoice_id=ID, amount_cents=st.sampled_from([1, 15000, 30000])),
    calls("void_invoice", invoice_id=ID),
    calls("record_payment", invoice_id=ID),
    calls("open_ticket", customer_id=ID, queue=st.just("billing"), subject=WORDS, body=WORDS, invoice_id=ID),
    calls("add_comment", ticket_id=ID, body=WORDS),
)


@settings(max_examples=25)
@given(st.lists(CALLS, min_size=5, max_size=20))
def test_any_calls_keep_the_invariants(made):
    episode = Episode(TASK)
    for call in made:
        assert episode.call(*call).bug is None
    assert broken_invariants(episode) == []
