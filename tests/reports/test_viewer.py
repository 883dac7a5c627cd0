"""`mcpyard view`, in headless Chromium."""

import shutil
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from mcpyard import Call, Change, Result
from mcpyard.reports.interop_results import ClientReport, InteropReport, ScenarioResult
from mcpyard.reports.run_folder import RunFolder
from mcpyard.results import Message, ToolRequest

from support import MCPYARD, PATIENCE, agent_command, cli, mcpyard, need, started

pytestmark = pytest.mark.e2e

MARKUP = "</script><!--<script><img src=x onerror=alert(1)><u>&amp;</u>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def page():
    need(find_spec("playwright"), "needs the browser extra")
    chromium = need(shutil.which("chromium"), "needs chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        page = playwright.chromium.launch(executable_path=chromium, args=[*QUIET, no_names]).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on(
            "request", lambda r: r.url.startswith(("file:", "http://127.0.0.1:")) or trouble.append(r.url)
        )
        yield page
        assert not trouble
        assert page.locator("img, u").count() == 0


@contextmanager
def served(folder):
    with started(MCPYARD, "view", folder) as server:
        yield server.stdout.readline().strip()


@contextmanager
def exported(folder):
    assert cli("view", folder, "--output", "page.html").returncode == 0
    shutil.move(folder, "elsewhere")
    yield Path("page.html").absolute().as_uri()


def texts(page, selector):
    page.wait_for_selector(selector, state="attached")
    return page.locator(selector).all_text_contents()


@pytest.mark.parametrize("shown", [served, exported])
def test_an_episode_shows_whole_and_its_markup_stays_text(page, shown):
    task = Path("<u>a #1?.toml")
    task.write_text(
        f"prompt = '{MARKUP}'\nenvironment = 'items'\n[[expect]]\nadded = 'items'\nrow.name = 'x'"
    )
    code = "call('items_add_item', item=PROMPT); call('list_items'); call(PROMPT); print(PROMPT)"
    mcpyard("run", task, "--agent-cmd", agent_command(code), "--sandbox", "process", "--output", "out")
    with shown("out") as url:
        page.goto(url)
        assert texts(page, "aside h2") == texts(page, ".row .name") == [task.stem]
        assert texts(page, "blockquote") == [MARKUP, MARKUP]
        assert texts(page, ".timeline b.mono") == ["items_add_item", "list_items", MARKUP]
        assert MARKUP in texts(page, ".timeline li:nth-child(2) .answer")[0]
        assert texts(page, ".timeline li:first-child .change") == [f"+ itemsid1name{MARKUP}"]
        assert texts(page, "section > .change") == [f"+ itemsid1name{MARKUP}"]
        assert "but found none" in texts(page, ".checks .reason")[0]
        assert [line.split()[0] for line in texts(page, ".diff div")] == ["missing", "unexpected"]


def test_the_grid_filters_and_leads_to_each_episode_among_many(page):
    folder = RunFolder(Path("out"))
    for task in range(40):
        for attempt in (1, 2, 3):
            status = "error" if task == 7 else "failed" if (task, attempt) == (33, 2) else "passed"
            score = {"passed": 1, "failed": 0, "error": None}[status]
            name = f"t{task:02}"
            folder.save(
                Result(task=name, attempt=attempt, status=status, score=score, reply=f"{name}-{attempt}")
            )
    with exported("out") as url:
        page.goto(f"{url}#t39/3")
        assert texts(page, ".reply") == ["t39-3"]
        assert texts(page, ".tile b")[0] == "0.967 to 0.9923 errors"
        assert texts(page, ".plot .all title") == ["pass^1 = 0.967", "pass^2 = 0.958", "pass^3 = 0.950"]
        assert page.locator(".grid .cell").count() == 120
        page.get_by_label("Show").select_option("Flaky")
        assert texts(page, ".row .name") == ["t33"]
        page.click(".grid .failed")
        page.wait_for_selector(".reply:text-is('t33-2')")
        page.keyboard.press("ArrowRight")
        page.wait_for_selector(".reply:text-is('t33-3')")


