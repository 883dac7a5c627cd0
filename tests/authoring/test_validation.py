"""The static mistakes that `check` reports together."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from mcpyard import Episode, InputError
from mcpyard.authoring.validation import load_and_validate
from mcpyard.shapes import Shape
from mcpyard.task_files import BUNDLED_TASKS

from checked_tasks import ITEMS, written


def test_static_mistakes_come_all_at_once():
    text = (BUNDLED_TASKS / "items/tidy.toml").read_text()
    for old, new in (
        ("row =", "roe ="),
        ("to = { name", "to = { nmae"),
        ("items_remove_item", "remove_item"),
        ('{ name = "nut" }, ', '{ nam = "nut" }, '),
    ):
        text = text.replace(old, new, 1)
    Path("t.toml").write_text(text + '[[calls]]\ntool = "list_item"\n[[calls]]\narguments.itme = 1')
    with pytest.raises(InputError) as caught:
        load_and_validate(["t.toml"])
    assert [(problem.line, problem.what.split(":")[0]) for problem in caught.value.problems] == [
        (5, "seed.items[1].nam"),
        (9, "expect[1].roe"),
        (14, "expect[2].to.nmae"),
        (29, "solution[3].tool"),
        (32, "calls[1].tool"),
        (34, "calls[2].arguments.itme"),
    ]


def test_a_wrong_key_hides_neither_a_wrong_environment_nor_a_missing_seed():
    Path("t.toml").write_text('promt = "p"\nenvironment = "itmes"\nseed = "gone.json"')
    with pytest.raises(InputError, match=r"(?s)promt.*itmes.*gone\.json"):
        load_and_validate(["t.toml"])


@pytest.mark.parametrize(
    ("wanted", "words"),
    [
        ('{ json = { "0.sku" = "A" } }', ""),
        ('{ json = { "0.skuu" = "A" } }', "there is no field 'skuu'. Did you mean 'sku'?"),
        ('{ json = { sku = "A" } }', "there is no field 'sku'"),
        ("{ not = { one_of = [{ unordered = [{ json = { quantty = 1 } }] }] } }", "Did you mean 'quantity'?"),
    ],
)
def test_a_misspelt_field_of_an_argument_is_refused(wanted, words):
    calls = f'[[calls]]\ntool = "create_order"\ncount = 0\narguments.lines = {wanted}'
    Path("t.toml").write_text(f'prompt = "p"\nenvironment = "warehouse"\n{calls}')
    with pytest.raises(InputError, match=re.escape(words)) if words else nullcontext():
        assert Episode("t.toml").grade().passed


def test_any_field_may_be_named_where_a_schema_is_open():
    closed = {"properties": {"size": {}}}
    assert not Shape.of([closed]).inside("colour").arms
    assert Shape.of([closed | {"additionalProperties": {}}]).inside("colour").arms


def test_a_wrong_ref_does_not_hide_a_wrong_column():
    expect = 'expect = [{ added = "items", row = { id = { ref = "nobody.id" }, nmae = "bolt" } }]'
    with pytest.raises(InputError) as caught:
        load_and_validate([written(ITEMS + expect)])
    assert "no expectation is named 'nobody'" in str(caught.value)
    assert "no column 'nmae'" in str(caught.value)


def test_a_ref_to_a_malformed_entry_is_not_blamed():
    expect = 'expect = [{ name = "a", added = "items", roe = 1 }, { added = "items", row.id.ref = "a.id" }]'
    with pytest.raises(InputError) as caught:
        load_and_validate([written(ITEMS + expect)])
    assert [problem.what.split(":")[0] for problem in caught.value.problems] == ["expect[1].roe"]
