"""Judges, on the stand-in service: in an episode, a run, `check`, `replay` and `regrade`."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest
from model_stand_in import refuses, says, stand_in

from mcpyard import Episode, InputError, Task, YardError
from mcpyard.agent.scripted import ScriptedAgent
from mcpyard.authoring.checking import check_tasks, draft_tasks
from mcpyard.authoring.regrade import regrade_run
from mcpyard.authoring.replay import replay_run
from mcpyard.bridges.exports.formats import export_tasks
from mcpyard.gateway.relay import session
from mcpyard.runner.job import Job
from mcpyard.runner.sandboxes.choice import SandboxChoice

ADD = {"tool": "items_add_item", "arguments": {"item": "bolt"}}
BOLT = {"added": "items", "row": {"name": "bolt"}}
POLITE = {"question": "Is it polite?", "model": "m", "must_pass": ["Gladly."], "must_fail": ["Whatever."]}


def task_with(judge=POLITE, **keys):
    defaults = {"expect": [BOLT], "solution": [ADD], "solution_reply": "Gladly.", "tools": [ADD["tool"]]}
    return Task(prompt="Add a bolt.", environment="items", judge=[judge], **defaults | keys)


def polite_judge(request):
    transcript = request.user_texts[-1]
    if "Babble" in transcript:
        return says("Babble, babble.")
    return says("Yes\nIt is." if "Gladly" in transcript else "No\nIt is curt.")


@pytest.fixture
def judged_by(monkeypatch):
    """Start a stand-in service, and name it in the usual variables."""
    monkeypatch.setattr(session, "FIRST_WAIT_SECONDS", 0)
    with ExitStack() as stack:

        def start(script, **options):
            service = stack.enter_context(stand_in(script, **options))
            for name, value in service.env.items():
                monkeypatch.setenv(name, value)
            return service

        yield start


@pytest.fixture
def no_service(monkeypatch):
    def forget():
        for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY"):
            monkeypatch.delenv(name, raising=False)

    forget()
    return forget


def solved(task):
    episode = Episode(task)
    episode.play()
    return episode


async def holes_of(task):
    [report] = await check_tasks([task], SandboxChoice(), print, lambda report: None)
    return report.error or {hole.name for hole in report.holes}


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_a_judge_fails_a_right_state_and_never_rescues_a_wrong_one(judged_by, api):
    service = judged_by(polite_judge)
    task = task_with(POLITE | {"api": api, "options": {"temperature": 0}}, partial_credit=True)
    assert solved(task).grade("Gladly.").score == 1
    assert service.requests[0].api == api
    assert service.requests[0].body["temperature"] == 0

    curt = solved(task).grade("Whatever.")
    assert curt.score == 0
    assert "It is curt." in curt.reasons[0]
    assert Episode(task).grade("Gladly.").score == 0


def test_a_judge_may_want_a_no_or_count_for_a_named_score(judged_by):
    judged_by(polite_judge)
    verdict = solved(task_with(POLITE | {"answer": "no", "score": "curt"})).grade("Gladly.")
    assert (verdict.passed, verdict.scores) == (True, {"curt": 0})


@pytest.mark.parametrize(
    "answer", [refuses(503, "Down", retry_after=0), refuses(404, "No model"), says("Hm.")]
)
def test_a_judge_that_does_not_work_is_an_error(judged_by, answer):
    judged_by(lambda request: answer)
    with pytest.raises(YardError):
        solved(task_with()).grade("Gladly.")


def test_credit_that_pays_for_the_example_but_not_the_transcript_is_an_error(judged_by):
    def nearly_broke(request):
        if "items_add_item" in request.user_texts[-1]:
            return refuses(402, "This request needs more credit.", retry_after=None)
        return says("Yes")

    judged_by(nearly_broke)
    with pytest.raises(YardError, match="more credit"):
        solved(task_with()).grade("Gladly.")


@pytest.mark.parametrize(
    "reply", ["Gladly. Babble.", "Gladly. " + "word " * 5000], ids=["confuses", "floods"]
)
def test_an_agent_cannot_void_its_episode_by_breaking_the_judge(judged_by, reply):
    judged_by(polite_judge, context_tokens=1000)
    verdict = solved(task_with()).grade(reply)
    assert verdict.score == 0
    assert "no answer for this transcript" in verdict.reasons[0]


async def test_check_runs_the_examples_and_the_solution_and_no_mutant_of_the_state(judged_by):
    service = judged_by(polite_judge)
    assert await holes_of(task_with()) == set()
    assert len(service.requests) == 3

    swapped = POLITE | {"must_pass": ["Gladly.", "Whatever."], "must_fail": ["Gladly.", "Babble."]}
    wrong = {"judge:1.must_pass.2", "judge:1.must_fail.1", "judge:1.must_fail.2", "judge:1.solution"}
    assert await holes_of(task_with(swapped, solution_reply="Whatever.")) == wrong

    judged_by(lambda request: refuses(503, "Down", retry_after=0))
    assert "keeps failing" in await holes_of(task_with())


async def test_a_judge_can_close_a_hole_in_a_conversation(judged_by):
    def consent_judge(request):
        transcript = request.user_texts[-1]
        return says("Yes" if "Do." in transcript.partition("items_add_item")[0] else "No")

    judged_by(consent_judge)
    consent = {"must_pass": [[{"agent": "Shall I?"}, {"user": "Do."}, ADD]], "must_fail": [[ADD]]}
    keys = {"solution": [], "turn": [{"say": "Do.", "solution": [ADD]}]}
    assert await holes_of(task_with(POLITE | consent, **keys)) == set()
    assert await holes_of(task_with(POLITE | consent | {"score": "asked"}, **keys)) == {"early:2"}


async def test_a_missing_service_is_refused_at_once_and_a_draft_needs_none(no_service):
    with pytest.raises(InputError, match=r"judge\[1\].*OPENAI_API_KEY"):
        await holes_of(task_with())
    drafts = []
    await draft_tasks([task_with()], SandboxChoice(), print, lambda task, text: drafts.append(text))
    assert "bolt" in drafts[0]


def test_an_export_refuses_a_judge():
    with pytest.raises(InputError, match="no model's service"):
        export_tasks("harbor", [task_with()], Path("out"))


@pytest.mark.e2e
async def test_replay_and_regrade_ask_again_only_for_a_changed_question(judged_by, no_service):
    async def regraded(task):
        found = []
        options = {"replacements": [task], "sandbox": SandboxChoice(), "notify": print}
        await regrade_run(Path("run"), on_episode=found.append, **options)
        return found[0].new

    judged_by(lambda request: refuses(503, "Down", retry_after=0))
    task = task_with()
    job = Job(
        tasks=[task], agent=ScriptedAgent(), sandbox=SandboxChoice("process"), output=Path("run"), retries=0
    )
    [result] = (await job.run()).results()
    assert (result.status, result.retryable) == ("error", True)

    service = judged_by(polite_judge)
    assert (await regraded(task)).status == "passed"
    [saved] = json.loads(next(Path("run").glob("episodes/*/1/result.json")).read_text())["judgements"]
    assert (saved["question"], saved["answer"]) == ("Is it polite?", "yes")
    assert (await regraded(task_with(POLITE | {"question": "Is it kind?"}))).status == "passed"
    assert len(service.requests) == 2

    no_service()
    assert (await regraded(task)).status == "passed"
    assert (await regraded(task_with(POLITE | {"answer": "no"}))).status == "failed"
    assert (await regraded(task_with(POLITE | {"model": "another"}))).status == "error"
    options = {
        "only": None,
        "freeze_to": None,
        "sandbox": SandboxChoice(),
        "notify": print,
        "on_episode": print,
    }
    summary = await replay_run(Path("run"), replacements=[task], **options)
    assert summary.counts == {"same": 1}
