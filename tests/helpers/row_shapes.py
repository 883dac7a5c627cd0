"""Tasks with many alike parent rows, each with changes that are right. Run this file to time the grader."""

import random
import time
from dataclasses import dataclass, field, replace

from mcpyard import Change, Task
from mcpyard.grader.grading import grade
from mcpyard.verdict import Evidence


@dataclass
class RowCase:
    """Expectations, and the rows that meet them. A column whose name ends in `_id` is a ref."""

    expect: list = field(default_factory=list)
    rows: list = field(default_factory=list)

    def add(self, table, count=1, **columns):
        """Expect a row, make it, and return its id."""
        number = len(self.rows)
        wanted = dict(columns)
        for column, value in columns.items():
            if column.endswith("_id"):
                wanted[column] = {"ref": f"r{value}.id"}
        self.expect.append({"name": f"r{number}", "added": table, "row": wanted, "count": count})
        self.rows += [(table, {"id": number + copy, **columns}) for copy in range(count)]
        return number

    def task(self, **keys):
        return Task.model_validate({"prompt": "p", "environment": "items", "expect": self.expect, **keys})

    def changes(self):
        """Return the rows as changes, in an order that says nothing about their expectations."""
        rows = random.Random(1).sample(self.rows, len(self.rows))
        return [Change.between(table, {"id": row["id"]}, None, row) for table, row in rows]

    def with_last_ref_moved(self):
        """Return the case with its last row pointing to the parent of an earlier row of its table."""
        table, last = self.rows[-1]
        column = next(name for name in last if name.endswith("_id"))
        others = [row[column] for name, row in self.rows if name == table and column in row]
        other = next(value for value in others if value != last[column])
        return replace(self, rows=[*self.rows[:-1], (table, last | {column: other})])

    def without_last_row(self):
        return replace(self, rows=self.rows[:-1])


def telling_children(case, number, chance):
    case.add("lines", order_id=case.add("orders"), sku=f"s{number}")


def alike_children(case, number, chance):
    order = case.add("orders")
    case.add("lines", order_id=order, sku="s")
    case.add("lines", order_id=order, sku="s")


def counted_children(case, number, chance):
    case.add("lines", count=1 + number % 3, order_id=case.add("orders"))


def mixed_children(case, number, chance):
    order = case.add("orders")
    for sku in chance.sample(range(10), chance.randint(1, 3)):
        case.add("lines", order_id=order, sku=sku)


def telling_grandchildren(case, number, chance):
    case.add("notes", line_id=case.add("lines", order_id=case.add("orders")), text=f"n{number}")


def alike_grandchildren(case, number, chance):
    case.add("notes", line_id=case.add("lines", order_id=case.add("orders")))


def one_grandparent(case, number, chance):
    if number == 0:
        case.add("customers")
    case.add("lines", order_id=case.add("orders", customer_id=0), sku=f"s{number}")


def two_refs_telling(case, number, chance):
    case.add("transfers", from_id=case.add("accounts"), to_id=case.add("accounts"), amount=number)


def two_refs_alike(case, number, chance):
    case.add("transfers", from_id=case.add("accounts"), to_id=case.add("accounts"))


def two_refs_network(case, number, chance):
    accounts = [row["id"] for table, row in case.rows if table == "accounts"]
    account = case.add("accounts")
    if accounts:
        case.add("transfers", from_id=chance.choice(accounts), to_id=account)


def chain(case, number, chance):
    if number == 0:
        case.add("steps")
    else:
        case.add("steps", previous_id=number - 1)


SHAPES = [
    telling_children,
    alike_children,
    counted_children,
    mixed_children,
    telling_grandchildren,
    alike_grandchildren,
    one_grandparent,
    two_refs_telling,
    two_refs_alike,
    two_refs_network,
    chain,
]


def build(shape, size):
    case = RowCase()
    chance = random.Random(0)
    for number in range(size):
        shape(case, number, chance)
    return case


def timed(case, **keys):
    task = case.task(**keys)
    evidence = Evidence(case.changes())
    began = time.process_time()
    try:
        verdict = grade(task, evidence)
        outcome = f"{verdict.score:.4g} ({len(verdict.reasons)})"
    except Exception as error:
        outcome = type(error).__name__
    return f"{time.process_time() - began:6.2f} s {outcome:<12}"


if __name__ == "__main__":
    print("CPU time, score and number of reasons: right, a ref moved, a row missing with partial credit")
    for size in (100, 1000):
        for shape in SHAPES:
            case = build(shape, size)
            right = timed(case)
            moved = timed(case.with_last_ref_moved())
            missing = timed(case.without_last_row(), partial_credit=True)
            print(f"{size:>5} {shape.__name__:<22}", right, moved, missing, flush=True)
