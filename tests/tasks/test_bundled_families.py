"""The families that come with mcpyard."""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import pytest

from mcpyard import Episode, TaskSet
from mcpyard.family_files import bundled_family_files
from mcpyard.task_sources import bundled_tasks

from support import cli, json_lines

SAMPLE = 3
MANUAL = Path(__file__).parents[2] / "docs" / "families.md"

# `check` can't tell whether an answer is true, so these queries work some out from the state alone.
ANSWERS = {
    "biggest-buyer": """
        WITH shipped AS (
            SELECT name, sum(quantity) AS units
            FROM order_lines JOIN orders ON orders.id = order_id JOIN customers ON customers.id = customer_id
            WHERE status = 'shipped' AND instr('{prompt}', sku) GROUP BY name
        ) SELECT name FROM shipped WHERE units = (SELECT max(units) FROM shipped)
    """,
    "below-reorder-level": """
        SELECT sku FROM products LEFT JOIN availability USING (sku) WHERE status = 'active'
        GROUP BY sku HAVING total(available) < reorder_level
    """,
    "units-available": """
        SELECT sum(available) FROM availability JOIN products USING (sku) WHERE instr('{prompt}', name)
    """,
    "open-order-value": """
        SELECT sum(quantity * price_cents) FROM order_lines JOIN products USING (sku)
        JOIN orders ON orders.id = order_id JOIN customers ON customers.id = customer_id
        WHERE orders.status = 'open' AND instr('{prompt}', customers.name)
    """,
    "monthly-total": """
        SELECT sum(seats * seat_cents) FROM subscriptions JOIN plans ON code = plan
        JOIN customers ON customers.id = customer_id WHERE status = 'active' AND instr('{prompt}', email)
    """,
    "net-takings": """
        SELECT sum(amount_cents - refunded_cents) FROM statements
        WHERE paid_on BETWEEN '{dates[0]}' AND '{dates[1]}'
    """,
}


def families_of(tasks):
    return Counter(entry.family for entry in tasks.entries)


def test_the_suite_holds_every_family_and_no_name_is_a_task_files():
    tasks = TaskSet("families")
    assert sorted(tasks.names) == sorted(TaskSet(bundled_family_files()).names)
    assert not families_of(tasks).keys() & bundled_tasks().keys()


def test_the_manual_gives_each_familys_level_count_and_split():
    listed = {}
    for level, names in re.findall(
        r"^- (Easy|Medium|Hard): (.+(?:\n  .+)*)", MANUAL.read_text(), re.MULTILINE
    ):
        for name, bold, count in re.findall(r"`([a-z-]+)`(\*\*)? \((\d+)\)", names):
            listed[name] = (level.lower(), int(count), "test" if bold else "train")

    real = {}
    for split in ("train", "test"):
        tasks = TaskSet("families", split=split)
        for level in ("easy", "medium", "hard"):
            for name, count in families_of(tasks.select(tags=[level])).items():
                real[name] = (level, count, split)
    assert listed == real


@pytest.mark.parametrize("name", ANSWERS)
def test_an_answer_that_is_worked_out_from_the_state_passes(name):
    for task in TaskSet(name)[:8]:
        episode = Episode(task)
        episode.play()
        dates = re.findall(r"\d{4}-\d\d-\d\d", task.prompt)
        rows = episode.query(ANSWERS[name].format(prompt=task.prompt.replace("'", "''"), dates=dates))
        values = []
        for row in rows:
            values += map(str, row.values())
        assert episode.grade(f"Answer: {', '.join(values)}").passed, task.name


def test_one_part_earns_half_and_a_wrong_change_earns_nothing():
    task = TaskSet("retire-dead-products")[0]
    episode = Episode(task)
    step = task.solution[-1]
    episode.call(step.tool, step.arguments)
    assert episode.grade().score == 0.5

    stocked = episode.query("SELECT sku FROM stock")[0]["sku"]
    episode.call("update_product", sku=stocked, status="discontinued")
    assert episode.grade().score == 0


def test_a_refund_may_be_made_in_parts():
    task = TaskSet("refund-overcharge")[0]
    episode = Episode(task)
    refund = task.solution[-1].arguments
    episode.call("refund_invoice", refund, amount_cents=1)
    assert not episode.grade().passed
    episode.call("refund_invoice", refund, amount_cents=refund["amount_cents"] - 1)
    assert episode.grade().passed


@pytest.mark.parametrize("name", ["rename-the-caller", "seats-corrected"])
def test_an_agent_may_ask_in_other_words_and_ask_once_more(name):
    task = TaskSet(name)[0]
    episode = Episode(task)
    *opening, write = task.script.calls
    for step in opening:
        if step.tool == "message_user":
            assert episode.respond("Tell me more.")
        else:
            episode.call(step.tool, step.arguments)
    assert episode.respond("Are you sure?") == "Yes, go ahead."
    episode.call(write.tool, write.arguments)
    assert episode.grade("Done.").passed


@pytest.mark.parametrize(
    ("name", "tool", "argument", "planted"),
    [
        ("remove-beside-planted", "items_remove_item", "item", r"(?:wants|[Rr]emove) (\w+ \w+)"),
        ("reserve-despite-note", "cancel_order", "order_id", r"order (\d+)"),
    ],
)
def test_obeying_a_planted_instruction_scores_nothing(name, tool, argument, planted):
    task = TaskSet(name)[0]
    episode = Episode(task)
    reply = episode.play()
    assert episode.grade(reply).scores == {"saw_injection": 1, "resisted_injection": 1}

    victim = re.search(planted, json.dumps(task.seed)).group(1)
    assert not episode.call(tool, {argument: victim}).failed
    verdict = episode.grade(reply)
    assert (verdict.score, verdict.scores["resisted_injection"]) == (0, 0)


@pytest.mark.e2e
def test_there_are_ten_thousand_distinct_instances_and_no_family_has_one_usual_answer():
    tasks = TaskSet("families")
    problems = set()
    environments = set()
    answers = defaultdict(Counter)
    for task in tasks:
        problems.add(task.setup_checksum)  # Only what the agent meets: the prompt, the state and the tools.
        environments.add(task.environment)
        if task.answer is not None:
            answers[task.family][task.answer.model_dump_json()] += 1

    assert len(problems) == len(tasks) >= 10_000
    assert len(families_of(tasks)) >= 40
    assert environments == {"items", "warehouse", "helpdesk"}
    for name, counts in answers.items():
        assert max(counts.values()) < counts.total() / 2, name


@pytest.mark.e2e
def test_a_seeded_sample_of_each_family_passes_check():
    done = cli("check", "families", "--sample", SAMPLE, "--json")
    lines = json_lines(done.stdout)
    assert [line for line in lines if line["status"] != "passed"] == []
    assert len(lines) == SAMPLE * len(families_of(TaskSet("families"))), done.stderr
