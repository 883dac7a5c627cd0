"""All that a page shows of one episode."""

from mcpyard.judges import Judgement
from mcpyard.reports.cost import Prices
from mcpyard.reports.viewer.steps import timeline_steps
from mcpyard.reports.viewer.values import Json, as_text, changes_data
from mcpyard.results import PROMPT_CUT, Result

_SHOWN_AS_SAVED = {
    "task",
    "attempt",
    "status",
    "score",
    "reasons",
    "prompt",
    "ending",
    "ending_detail",
    "listed_tools",
    "seconds",
    "checks",
    "score_checks",
    "answer",
    "diff",
    "retried",
}


def detail(result: Result, prices: Prices | None = None) -> Json:
    """Return what `drawEpisode` draws."""
    return result.model_dump(mode="json", include=_SHOWN_AS_SAVED) | {
        "instructions": as_text(result.instructions),
        "reply": as_text(result.reply),
        "isConversation": bool(result.transcript),
        "promptCut": PROMPT_CUT if result.prompt_cut else "",
        "judgements": [_judgement(judgement) for judgement in result.judgements],
        "calls": len(result.calls),
        "tokens": result.tokens,
        "cost": prices.of_episode(result) if prices and result.tokens else None,
        "currency": prices.currency if prices else None,
        "steps": list(timeline_steps(result)),
        **changes_data(result.changes),
        "facts": {
            "state hash": result.state_hash,
            "seed hash": result.seed_hash,
            "task checksum": result.task_checksum,
            **{f"{role} sandbox": facts.get("provider") for role, facts in result.sandboxes.items()},
            "started": f"{result.started:%Y-%m-%d %H:%M:%S %Z}",
            "mcpyard": result.mcpyard_version,
        },
    }


def _judgement(judgement: Judgement) -> Json:
    return {
        "question": judgement.question,
        "model": judgement.model,
        "answer": judgement.answer,
        "text": as_text(judgement.text),
    }
