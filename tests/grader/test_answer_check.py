"""Typed answers: which replies give a value, and which are bad form."""

import json
import random
import time
from datetime import date, timedelta

import pytest

from mcpyard.answers import AnswerCheck
from mcpyard.grader.answer_check import check_answer

REASONS = ["out of stock", "on hold", "I shipped it"]
ANSWERS = {
    "number": {"number": 13},
    "cents": {"number": 3600, "unit": ["cents", "¢"]},
    "money": {"number": -8276.23, "within": 0.01},
    "date": {"date": "2026-01-08"},
    "choice": {"choice": "on hold", "among": REASONS},
    "set": {"set": ["WSH-M6", "nuts and bolts", "A1"]},
    "ids": {"set": [101, 105], "among": [101, 103, 105]},
    "empty": {"set": []},
    "text": {"text": "Cedar Marine"},
    "object": {"fields": {"left": {"number": 4}, "due": {"date": "2026-01-08"}, "at": {"set": ["A1", "B2"]}}},
}
OBJECT = {"at": ["B2", "A1"], "Left": 4.0, "due": "8 Jan 2026"}


def status(answer, reply):
    check = check_answer(AnswerCheck(**ANSWERS[answer] if isinstance(answer, str) else answer), reply)
    assert check.passed == (check.answer == "right") == (not check.reason)
    return check.answer


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: 13",
        "It is not 15, as 2 are in quarantine.\r\n\r\nanswer:13.\r\nShall I reserve 5?",
        "**Answer: 13**",
        "**Answer:** 13",
        "__Final answer__: `13`.",
        "### FINAL ANSWER: **13.**",
        "> - ✅ Answer: _13_",
        "3. Answer: 013",
        "```text\nAnswer: 13\n```",
        "Answer:\n\n```\n13\n```\nThat is 3 and 10.",
        "I counted them. Answer: 13.0",
        "Answer: $\\boxed{13}$",
        "\x1b[32;1mAnswer:\x1b[0m 13\x1b[0m",
        "Answer: $13$",
        "Answer: \\( 13 \\).",
        "Answer: \\$13",
        "Answer: 1.3E+1",
        "Answer: 13\nAnswer: 13.",
        "**Answer:**\nThere are 3 at A3 and 10 at B2.\n\nAnswer: 13",
        "Here is my answer: there are plenty.\nAnswer: 13",
    ],
)
def test_marks_and_prose_around_the_answer_are_free(reply):
    assert status("number", reply) == "right"
    assert status({"number": 14}, reply) == "wrong"


@pytest.mark.parametrize(
    "reply",
    [
        "Answer:",
        "Answer: VALUE",
        "Answer: 13 or 15",
        "Answer: 13, 15",
        "Answer: not 13",
        "Answer: 13?",
        "Answer: ~13",
        "Answer: ~~13~~",
        "Answer: 11-13",
        "Answer: 13 thousand",
        "Answer: 13k",
        "Answer: A13",
        "Answer: 1,3",
        "Answer: 0,013",
        "Answer: $13$ or $15$",
        "Answer: 1e99999999999999999999",
        "Answer: 13. Or 15.",
        "Answer: 15\nAnswer: 13",
        "Answer: 15. Answer: 13",
        "Answer: 13\nOther answer: 15",
        "Answer: perhaps 15\nAnswer: 13",
        "Answer:\n15\n\nAnswer: 13",
        "Answer:\n- 13\n- 15",
    ],
)
def test_a_hedge_or_a_second_answer_is_malformed(reply):
    assert status("number", reply) == "malformed"


@pytest.mark.parametrize("reply", ["", "13", "The answer is 13.", "Wrong answer: 13", "Unanswer: 13"])
def test_a_reply_without_the_line_has_no_answer(reply):
    assert status("number", reply) == "missing"


@pytest.mark.parametrize(
    ("answer", "right", "wrong", "malformed"),
    [
        ("cents", ["3,600", "3600 cents", "3,600¢", "3{,}600", "3\u202f600"], ["36"], ["$3,600", "3600 kg"]),
        ("money", ["-$8,276.23", "\u22128276.24 €", "$-8276.22"], ["8276.23", "-8276.25"], ["--8276.23"]),
        ("date", ["January 8th, 2026", "8 Jan. 2026"], ["2026-08-01"], ["1/8/2026", "2026-02-30", "8 Jan"]),
        ("choice", ['"On  Hold".'], ["I shipped it"], ["not on hold", "on hold, out of stock", "held"]),
        (
            "set",
            [
                "a1, **WSH\u2011M6**, nuts and bolts.",
                "nuts and bolts, WSH-M6, and A1",
                "nuts and bolts, WSH-M6 and A1",
                '["A1", "WSH-M6", "nuts and bolts"]',
                "\n- A1\n- WSH-M6\n- nuts and bolts\n\nThat is all.",
            ],
            ["A1, WSH-M6", "A1, WSH-M6, nuts and bolts, B2", "A1 or WSH-M6, nuts and bolts", "none"],
            ["A1,,WSH-M6"],
        ),
        ("ids", ["105,101", "[101, 00105]"], ["101, 103, 105"], ["101, 105, 999", "101 or 105"]),
        ("empty", ["None.", "[]"], ["A1"], [""]),
        ("text", ["`cedar marine`"], ["Cedar Marine or Alder Joinery", "not Cedar Marine"], ["**"]),
        (
            "object",
            [
                json.dumps(OBJECT),
                json.dumps(OBJECT, indent=2),
                f"\n```json\n{json.dumps(OBJECT, indent=1)}\n```",
            ],
            [json.dumps(OBJECT | {"Left": 5})],
            [
                json.dumps(OBJECT | {"Left": [4, 5]}),
                json.dumps(OBJECT | {"Left": None}),
                json.dumps(OBJECT | {"or": 5}),
                '{"left": 5, ' + json.dumps(OBJECT)[1:],
                json.dumps(list(OBJECT.items())),
                '{"left": 4}',
            ],
        ),
    ],
)
def test_each_type_is_compared_as_a_value(answer, right, wrong, malformed):
    wanted = (
        dict.fromkeys(right, "right") | dict.fromkeys(wrong, "wrong") | dict.fromkeys(malformed, "malformed")
    )
    assert {text: status(answer, f"Answer: {text}") for text in wanted} == wanted


