"""A task made ready in this process: its environment loaded, its names checked and its seed compiled."""

from dataclasses import dataclass, field
from functools import lru_cache

from mcpyard.check_mistakes import seed_mistakes
from mcpyard.env_server.environment import Environment, load_environment
from mcpyard.env_server.seeding import CompiledSeed, build_seed
from mcpyard.env_server.state import State
from mcpyard.errors import InputError, Mistakes, Problem
from mcpyard.seeds import StoredSeed
from mcpyard.task import Task


@dataclass(frozen=True)
class _Keyed:
    """A task that caches tell apart by one key alone."""

    key: object
    task: Task = field(compare=False)


def template_state(task: Task) -> State:
    """An episode to fork from. Raise `InputError` with all that is wrong in the task."""
    return _untouched(_Keyed(task.checksum, task))


@lru_cache(64)
def _untouched(keyed: _Keyed) -> State:
    task = keyed.task
    if task.own_environment is None:
        fix = "Use `mcpyard run` or `mcpyard serve`."
        raise InputError(Problem("its environment needs a sandbox.", fix, task.location))
    code = (task.own_environment, *(path.read_bytes() for path in task.code_files))
    environment = _environment(_Keyed(code, task))
    problems = list(task.error(environment.catalog.task_mistakes(task)).problems)
    try:
        seed = _seed(environment, _Keyed(task.seed_name, task))
    except Mistakes as mistakes:
        raise InputError(*problems, *task.seed_error(mistakes.found).problems) from None
    episode = State(environment, seed, task.clock, task.limits.result_bytes)
    queries = {sql: episode.query(sql) for _, sql in task.queries}
    if problems := [*problems, *task.error(seed_mistakes(task, seed.hash, queries)).problems]:
        raise InputError(*problems)
    return episode


@lru_cache(16)
def _environment(keyed: _Keyed) -> Environment:
    task = keyed.task
    return load_environment(task.own_environment or "", str(task.folder / str(task.environment)))


@lru_cache(16)
def _seed(environment: Environment, keyed: _Keyed) -> CompiledSeed:
    seed = keyed.task.seed_data
    source = seed.path if isinstance(seed, StoredSeed) else seed.tables
    return build_seed(environment, source, **keyed.task.seed_recipe)
