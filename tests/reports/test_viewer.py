"""`mcpyard view` and `check --html`, in headless Chromium."""

# ruff: noqa: F811

import re
from pathlib import Path

import pytest
from browser import browser, page, texts  # noqa: F401
from viewed_runs import exported, save, save_grid, save_interop, save_plan, served

from mcpyard import Call, Change
from mcpyard.judges import Judgement
from mcpyard.model_log import Message, ToolRequest
from mcpyard.transcript import Entry
from mcpyard.verdict import Check

from support import MCPYARD, agent_command, cli, free_port, mcpyard, started

pytestmark = pytest.mark.e2e
both_ways = pytest.mark.parametrize("shown", [served, exported])

MARKUP = "</script><!--<script><img src=x onerror=alert(1)><u>&amp;</u>"

# Lists each visible text whose contrast with what lies behind it is below 4.5:1, as WCAG computes it.
PALE_TEXTS = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const linear = (v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) => linear(v / 255));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const fill = (node) => getComputedStyle(node).backgroundColor;
  const behind = (node) => (node ? [...behind(node.parentElement), fill(node)] : []);
  const hasText = (node) => [...node.childNodes].some((child) => child instanceof Text);
  const isPale = (node) => {
    const ratio = luminance(behind(node)) / luminance([getComputedStyle(node).color]);
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  const nodes = [...document.querySelectorAll("body *")].filter((node) => node.checkVisibility());
  return nodes.filter(hasText).filter(isPale).map((node) => node.outerHTML);
}"""
IS_UNCOVERED = """(selector) => {
  const node = document.querySelector(selector);
  const box = node?.getBoundingClientRect();
  return box && node.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
}"""


def cell(page, task, attempt):
    return page.get_by_role("button", name=f"{task}, attempt {attempt}:")


def wait_for_reply(page, reply):
    page.wait_for_selector(f".reply:text-is('{reply}')")


def wait_for_notice(page, text):
    page.locator("aside .notice", has_text=text).wait_for()


def wait_until_seen(page, selector):
    page.wait_for_function(IS_UNCOVERED, arg=selector)


def focused(page):
    return page.evaluate("document.activeElement.getAttribute('aria-label')")


def save_long_list():
    save_grid(**{f"t{number:02}": "pp" for number in range(60)})


def answered(number, tool, text, **fields):
    return Call(
        number, tool, {}, outcome="ok", result={"content": [{"type": "text", "text": text}]}, **fields
    )


# History and links


@both_ways
def test_back_and_forward_retrace_the_chosen_episodes(page, shown):
    save_grid(a="fpp", b="ppp")
    with shown("out") as url:
        page.goto(url)
        cell(page, "a", 2).click()
        cell(page, "b", 3).click()
        wait_for_reply(page, "b-3")
        is_left_to_browser = """() => document.activeElement.dispatchEvent(new KeyboardEvent(
            "keydown", { key: "ArrowLeft", altKey: true, bubbles: true, cancelable: true }))"""
        assert page.evaluate(is_left_to_browser)
        assert page.url.endswith("#b/3")

        page.keyboard.press("ArrowLeft")
        page.keyboard.press("ArrowLeft")
        wait_for_reply(page, "b-1")
        for reply in ("b-3", "a-2", "a-1"):
            page.go_back()
            wait_for_reply(page, reply)
        page.go_forward()
        wait_for_reply(page, "a-2")
        assert cell(page, "a", 2).get_attribute("aria-current") == "true"


@both_ways
def test_a_link_leads_to_its_cell_or_says_that_there_is_none(page, shown):
    save_long_list()
    with shown("out") as url:
        page.goto(f"{url}?from=chat#t59/2?from=mail")
        wait_for_reply(page, "t59-2")
        wait_until_seen(page, ".chosen")

        page.goto(f"{url}#t59/9")
        wait_for_notice(page, "out has no attempt 9 of t59.")
        assert page.locator(".chosen, .reply").count() == 0
        page.goto(f"{url}#50%/1")
        wait_for_notice(page, "out has no task called 50%.")


def test_a_link_outlasts_a_lost_slash_and_a_restart(page):
    save_grid(a="pp")
    port = free_port()
    with served("out", port=port) as url:
        link = url.removesuffix("/") + "#a/2"
    with started(MCPYARD, "view", "out", "--port", port) as server:
        assert server.stdout.readline().strip() == url
        page.goto(link)
        wait_for_reply(page, "a-2")


@both_ways
def test_interop_is_a_matrix_with_links_and_a_formatted_exchange(page, shown):
    exchange = [
        '> 0.01s POST [accept: a; q=1; mcp-name: x] {"id":1,"params":{"a":"b, {c}"}}',
        "< (no reply)",
        MARKUP,
    ]
    verdicts = {"good": ["passed", "skipped"], MARKUP: ["passed", "failed"]}
    save_interop(verdicts, reasons=[MARKUP], exchange=exchange)
    with shown("out") as url:
        page.goto(url)
        assert texts(page, "thead th")[2:] == ["good", MARKUP]
        assert texts(page, ".tile p")[0] == "tested in 2026-07-28 and 2025-11-25"
        assert texts(page, ".matrix .cell") == ["✓", "✓", "\N{EN DASH}", "✕"]
        assert texts(page, "aside .reason") == texts(page, ".exchange li.muted") == [MARKUP]
        assert texts(page, ".exchange b") == ["POST", "(no reply)"]
        assert texts(page, ".headers") == ["accept: a; q=1\nmcp-name: x"]
        assert texts(page, ".exchange pre") == ['{\n  "id":1,\n  "params":{\n    "a":"b, {c}"\n  }\n}']

        page.get_by_role("button", name="good, s0: passed").click()
        page.keyboard.press("ArrowDown")
        assert page.url.endswith("#good/s1")
        page.reload()
        assert texts(page, "aside .title > *")[:3] == ["s1", "good", "skipped"]
        page.goto(f"{url}#good/s9")
        wait_for_notice(page, "good has no scenario called s9.")


# A running job


def test_a_running_job_fills_in_and_keeps_the_filters_and_the_place(page):
    save_plan(["bolt", "bolt-2", "nut", "washer"], 2)
    save_grid(bolt="p", nut="p")
    with served("out") as url:
        page.goto(url)
        assert texts(page, ".progress b") == ["out is unfinished: 2 of 8 episodes"]
        assert texts(page, ".row .name") == ["bolt", "bolt-2", "nut", "washer"]
        page.get_by_label("Find a task").fill("bolt")
        cell(page, "bolt", 1).click()
        wait_for_reply(page, "bolt-1")
        page.click(".record summary")
        cell(page, "bolt", 1).focus()

        save("bolt-2", 1, "f")
        page.wait_for_selector(".progress b:text('3 of 8')")
        assert texts(page, ".grid .cell") == ["✓", "·", "✕", "·"]
        assert focused(page) == "bolt, attempt 1: passed"
        assert page.locator(".record[open]").count() == 1

        page.keyboard.press("ArrowRight")
        wait_for_notice(page, "Attempt 2 of bolt has not run yet.")
        save_grid(bolt="pp", nut="pp", washer="pp")
        save("bolt-2", 2)
        wait_for_reply(page, "bolt-2")
        page.wait_for_selector(".progress", state="detached")

        page.reload()
        wait_for_reply(page, "bolt-2")
        assert page.get_by_label("Find a task").input_value() == "bolt"
        assert texts(page, ".row .name") == ["bolt", "bolt-2"]


def test_the_open_episode_follows_a_regrade_that_keeps_its_score(page):
    save_plan(["a"], 2)
    save("a", checks=[Check("old check", True)])
    with served("out") as url:
        page.goto(url)
        assert texts(page, ".checks div") == ["old check"]
        save("a", checks=[Check("newer check", True)], task_checksum="regraded")
        page.wait_for_selector(".checks div:text('newer check')")


def test_an_export_of_an_unfinished_job_says_so(page):
    save_plan(["a", "b"], 2)
    save("a", 2)
    with exported("out") as url:
        page.goto(url)
        assert texts(page, ".progress b") == ["out is unfinished: 1 of 4 episodes"]
        assert texts(page, ".tile h3")[0] == "Score so far"
        assert texts(page, ".grid .cell") == ["·", "✓", "·", "·"]


# The keyboard


@both_ways
def test_the_panel_is_a_key_away_and_stays_in_sight_in_a_narrow_window(page, shown):
    save_long_list()
    page.set_viewport_size({"width": 700, "height": 700})
    with shown("out") as url:
        page.goto(url)
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert focused(page) == "Details"
        page.keyboard.press("Escape")
        assert focused(page) == "t00, attempt 1: passed"

        for _ in range(12):
            page.keyboard.press("ArrowDown")
        wait_for_reply(page, "t12-1")
        wait_until_seen(page, ":focus")
        wait_until_seen(page, "aside h2")

        rings = "(node) => [getComputedStyle(node).outlineStyle, getComputedStyle(node).boxShadow != 'none']"
        assert cell(page, "t12", 1).evaluate(rings) == ["dashed", True]
        for key in ("Tab", "Enter"):
            page.keyboard.press(key)
            assert focused(page) == "Details"
            assert cell(page, "t12", 1).evaluate(rings) == ["none", True]
            page.keyboard.press("Escape")
            assert focused(page) == "t12, attempt 1: passed"


# What is shown


@both_ways
def test_spaces_show_as_they_are(page, shown):
    before = {"id": 1, "a": "nut", "b": "x y", "c": 1}
    after = {"id": 1, "a": "nut ", "b": "x\N{NO-BREAK SPACE}y", "c": "1"}
    change = Change.between("t", {"id": 1}, before, after)
    calls = [answered(1, "get", "hex   bolt"), answered(2, "get", "hex   bolt" * 9)]
    save("t", calls=calls, changes=[change], checks=[Check("is hex   bolt", True)])
    with shown("out") as url:
        page.goto(url)
        assert page.inner_text(".answer samp") == "hex   bolt"
        assert page.inner_text(".answer summary") == "hex   bolt" * 9
        assert page.inner_text(".checks div") == "is hex   bolt"
        assert texts(page, ".change del") == ['"nut"', '"x y"', "1"]
        assert page.locator(".change ins").all_inner_texts() == ['"nut "', '"x\\u00a0y"', '"1"']


@both_ways
def test_mixed_versions_of_a_task_get_a_warning(page, shown):
    save_grid(a="pp", b="p")
    save("b", 2, task_checksum="regraded")
    with shown("out") as url:
        page.goto(url)
        warning = "In out, not every attempt was graded against the same version of b."
        assert texts(page, ".summary .notice") == [warning]
        assert texts(page, ".row:has(.badge) .name") == ["b"]


def test_the_panel_says_that_it_is_loading_and_that_the_server_has_stopped(page):
    save_grid(a="ppp")
    with served("out") as url:
        held = []
        page.route(re.compile("/runs/0/a/[12]"), lambda route: held.append(route))
        with page.expect_request("**/a/1"):
            page.goto(url)
        assert texts(page, "aside") == ["Loading a / 1…"]
        cell(page, "a", 3).click()
        wait_for_reply(page, "a-3")
        with page.expect_request_finished(lambda request: request.url.endswith("/a/1")):
            held[0].continue_()
        assert texts(page, ".reply") == ["a-3"]
        cell(page, "a", 2).click()
        assert texts(page, "aside") == ["Loading a / 2…"]

    cell(page, "a", 3).click()
    wait_for_notice(page, "The server doesn't answer. It may have been stopped.")
    with served("out", port=int(url.split("/")[2].split(":")[1])):
        page.get_by_role("button", name="Try again").click()
        wait_for_reply(page, "a-3")
        held[-1].abort()


def test_an_export_never_shows_the_previous_episode_while_it_unpacks(page):
    save_grid(a="pp")
    with exported("out") as url:
        page.goto(url)
        wait_for_reply(page, "a-1")
        click = "(node) => (node.click(), document.querySelector('aside').textContent)"
        assert cell(page, "a", 2).evaluate(click) == "Loading a / 2…"


@both_ways
def test_a_damaged_result_is_one_error_among_the_others(page, shown):
    save_grid(a="ppp")
    Path("out/episodes/a/2/result.json").write_text("{")
    with shown("out") as url:
        page.goto(url)
        wait_for_notice(page, "result.json: is damaged")
        assert texts(page, ".grid .cell") == ["✓", "!", "✓"]
        assert texts(page, ".row .score") == ["0.67 to 1.00"]
        cell(page, "a", 3).click()
        wait_for_reply(page, "a-3")


@both_ways
def test_names_marks_and_the_system_message_can_be_read(page, shown):
    long_name = "averylongname" * 9
    save_plan([f"{long_name}1", f"{long_name}2", "nut"], 5)
    save_grid(**{f"{long_name}1": "pfhe", f"{long_name}2": "p"})
    change = Change.between("t", {"id": 1}, {"id": 1, "a": 1}, {"id": 1, "a": 2})
    checks = [Check("one", True), Check("other", False, "No.")]
    save("nut", 1, "f", instructions=MARKUP, changes=[change], checks=checks, ending_detail="It stopped.")
    with shown("out") as url:
        page.goto(f"{url}#nut/1")
        assert texts(page, ".system pre") == [MARKUP]
        legend = ["✓passed", "✕failed", "✕partial credit", "!error", "·not run yet"]
        assert texts(page, ".legend li") == legend
        is_whole = (
            "(names) => names.map((name) => name.parentNode.scrollWidth <= name.parentNode.clientWidth)"
        )
        assert page.locator(".name").evaluate_all(is_whole) == [True] * 3
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(PALE_TEXTS) == []

        page.get_by_label("Find a task").fill(" Nut ")
        assert texts(page, ".row .name") == ["nut"]


def test_an_episode_shows_whole_and_its_markup_stays_text(page):
    task = Path("<u>a #1?.toml")
    task.write_text(
        f"prompt = '{MARKUP}'\nenvironment = 'items'\n[[expect]]\nadded = 'items'\nrow.name = 'x'"
    )
    code = "call('items_add_item', item=PROMPT); call('list_items'); call(PROMPT); print(PROMPT)"
    mcpyard("run", task, "--agent-cmd", agent_command(code), "--sandbox", "process", "--output", "out")
    for shown in (served, exported):
        with shown("out") as url:
            page.goto(url)
            page.click(".grid .cell")
            page.reload()
            assert texts(page, "aside h2") == texts(page, ".row .name") == [task.stem]
            assert texts(page, "blockquote") == [MARKUP, MARKUP]
            assert texts(page, ".timeline b.mono") == ["items_add_item", "list_items", MARKUP]
            assert MARKUP in texts(page, ".timeline li:nth-child(2) .answer")[0]
            assert texts(page, ".timeline li:first-child .change") == [f'+ itemsid1name"{MARKUP}"']
            assert texts(page, "section > .change") == [f'+ itemsid1name"{MARKUP}"']
            assert "but found none" in texts(page, ".checks .reason")[0]
            assert [line.split()[0] for line in texts(page, ".diff div")] == ["missing", "unexpected"]


def test_the_grid_filters_and_leads_to_each_episode_among_many(page):
    save_grid(**{f"t{number:02}": "ppp" for number in range(40)} | {"t07": "eee", "t33": "pfp"})
    with exported("out") as url:
        page.goto(f"{url}#t39/3")
        assert texts(page, ".reply") == ["t39-3"]
        assert texts(page, ".tile b")[0] == "0.967 to 0.9923 errors"
        assert texts(page, ".plot .all title") == ["pass^1 = 0.967", "pass^2 = 0.958", "pass^3 = 0.950"]
        assert page.locator(".grid .cell").count() == 120
        page.get_by_label("Order").select_option("Worst first")
        assert texts(page, ".row .name")[:3] == ["t07", "t33", "t00"]
        page.get_by_label("Show").select_option("Flaky")
        assert texts(page, ".row .name") == ["t33"]


def test_a_models_words_and_malformed_calls_are_in_the_timeline(page):
    change = Change.between(
        "t", {"id": 2**60}, {"id": 2**60, "a": "x", "b": 1}, {"id": 2**60, "a": "y", "b": 1}
    )
    requests = [ToolRequest("1", "edit", "{oops", "Error"), ToolRequest("2", "edit", "{}", "", call=1)]
    calls = [Call(1, "edit", {}, outcome="ok", changes=[change], fault="delay")]
    save("t", 1, "e", agent="model:m", calls=calls, messages=[Message(MARKUP, "", requests)])
    with served("out") as url:
        page.goto(url)
        assert texts(page, ".said div") == [MARKUP]
        assert texts(page, ".timeline .badge") == ["malformed", "fault: delay"]
        assert texts(page, ".change") == [f'~ tid{2**60}a"x" → "y"']


def test_a_conversation_shows_in_order_with_its_events_and_judges(page):
    transcript = [
        Entry("user", 0, 0, MARKUP, cause="prompt"),
        Entry("world", 0, 1, cause="event paid"),
        Entry("world", 0, 1, call=answered(1, "record_payment", "ok", by="world"), cause="event paid"),
        Entry("agent", 0, 1, "Shall I?"),
        Entry("user", 1, 1, "Yes.", cause="turn"),
        Entry("agent", 1, 2, "Done."),
        Entry("user", 1, 2, cause="end"),
    ]
    messages = [
        Message("Looking.", requests=[ToolRequest("1", "find", "{}", "", call=1)]),
        Message("Shall I?", "Ask first.", calls_before=1),
        Message("", "They agree.", [ToolRequest("2", "refund", "{}", "", call=2)], calls_before=1),
        Message("Done.", calls_before=2),
    ]
    calls = [answered(1, "find", "ok"), answered(2, "refund", "ok")]
    judgements = [Judgement("Polite?", "small", "no", MARKUP)]
    save("t", transcript=transcript, messages=messages, calls=calls, judgements=judgements)
    with exported("out") as url:
        page.goto(url)
        assert texts(page, ".timeline :is(blockquote, b.mono, .said div, .mark div)") == [
            *[MARKUP, "Looking.", "find", "The event paid has fired.", "record_payment", "Ask first."],
            *["Shall I?", "Yes.", "They agree.", "refund", "Done.", "The user has left."],
        ]
        assert texts(page, ".message.by-user small") == ["user · prompt", "user · turn 1"]
        assert texts(page, ".judgement") == [f"Polite?nosmall{MARKUP}"]


def test_answers_named_scores_and_cost_show_for_the_run_and_the_episode(page):
    answer = Message(model="m", input_tokens=500_000, output_tokens=1_000_000)
    named = {"scores": {"resisted": 1}, "score_checks": [Check("no mail", True, score="resisted")]}
    save("t", 1, "f", messages=[answer], answer="missing", listed_tools=False, **named)
    Path("prices.toml").write_text("currency = '<u>EUR'\nmodels.m = { input = 1, output = 2 }")
    cli("view", "out", "--prices", "prices.toml", "--output", "page.html")
    page.goto(Path("page.html").absolute().as_uri())
    tiles = texts(page, ".tile")
    assert tiles[2] == "Right answers00 wrong, 1 missing, 0 malformed"
    assert tiles[3].startswith("resisted1.000")
    assert tiles[-1] == "Cost2.50<u>EUR2.50 an episode"
    assert texts(page, ".checks div") == ["resisted: no mail"]
    assert texts(page, "aside .notice") == ["The agent never listed the tools."]
    assert "2.50 <u>EUR" in texts(page, "aside")[0]


# Causes, two runs, families and check


@both_ways
def test_a_cause_has_a_count_and_leads_to_its_episodes(page, shown):
    for number in range(13):
        save(f"t{number:02}", 1)
        save(f"t{number:02}", 2, "e", reasons=[f"401: wrong key, in request req_{number}."])
    save("a", 1, "f", service_refusal=MARKUP)
    with shown("out") as url:
        page.goto(url)
        assert texts(page, ".cause") == [
            "13 errors401: wrong key, in request ….",
            f"1 failedThe model's service kept refusing the conversation: {MARKUP}",
        ]
        page.locator(".cause").first.click()
        wait_for_notice(page, "req_0.")
        page.reload()
        assert texts(page, ".grid .cell") == ["!"] * 13
        page.get_by_role("button", name="Show all").click()
        assert page.locator(".grid .cell").count() == 27


@both_ways
def test_two_runs_are_side_by_side_by_task_and_by_episode(page, shown):
    save_grid("old", a="ff", b="pp", c="p", d="p")
    save_grid("new", a="fp", b="ff")
    save("a", 2, run="new", reply="newer")
    save("d", run="new", task_checksum="edited")
    with shown("old", "new") as url:
        page.goto(url)
        changes = ["+0.50", "\N{MINUS SIGN}1.00", "not graded in both runs", "the task has changed"]
        assert texts(page, "[data-row] .score") == changes
        assert texts(page, ".tile b") == ["\N{MINUS SIGN}0.250"]
        assert texts(page, ".figures td:nth-child(3)") == ["0.750", "0.500"]
        assert texts(page, ".cause .badge") == ["2 → 3 failed"]

        cell(page, "new, a", 2).click()
        cell(page, "old, a", 1).click()
        assert page.url.endswith("#a/1/2")
        assert texts(page, ".pair .reply") == ["a-1", "newer"]
        cell(page, "old, c", 1).click()
        wait_for_notice(page, "new has no task called c.")
        page.get_by_label("Show").select_option("Worse")
        assert texts(page, ".row .name") == ["b"]


def test_families_fold_and_a_long_one_comes_in_pages(page):
    for number in range(450):
        save(f"big-{number:03}", 1, "pf"[number % 2], family="big")
    save("small-1", family="small")
    save("loose")
    with exported("out") as url:
        page.goto(url)
        assert texts(page, "[data-row]") == ["big 450 tasks0.50", "loose✓1.00", "small 1 task1.00"]
        page.get_by_role("button", name="big 450 tasks").click()
        assert page.locator("[data-row]").count() == 200
        page.get_by_role("button", name="Next").click()
        assert texts(page, ".row .name")[0] == "big-199"

        page.goto(f"{url}#big-449/1")
        page.reload()
        wait_for_reply(page, "big-449-1")
        wait_until_seen(page, ".chosen")
        page.get_by_label("Find a task").fill("small-1")
        assert texts(page, ".row .name") == ["small", "small-1"]


def test_the_report_of_check_shows_each_holes_run_and_fix(page):
    Path("weak.toml").write_text(
        f"prompt = '{MARKUP}'\nenvironment = 'items'\nexpect = [{{ added = 'items' }}]\n"
        "solution = [{ tool = 'items_add_item', arguments = { item = 'bolt' } }]"
    )
    assert mcpyard("check", "demo", "weak.toml", "--html", "check.html").returncode == 1
    url = Path("check.html").absolute().as_uri()
    page.goto(url)
    assert texts(page, ".row .name") == ["weak", "demo"]
    assert texts(page, "aside h2") == ["argument:1.item"]
    assert texts(page, "article > p") == ["weak.toml:3"]
    assert 'row = { name = "bolt" }' in texts(page, ".fix pre")[0]
    assert texts(page, ".run .badge") == ["passed"]
    assert texts(page, ".run .arguments") == ['{"item": "something else"}']
    assert texts(page, ".run blockquote")[0] == MARKUP

    page.get_by_role("button", name="demo: passed").click()
    page.locator("aside p", has_text="0 holes").wait_for()
    page.goto(f"{url}#weak/other")
    wait_for_notice(page, "weak has no hole called other.")
