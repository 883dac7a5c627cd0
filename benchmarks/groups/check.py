"""Measure the CPU time of `mcpyard check` as a solution grows."""

import asyncio
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

from harness import Effort, in_turns
from table import SideBySide, TableRow

from mcpyard import Task
from mcpyard.authoring.checking import check_tasks
from mcpyard.runner.sandboxes.choice import SandboxChoice


def many_calls(size: int) -> Task:
    """Return a task that adds so many items, with an expectation for each."""
    names = [f"item {number}" for number in range(size)]
    return Task(
        prompt=f"Add {', '.join(names)}.",
        environment="items",
        limits={"calls": 2 * size},
        expect=[{"added": "items", "row": {"name": name}} for name in names],
        solution=[{"tool": "items_add_item", "arguments": {"item": name}} for name in names],
    )


def tied_expectations(size: int) -> Task:
    """Return a task with so many expectations: alike orders, each with a line that a `ref` ties to it."""
    expect: list[dict[str, Any]] = []
    solution = []
    for number in range(1, size // 2 + 1):
        order = {"customer_id": 1, "due_on": "2026-01-09", "priority": "normal", "note": ""}
        line = {"sku": "G-0000001", "quantity": number}
        expect.append({"name": f"order{number}", "added": "orders", "row": order | {"status": "open"}})
        expect.append({"added": "order_lines", "row": line | {"order_id": {"ref": f"order{number}.id"}}})
        solution.append({"tool": "create_order", "arguments": order | {"lines": [line]}})
    return Task(
        prompt="Place open orders.",
        environment="warehouse",
        generate={"size": 10},
        limits={"calls": 2 * size},
        expect=expect,
        solution=solution,
    )


def cpu_seconds(task: Task) -> float:
    """Return the CPU time of checking one task in this process."""
    began = time.process_time()
    [report] = asyncio.run(check_tasks([task], SandboxChoice(), print, lambda report: None))
    seconds = time.process_time() - began
    assert report.status == "passed", report
    assert report.killed > 0, report
    return seconds


def measure(effort: Effort) -> Iterator[TableRow]:
    small = max(effort.scaled(10), 2)
    large = 10 * small
    cpu_seconds(many_calls(1))  # The first check also pays for imports.
    for parts, make_task in (("calls", many_calls), ("tied expectations", tied_expectations)):
        many, few = in_turns(
            min(effort.rounds, 3),
            partial(cpu_seconds, make_task(large)),
            partial(cpu_seconds, make_task(small)),
        )
        pair = SideBySide(f"CPU to check a task of {large} {parts}", many, f"of {small}", few, " s")
        yield pair.at_most(10, many / few)
