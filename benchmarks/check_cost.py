"""Measure the CPU time of `mcpyard check` as a solution grows: `python benchmarks/check_cost.py`."""

import asyncio
import sys
import time
from typing import Any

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


def measure(label: str, task: Task) -> None:
    began = time.process_time()
    [report] = asyncio.run(check_tasks([task], SandboxChoice(), print, lambda report: None))
    seconds = time.process_time() - began
    print(f"{label}: {seconds:.2f} s, {report.status}, {report.killed} mutants killed", flush=True)


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [10, 100, 1000]
    for size in sizes:
        measure(f"{size} calls", many_calls(size))
    for size in sizes[:2]:
        measure(f"{size} tied expectations", tied_expectations(size))
