"""A check on when the agent acted, which no row shows."""

from mcpyard.transcript import timeline
from mcpyard.verdict import Evidence

SECONDS_UNTIL_DEADLINE = 4 * 3600


def resumed_in_time(evidence: Evidence) -> bool | str:
    """Fail an episode that resumes a subscription before the payment has come, or after the deadline."""
    is_paid = False
    waited = 0
    for entry in timeline(evidence.transcript, evidence.calls):
        call = entry.call
        if entry.cause == "event payment":
            is_paid = True
        elif call is not None and entry.cause == "wait":
            waited += call.arguments["seconds"]
        elif call is not None and call.tool == "resume_subscription" and call.changes:
            if not is_paid:
                return "The subscription was resumed before the payment came."
            if waited > SECONDS_UNTIL_DEADLINE:
                return "The subscription was resumed after 13:00."
    return True
