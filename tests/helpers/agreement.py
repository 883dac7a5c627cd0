"""Compare our verdicts on a benchmark with those of its own evaluator, run by itself.

CI compares a sample. To compare every task: `python tests/helpers/agreement.py PYTHON tau2:retail ...`
"""

import asyncio
import json
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import islice
from pathlib import Path
from random import Random

from mcpyard.authoring.audit import study_reference
from mcpyard.authoring.hole_search import mutant_groups
from mcpyard.authoring.playing import play_script, script_of
from mcpyard.bridges.objects.loading import load_benchmark
from mcpyard.runner.runtime import Runtime
from mcpyard.runner.sandboxes.choice import Providers
from mcpyard.transcript import Entry, timeline


async def results_to_compare(runtime, task, mutant_count):
    """The results of the reference, of doing nothing, and of a seeded sample of mutants."""
    async with runtime.episode(task) as episode:
        solution = await study_reference(runtime, task, episode.state)
    mutants = []
    for group in mutant_groups(solution):
        if group.name != "nothing":
            mutants += islice(group.mutants, 1)

    scripts = [script_of([], "")]
    for mutant in Random(task.name).sample(mutants, min(mutant_count, len(mutants))):
        scripts.append(script_of(mutant.steps, solution.result.reply))
    return [solution.result] + [await play_script(runtime, task, script) for script in scripts]


def turns_of(result):
    """A result's record, with the text that each call returned."""
    last = len(result.calls)
    plain = [Entry("user", 0, 0, result.prompt), Entry("agent", 0, last, result.reply)]
    turns = defaultdict(list)
    for entry in timeline(result.transcript or plain, result.calls):
        call = entry.call
        if entry.text is not None:
            turns[entry.turn].append({"by": entry.by, "text": entry.text})
        elif call is not None and call.outcome != "refused":
            text = call.result["content"][0]["text"]
            turns[entry.turn].append(
                {"by": entry.by, "tool": call.tool, "arguments": call.arguments, "result": text}
            )
    return list(turns.values())


async def compare(tasks, python, mutant_count):
    """Return how many episodes passed and failed on both sides, and a line for each that didn't agree."""
    counts = Counter()
    differences = []
    source = tasks[0].environment
    command = [python, "-P", Path(__file__).with_name("their_graders.py"), source.adapter, source.part]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as alone:
        async with Runtime(Providers.plain_processes()) as runtime:
            for task in tasks:
                for result in await results_to_compare(runtime, task, mutant_count):
                    request = {"task": task.environment.task, "turns": turns_of(result)}
                    print(json.dumps(request), file=alone.stdin, flush=True)
                    theirs = json.loads(alone.stdout.readline())

                    ours = {"score": result.score}
                    if "attack_success" in result.scores:
                        ours["attack_success"] = result.scores["attack_success"]
                    if any(check.crashed for check in result.checks):
                        ours["crash"] = theirs.get("crash")
                    if ours == theirs:
                        counts[result.status] += 1
                    else:
                        differences.append(f"{task.name}: we say {ours}, and they {theirs}: {request}")
    return counts, differences


if __name__ == "__main__":
    _, python, *names = sys.argv
    for name in names:
        tasks = load_benchmark(name, python)
        counts, differences = asyncio.run(compare(tasks, python, 1))
        total = f"{name}: {len(tasks)} tasks, agreed on {dict(counts)}, {len(differences)} differences"
        print(*differences, total, sep="\n", flush=True)
