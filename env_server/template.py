"""A task made ready in this process: its environment loaded, its names checked and its seed compiled."""

import json
import sys
import threading
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from weakref import WeakValueDictionary

from mcpyard.check_mistakes import counterfactual_mistakes, seed_mistakes
from mcpyard.env_server.counterfactual import statement_failure
from mcpyard.env_server.environment import Environment, load_environment
from mcpyard.env_server.seed_cache import MAX_SEEDS, SeedCache
from mcpyard.env_server.seeding import CompiledSeed, build_seed
from mcpyard.env_server.state import State
from mcpyard.errors import InputError, Mistakes, Problem
from mcpyard.grader.solution_state import SolutionState
from mcpyard.interfaces import ToolListing
from mcpyard.seeds import StoredSeed
from mcpyard.task import Task

_building = threading.RLock()
"""Held on a cache miss, so that threads which start together compile a seed once."""


@dataclass
class Template:
    """What all the episodes of a task share."""

    state: State
    """The state at the start. It never changes."""
    tools_json: str
    """The tools that the task allows. Parsing JSON is the quickest way to a private copy."""
    checks_work: bool | None = None
    """What `try_out_checks` returned, or None until an episode is graded."""
    solution_state: SolutionState | None = None
    """With `expect_solution`: the state to grade by, or None until an episode is graded."""

    @cached_property
    def listing(self) -> ToolListing:
        """The instructions and the tools, in one copy for every caller that only reads them."""
        return ToolListing(self.state.environment.instructions, json.loads(self.tools_json))


@dataclass(frozen=True)
class _KeyedTask:
    """A task as the argument of a cached function. The cache compares the key alone."""

    key: Hashable
    task: Task = field(compare=False)


@dataclass
class _CachedSeed:
    """A compiled seed, which keeps the newest of its tasks' templates alive."""

    seed: CompiledSeed
    templates: deque[Template] = field(default_factory=lambda: deque(maxlen=MAX_SEEDS))


_seeds: SeedCache[_CachedSeed] = SeedCache()
_held_templates: WeakValueDictionary[Hashable, Template] = WeakValueDictionary()
"""A template stays here for as long as anything holds it: its seed's entry, or an episode."""


def template_key(task: Task) -> Hashable:
    """Return a key that is equal for tasks that can share a template."""
    return task.checksum, task.own_environment


def task_template(task: Task) -> Template:
    """Return the task's template, from a cache. Raise `InputError` with all that is wrong in the task."""
    key = template_key(task)
    template = _held_templates.get(key)
    if template is None:
        with _building:
            template = _held_templates.get(key) or _new_template(task)
            _held_templates[key] = template
    _seeds.get((template.state.environment, task.seed_name))  # This marks the seed as used.
    return template


def template_state(task: Task) -> State:
    """Return the state that the task's episodes are forked from."""
    return task_template(task).state


def _new_template(task: Task) -> Template:
    """Return a new template, which stays cached together with its seed."""
    state, entry = _checked_state(task)
    allowed = task.tools
    listings = state.environment.catalog.tools
    tools = [listing for name, listing in listings.items() if allowed is None or name in allowed]
    template = Template(state, sys.intern(json.dumps(tools)))  # Most templates have the same tools.
    entry.templates.append(template)
    return template


def _checked_state(task: Task) -> tuple[State, _CachedSeed]:
    """Return the task's state at the start and its seed, after checking the task against both."""
    if task.own_environment is None:
        fix = "Use `mcpyard run` or `mcpyard serve`."
        raise InputError(Problem("its environment needs a sandbox.", fix, task.location))

    code = [path.read_bytes() for path in task.code_files]
    environment = _cached_environment(_KeyedTask((task.own_environment, *code), task))
    problems = list(task.error(environment.catalog.task_mistakes(task)).problems)
    try:
        entry = _cached_seed(environment, task)
    except Mistakes as mistakes:
        raise InputError(*problems, *task.seed_error(mistakes.found).problems) from None

    state = State(environment, entry.seed, task.clock, task.limits)
    findings = {sql: state.query(sql) for _, sql in task.queries}
    problems += task.error(seed_mistakes(task, state.seed_hash, findings)).problems
    failures = {statement: statement_failure(state, statement) for _, statement in task.counterfactuals}
    problems += task.error(counterfactual_mistakes(task, failures)).problems
    if problems:
        raise InputError(*problems)
    return state, entry


@lru_cache(16)
def _cached_environment(keyed: _KeyedTask) -> Environment:
    task = keyed.task
    assert task.own_environment is not None
    return load_environment(task.own_environment, shown_as=str(task.folder / str(task.environment)))


def _cached_seed(environment: Environment, task: Task) -> _CachedSeed:
    """Return the task's compiled seed. Raise `Mistakes`."""
    key = (environment, task.seed_name)
    entry = _seeds.get(key)
    if entry is None:
        data = task.seed_data
        source = data.path if isinstance(data, StoredSeed) else data.tables
        entry = _CachedSeed(build_seed(environment, source, **task.seed_recipe))
        _seeds.add(key, entry, len(entry.seed.database))
    return entry