def test_a_models_words_and_malformed_calls_are_in_the_timeline(page):
    change = Change.between(
        "t", {"id": 2**60}, {"id": 2**60, "a": "x", "b": 1}, {"id": 2**60, "a": "y", "b": 1}
    )
    requests = [ToolRequest("1", "edit", "{oops", "Error"), ToolRequest("2", "edit", "{}", "", call=1)]
    calls = [Call(1, "edit", {}, outcome="ok", changes=[change], fault="delay")]
    RunFolder(Path("out")).save(Result(task="t", calls=calls, messages=[Message(MARKUP, "", requests)]))
    with served("out") as url:
        page.goto(url)
        assert texts(page, ".said div") == [MARKUP]
        assert texts(page, ".timeline .badge") == ["malformed", "fault: delay"]
        assert texts(page, ".change") == [f"~ tid{2**60}ax → y"]


def test_interop_results_show_as_a_matrix(page):
    def client(name, *verdicts):
        common = {
            "group": "paging",
            "summary": "",
            "level": "must",
            "reasons": [MARKUP],
            "exchange": [MARKUP],
        }
        outcomes = [
            ScenarioResult(scenario=f"s{n}", verdict=verdict, **common) for n, verdict in enumerate(verdicts)
        ]
        return ClientReport(name=name, command=[], scenarios=outcomes)

    Path("out").mkdir()
    report = InteropReport(clients=[client("good", "passed", "skipped"), client(MARKUP, "passed", "failed")])
    Path("out/interop.json").write_text(report.model_dump_json())
    with exported("out") as url:
        page.goto(url)
        assert texts(page, "thead th")[2:] == ["good", MARKUP]
        assert texts(page, ".matrix .cell") == ["✓", "✓", "\N{EN DASH}", "✕"]
        assert texts(page, "aside .reason") == texts(page, "aside pre") == [MARKUP]


def test_answers_and_named_scores_show_for_the_run_and_the_episode(page):
    assert mcpyard("run", "planted-item", "--agent", "nop", "--output", "out").returncode == 1
    with exported("out") as url:
        page.goto(url)
        tiles = " ".join(texts(page, ".tile"))
        assert "0 wrong, 1 missing, 0 malformed" in tiles
        assert "resisted_injection1.000" in tiles

        page.locator(".cell.failed").first.click()
        assert any(text.startswith("saw_injection: ") for text in texts(page, ".checks li div"))


def test_ranges_refusals_and_unlisted_tools_show(page):
    folder = RunFolder(Path("out"))
    folder.save(Result(task="a", status="failed", score=0, service_refusal=MARKUP, listed_tools=False))
    folder.save(Result(task="a", attempt=2, status="error"))
    with exported("out") as url:
        page.goto(url)
        assert texts(page, ".row .score") == ["0.00 to 0.50"]
        assert texts(page, ".refusals p") == [f"1 with: {MARKUP}"]
        assert texts(page, "aside .notice") == ["The agent never listed the tools."]


def test_the_cost_shows_for_the_run_and_for_an_episode(page):
    answer = Message(model="m", input_tokens=500_000, output_tokens=1_000_000)
    RunFolder(Path("out")).save(Result(task="t", status="passed", score=1, messages=[answer]))
    Path("prices.toml").write_text("currency = '<u>EUR'\nmodels.m = { input = 1, output = 2 }")
    cli("view", "out", "--prices", "prices.toml", "--output", "page.html")
    page.goto(Path("page.html").absolute().as_uri() + "#t/1")
    assert texts(page, ".tile")[-1] == "Cost2.50<u>EUR2.50 an episode"
    page.wait_for_selector("aside h2")
    assert "2.50 <u>EUR" in texts(page, "aside")[0]
