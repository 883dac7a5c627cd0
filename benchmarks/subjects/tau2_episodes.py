"""Print τ²-bench's own retail episodes per CPU-second: `tau2_episodes.py FIRST LAST`, as indexes of tasks.

An episode makes the environment, plays the reference calls and asks the evaluator. No model takes part.
"""

import runpy
import sys
import time
from pathlib import Path

PLACEHOLDERS = Path(__file__).parents[2] / "bridges/objects/guest/placeholders.py"


def main(first: int, last: int) -> None:
    runpy.run_path(str(PLACEHOLDERS))["leave_out"]("litellm", "pandas")
    from loguru import logger

    logger.remove()
    from tau2.data_model.message import AssistantMessage, ToolCall
    from tau2.data_model.simulation import SimulationRun
    from tau2.evaluator.evaluator import EvaluationType, evaluate_simulation
    from tau2.registry import registry

    tasks = registry.get_tasks_loader("retail")()[first : last + 1]
    start = time.process_time()
    for task in tasks:
        environment = registry.get_env_constructor("retail")()
        messages = []
        for action in task.evaluation_criteria.actions:
            call = ToolCall(id=action.action_id, name=action.name, arguments=action.arguments)
            messages += [
                AssistantMessage(role="assistant", tool_calls=[call]),
                environment.get_response(call),
            ]
        reply = " ".join(["Done.", *(task.evaluation_criteria.communicate_info or ())])
        messages.append(AssistantMessage(role="assistant", content=reply))

        times = {"start_time": "", "end_time": "", "duration": 0}
        run = SimulationRun(
            id="", task_id=task.id, termination_reason="user_stop", messages=messages, **times
        )
        assert evaluate_simulation(run, task, EvaluationType.ALL, False, "retail").reward == 1
    print(len(tasks) / (time.process_time() - start))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
