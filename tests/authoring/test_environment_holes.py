"""State outside the database, and files that a sandbox will lack."""

import os
from pathlib import Path

import pytest

from checked_tasks import ADD_TWO, BOLT, ITEMS, PIN, checked, holes

SHOP = '''
import functools, itertools, os, pathlib, random, re, sqlite3, tempfile
from mcpyard import Context, Environment

env = Environment("shop", schema="""
CREATE TABLE prices (id INTEGER PRIMARY KEY, cents INTEGER, unit TEXT);
CREATE TABLE sales (id INTEGER PRIMARY KEY, cents INTEGER)
""")
{setup}

@env.tool
def sell(ctx: Context) -> str:
    """Sell product 1."""
    cents = ctx.value("SELECT cents FROM prices")
    answer = "sold"
    {body}
    ctx.insert("sales", cents=cents)
    return str(answer)
'''
SELL = """prompt = "Sell it."
environment = "shop.py"
seed.prices = [{ cents = 200, unit = "box" }]
expect = [{ added = "sales", row.cents = 200 }]
solution = [{ tool = "sell" }]
"""
HIDDEN = "@functools.cache\ndef kept(): return {}"
USE_DATABASE = "db = sqlite3.connect('d'); db.executescript('CREATE TABLE IF NOT EXISTS t (x)'); db.close()"
CACHE_FILE = "file.exists() or file.write_text(str(cents)); cents = int(file.read_text())"
LEAKS = {
    "a cache": ("CACHE = {}", "cents = CACHE.setdefault(1, cents)", "CACHE in shop.py"),
    "a counter": ("COUNT = 0", "global COUNT; COUNT += 1", "COUNT in shop.py"),
    "an iterator": ("IDS = itertools.count()", "answer = next(IDS)", "IDS in shop.py"),
    "a generator of chance": ("DICE = random.Random(1)", "DICE.random()", "DICE in shop.py"),
    "a class": ("class Till: seen = []", "Till.seen.append(cents)", "Till in shop.py"),
    "a default": ("def note(x, log=[]): log.append(x)", "note(cents)", "note in shop.py"),
    "a neighbour": ("import helper", "helper.SEEN.add(cents)", "SEEN in helper.py"),
    "a hidden number": (HIDDEN, "cents = kept().setdefault(1, cents)", "cents = 201"),
    "hidden text": (HIDDEN, "answer = kept().setdefault(1, ctx.value('SELECT unit FROM prices'))", "boxx"),
    "a hidden count": (HIDDEN, "answer = kept().setdefault(1, ctx.count('sales'))", "depends on"),
    "hidden keys": (HIDDEN, "answer = kept().setdefault(1, ctx.count('prices'))", "depends on"),
    "a variable": ("", "cents = int(os.environ.setdefault('SHOP_CENTS', str(cents)))", "cents = 201"),
    "a file": ("file = pathlib.Path('price.txt')", CACHE_FILE, "the file price.txt"),
    "a temporary file": ("file = pathlib.Path(tempfile.gettempdir(), 'p')", CACHE_FILE, "the file p "),
    "a marker": ("file = pathlib.Path('seen')", "answer = file.exists(); file.touch()", "depends on"),
    "a database": ("", USE_DATABASE, "file d "),
}
SOUND = {
    "a pure cache": ("@functools.cache\ndef double(x): return 2 * x", "answer = double(cents)"),
    "a cached property": (
        "class Rules:\n    @functools.cached_property\n    def tax(self): return 20\nRULES = Rules()",
        "answer = RULES.tax",
    ),
    "a library's decorator": ("@functools.singledispatch\ndef show(x): return x", "answer = show(cents)"),
    "constants": ("RATES = {'a': [float('nan')]}\nWORD = re.compile('a')", "answer = WORD.match('b')"),
    "a late import": ("", "import helper; answer = len(helper.SEEN)"),
    "a scratch file": ("file = pathlib.Path('s')", "file.write_text(str(cents)); answer = file.read_text()"),
    "a log": ("", "log = open('log', 'a'); log.write('sold'); log.close()"),
    "the system's chance in an answer": ("", "answer = os.urandom(16).hex()"),
}


def write_shop(setup, body):
    Path("helper.py").write_text("SEEN = set()")
    Path("shop.py").write_text(SHOP.format(setup=setup, body=body))


@pytest.mark.parametrize("kind", LEAKS)
async def test_state_outside_the_database_is_found_in_a_task_by_itself(kind):
    setup, body, words = LEAKS[kind]
    write_shop(setup, body)
    variables = dict(os.environ)
    found = await holes(SELL)
    assert list(found) == ["outside-state"]
    assert words in found["outside-state"].what
    assert dict(os.environ) == variables


@pytest.mark.parametrize("kind", SOUND)
async def test_what_carries_nothing_between_episodes_is_no_hole(kind):
    write_shop(*SOUND[kind])
    assert not await holes(SELL)


async def test_a_file_with_a_fixed_path_is_found(tmp_path):
    write_shop(f"file = pathlib.Path({str(tmp_path / 'price')!r})", CACHE_FILE)
    assert str(tmp_path / "price") in (await holes(SELL))["outside-state"].what


async def test_a_tool_that_the_solution_does_not_use_is_tried_and_the_hole_can_be_accepted():
    peek = 'SEEN = []\n@env.tool(read_only=True)\ndef peek(ctx: Context, id: int) -> int:\n    "Look."\n'
    write_shop(peek + "    SEEN.append(id)\n    return 1", "")
    assert list(await holes(SELL)) == ["outside-state"]
    assert not await holes(SELL + 'tools = ["sell"]')

    report = await checked(SELL + 'accept = [{ hole = "outside-state", because = "Statistics." }]')
    assert (report.status, [hole.name for hole in report.accepted]) == ("passed", ["outside-state"])
    assert report.killed > 0


@pytest.mark.e2e
@pytest.mark.parametrize("kind", ["a cache", "a hidden number"])
async def test_outside_state_is_found_in_a_sandbox(kind):
    setup, body, words = LEAKS[kind]
    write_shop(setup, body)
    [hole] = (await checked(SELL, sandbox="process")).holes
    assert words in hole.what


@pytest.mark.parametrize(
    ("setup", "body", "subject"),
    [
        ("RULES = pathlib.Path(__file__).parent.with_name('rules.md').read_text()", "", "the environment"),
        ("", "answer = pathlib.Path('rules.md').read_text()", "sell"),
        ("", "cents = cents if os.path.exists('rules.md') else 0", "the solution"),
    ],
)
async def test_a_file_that_will_not_be_in_the_sandbox_is_a_hole(setup, body, subject):
    Path("rules.md").write_text("Be brief.")
    Path("shop").mkdir()
    Path("shop/shop.py").write_text(SHOP.format(setup=setup, body=body))
    [hole] = (await holes(SELL.replace("shop.py", "shop/shop.py"))).values()
    assert (hole.name, hole.what.startswith(f"{subject} needs a file")) == ("missing-file", True)
    assert "mcpyard-trial" not in hole.what


async def test_a_file_that_a_python_check_will_lack_is_a_hole():
    Path("rules.md").write_text("Be brief.")
    Path("checks.py").write_text("def brief(evidence):\n    with open('rules.md'):\n        return True\n")
    check = f'expect = [{BOLT}, {PIN}]\npython = [{{ file = "checks.py", function = "brief" }}]'
    [hole] = (await holes(ITEMS + ADD_TWO + check)).values()
    assert (hole.name, hole.where) == ("missing-file", ("python", 0))
    assert "rules.md" in hole.what
