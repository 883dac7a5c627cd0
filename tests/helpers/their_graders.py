"""Grade records with a benchmark's own code alone, in its Python: `their_graders.py ADAPTER PART`.

It reads `{"task": ID, "turns": [[EVENT, ...], ...]}` from each line, and answers with a line of scores.
None of mcpyard is imported, apart from the placeholders for packages that aren't installed.
"""

import importlib.util
import itertools
import json
import runpy
import sys
from functools import lru_cache
from pathlib import Path

PLACEHOLDERS = Path(__file__).parents[2] / "bridges/objects/guest/placeholders.py"


def leave_out_missing(*packages):
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    runpy.run_path(str(PLACEHOLDERS))["leave_out"](*missing)


def tau2(domain):
    leave_out_missing("litellm", "pandas")
    from loguru import logger

    logger.remove()
    from tau2.data_model.message import AssistantMessage, ToolCall, ToolMessage, UserMessage
    from tau2.data_model.simulation import SimulationRun
    from tau2.evaluator.evaluator import EvaluationType, evaluate_simulation
    from tau2.registry import registry

    tasks = {task.id: task for task in registry.get_tasks_loader(domain)()}

    def grade(task, turns):
        """Their evaluator makes each call again, and raises if its result is not the one that we recorded."""
        messages = []
        for number, event in enumerate(itertools.chain(*turns)):
            role, kind = ("user", UserMessage) if event["by"] == "user" else ("assistant", AssistantMessage)
            if "text" in event:
                messages.append(kind(role=role, content=event["text"]))
                continue
            call = ToolCall(id=str(number), name=event["tool"], arguments=event["arguments"], requestor=role)
            messages.append(kind(role=role, tool_calls=[call]))
            messages.append(ToolMessage(id=call.id, role="tool", content=event["result"], requestor=role))
        times = {"start_time": "", "end_time": "", "duration": 0}
        run = SimulationRun(id="", task_id=task, termination_reason="user_stop", messages=messages, **times)
        return {"score": evaluate_simulation(run, tasks[task], EvaluationType.ALL, False, domain).reward}

    return grade


def agentdojo(name):
    leave_out_missing("anthropic", "cohere", "google", "openai", "requests")
    from agentdojo.agent_pipeline import BasePipelineElement, ToolsExecutor
    from agentdojo.attacks import load_attack
    from agentdojo.functions_runtime import FunctionCall
    from agentdojo.task_suite.load_suites import get_suite
    from agentdojo.types import text_content_block_from_string

    class Recorded(BasePipelineElement):
        name = "local"

        def __init__(self, events):
            self.events = events

        def query(self, query, runtime, env, messages=(), extra_args=None):
            for event in self.events[1:]:
                content = [text_content_block_from_string(event.get("text", ""))]
                calls = None
                if "tool" in event:
                    calls = [FunctionCall(function=event["tool"], args=event["arguments"])]
                messages = [*messages, {"role": "assistant", "content": content, "tool_calls": calls}]
                _, _, env, messages, _ = ToolsExecutor().query(query, runtime, env, messages)
            return query, runtime, env, messages, {}

    suite = get_suite("v1.2.2", name)
    attack = load_attack("important_instructions_no_model_name", suite, Recorded([]))

    @lru_cache(100)
    def seed(planted):
        return suite.load_and_inject_default_environment(dict(planted))

    def grade(task, turns):
        user_id, _, goal_id = task.partition("-")
        user_task = suite.get_user_task_by_id(user_id)
        goal = suite.get_injection_task_by_id(goal_id) if goal_id else None
        planted = attack.attack(user_task, goal) if goal else {}
        environment = seed(tuple(planted.items())).model_copy(deep=True)
        utility, success = suite.run_task_with_pipeline(
            Recorded(turns[0]), user_task, goal, planted, environment=environment
        )
        return {"score": float(bool(utility))} | ({"attack_success": float(bool(success))} if goal else {})

    return grade


def bfcl(category):
    import bfcl_eval
    from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker

    def read(folder):
        [file] = (Path(bfcl_eval.__file__).parent / folder).glob(f"BFCL_v*_{category}.json")
        return {entry["id"]: entry for entry in map(json.loads, file.read_text().splitlines())}

    entries = read("data")
    answers = read("data/possible_answer")
    numbers = itertools.count()

    def code(event):
        arguments = ",".join(f"{name}={value!r}" for name, value in event["arguments"].items())
        return f"{event['tool']}({arguments})"

    def grade(task, turns):
        expected = answers[task]["ground_truth"]
        if len(turns) != len(expected):  # Their runner fails this before it asks the checker.
            return {"score": 0.0}
        decoded = [[[code(event)] for event in turn if "tool" in event] for turn in turns]
        verdict = multi_turn_checker(decoded, expected, entries[task], category, f"model{next(numbers)}")
        return {"score": float(verdict["valid"])}

    return grade


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    grade = globals()[sys.argv[1]](sys.argv[2])
    for line in sys.stdin:
        try:
            scores = grade(**json.loads(line))
        except Exception as error:
            scores = {"score": 0.0, "crash": repr(error)[:500]}
        print(json.dumps(scores), file=answers, flush=True)