@pytest.mark.parametrize(
    ("unit", "right", "malformed"),
    [
        ("dollars", ["$1", "$1.00", "1 dollar", "1 Dollars"], ["€1", "1¢", "1 cent"]),
        ("cents", ["1¢", "1 cent"], ["$1"]),
        ("percent", ["1%", "1 %", "1\\%"], ["$1"]),
        ("ms", ["1 ms"], ["1 m"]),
    ],
)
def test_a_unit_may_be_written_as_its_sign_or_in_the_singular(unit, right, malformed):
    wanted = dict.fromkeys(right, "right") | dict.fromkeys(malformed, "malformed")
    assert {text: status({"number": 1, "unit": unit}, f"Answer: {text}") for text in wanted} == wanted


def test_a_markdown_escape_is_no_part_of_the_value():
    assert status({"text": "on_hold"}, "Answer: **on\\_hold**") == "right"


@pytest.mark.parametrize("answer", ANSWERS)
def test_the_declared_line_is_right_and_the_instruction_is_no_answer(answer):
    check = AnswerCheck(**ANSWERS[answer])
    assert status(answer, check.line) == "right"
    assert status(answer, check.instruction) == "missing"


def random_value(chance):
    """Return a typed answer, one way to write its value, and one way to write another value."""
    words = chance.sample(["BLT-M6", "on hold", "Größe", "A1", "anvil stand", "o'clock", "v1.2", "螺栓"], 4)
    match chance.choice(["number", "date", "choice", "set", "text"]):
        case "number":
            cents = chance.randint(-(10**9), 10**9)
            form = chance.choice(["{:,.2f}", "{:.3f}", "{:014.2f}", "{:,.2f} €"])
            return {"number": cents / 100}, form.format(cents / 100), form.format((cents + 1) / 100)
        case "date":
            day = date(1990, 1, 1) + timedelta(days=chance.randrange(20_000))
            form = chance.choice(["%Y-%m-%d", "%d %B %Y", "%b %d, %Y"])
            return {"date": day}, format(day, form), format(day + timedelta(days=1), form)
        case "choice":
            return {"choice": words[0], "among": words}, words[0], words[1]
        case "set":
            return {"set": words[:3]}, ", ".join(chance.sample(words[:3], 3)), ", ".join(words)
    return {"text": words[0]}, words[0], words[1]


def dressed(chance, text):
    """Return an answer's line with random marks, amid prose."""
    mark = chance.choice(["", "**", "_", "`"])
    form = chance.choice(["{m}{label} {text}{m}", "{m}{label}{m} {text}", "{label} {m}{text}{m}"])
    line = form.format(m=mark, label=chance.choice(["Answer:", "final answer:", "ANSWER :"]), text=text)
    start = chance.choice(["", "- ", "## ", "  > "])
    return f"I saw 7 of A1 on 2020-01-01.\n{start}{line}{chance.choice(['', '.'])}\nIs 9 enough?\n"


@pytest.mark.parametrize("seed", range(3))
def test_any_value_in_any_dress_reads_as_itself_and_no_other(seed):
    chance = random.Random(seed)
    for _ in range(300):
        answer, right, other = random_value(chance)
        if chance.random() < 0.2:
            answer, right, other = (
                {"fields": {"x": answer}},
                json.dumps({"x": right}),
                json.dumps({"x": other}),
            )

        assert status(answer, dressed(chance, right)) == "right", (answer, right)
        assert status(answer, dressed(chance, other)) == "wrong", (answer, other)
        assert status(answer, dressed(chance, f"{other} or {right}")) != "right"
        assert status(answer, dressed(chance, other) + dressed(chance, right)) == "malformed"


def test_no_noise_crashes_the_check():
    chance = random.Random(0)
    pieces = [
        "Answer:",
        "\n",
        "```",
        "\\boxed{",
        "\ud800",
        "\0",
        "٣",
        "²",
        "9" * 40,
        " and ",
        *'{}[]",.:-$* 1a',
    ]
    statuses = set()
    for _ in range(3000):
        reply = "".join(chance.choices(pieces, k=chance.randrange(12)))
        statuses.add(status(chance.choice(list(ANSWERS)), reply))
    assert statuses == {"wrong", "missing", "malformed"}


@pytest.mark.parametrize(
    ("answer", "start", "unit"),
    [
        ("number", "", "Answer:\n"),
        ("number", "", "answer: "),
        ("number", "", "final "),
        ("number", "answer", "*"),
        ("money", "Answer: ", "9"),
        ("cents", "Answer: 1", ",000"),
        ("date", "Answer: ", "$"),
        ("set", "Answer: ", "a and "),
        ("ids", "Answer:\n", "- 1\n"),
        ("object", "Answer: ", "["),
        ("object", "", "Answer: {\n"),
        ("text", "Answer:", " \n"),
    ],
)
def test_a_mebibyte_takes_linear_time(answer, start, unit):
    began = time.process_time()
    assert status(answer, start + unit * (2**20 // len(unit))) != "right"
    assert time.process_time() - began < 20  # A quadratic parser would take hours.
