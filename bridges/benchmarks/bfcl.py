"""`bfcl:multi_turn_base`: the Berkeley Function Calling Leaderboard, by Patil and others (Apache-2.0)."""

import ast
import copy
import inspect
import json
import keyword
from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module, resources
from typing import Any

from mcpyard.benchmark import Action, Attempt, Benchmark, BenchmarkTask, BenchmarkTurn, Grade
from mcpyard.errors import ToolError, YardError
from mcpyard.objects import ObjectEnvironment, ObjectTool

CATEGORY = "multi_turn_base"
_CHECKER = "bfcl_eval.eval_checker.multi_turn_eval"
_MODEL = "mcpyard"
"""Their checker keeps its objects in module variables, whose names start with the model's."""


class Bfcl(Benchmark):
    """The user's turns are fixed text, and their checker compares states and results after each."""

    packages = ("bfcl_eval",)

    def __init__(self, part: str) -> None:
        super().__init__(part)
        if part != CATEGORY:
            raise YardError(f"there is no adapter for the category {part!r}. Use {CATEGORY}.")
        file = f"{import_module('bfcl_eval.constants.category_mapping').VERSION_PREFIX}_{part}.json"
        self._entries = {entry["id"]: entry for entry in _read(file)}
        self._answers = {entry["id"]: entry["ground_truth"] for entry in _read(f"possible_answer/{file}")}

    def tasks(self) -> Iterator[BenchmarkTask]:
        for name, entry in self._entries.items():
            turns = []
            for messages, calls in zip(entry["question"], self._answers[name], strict=True):
                say = "\n\n".join(message["content"] for message in messages)
                turns.append(BenchmarkTurn(say, [_parse(call, entry["involved_classes"]) for call in calls]))
            yield BenchmarkTask(name, turns)

    def start(self, task: BenchmarkTask) -> ObjectEnvironment:
        entry = self._entries[task.id]
        tools = []
        for class_name in entry["involved_classes"]:
            tools += _tools(class_name)
        return ObjectEnvironment(partial(_instances, entry), tools, rolls_back=False, ignore=["parent"])

    def grade(self, task: BenchmarkTask, attempt: Attempt) -> Grade:
        expected = self._answers[task.id]
        if len(attempt.turns) != len(expected):
            return Grade(0, f"The agent got through {len(attempt.turns)} of {len(expected)} turns.")

        turns = []
        for turn in attempt.turns:
            actions = [event for event in turn if isinstance(event, Action)]
            turns.append([[_as_code(action)] for action in actions])

        check = import_module(f"{_CHECKER}.multi_turn_checker").multi_turn_checker
        for class_name in self._entries[task.id]["involved_classes"]:
            _renew_defaults(class_name)
        variables = vars(import_module(f"{_CHECKER}.multi_turn_utils"))
        try:
            verdict = check(turns, expected, self._entries[task.id], CATEGORY, _MODEL)
        finally:
            for name in [name for name in variables if name.startswith(_MODEL)]:
                del variables[name]
        return Grade(float(verdict["valid"]), verdict.get("error_message", ""))


def _read(name: str) -> list[dict[str, Any]]:
    text = resources.files("bfcl_eval").joinpath(f"data/{name}").read_text("utf-8")
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def _config() -> Any:
    return import_module("bfcl_eval.constants.executable_backend_config")


def _api_class(name: str) -> Any:
    return getattr(import_module(_config().CLASS_FILE_PATH_MAPPING[name]), name)


@cache
def _mutable_defaults(class_name: str) -> dict[Any, Any]:
    """Return a copy of the defaults of each method that has a list or a dict among them, as first seen."""
    found = {}
    for _, method in inspect.getmembers(_api_class(class_name), inspect.isfunction):
        if any(isinstance(value, list | dict) for value in method.__defaults__ or ()):
            found[method] = copy.deepcopy(method.__defaults__)
    return found


def _renew_defaults(class_name: str) -> None:
    """Give the methods new defaults. `post_tweet` stores its own, and all episodes would share that list."""
    for method, defaults in _mutable_defaults(class_name).items():
        method.__defaults__ = copy.deepcopy(defaults)


def _instances(entry: dict[str, Any]) -> dict[str, Any]:
    """Return a task's API objects by class name, set up as their checker sets up its own."""
    instances = {}
    for name in entry["involved_classes"]:
        instances[name] = _api_class(name)()
        if name not in _config().STATELESS_CLASSES:
            scenario = copy.deepcopy(entry["initial_config"].get(name, {}))
            instances[name]._load_scenario(scenario, long_context=False)
    return instances


@cache
def _tools(class_name: str) -> list[ObjectTool]:
    tools = []
    for function in _read(f"multi_turn_func_doc/{_config().MULTI_TURN_FUNC_DOC_FILE_MAPPING[class_name]}"):
        run = partial(_run, class_name, function["name"])
        tools.append(
            ObjectTool(function["name"], function["description"], _schema(function["parameters"]), run)
        )
    return tools


def _schema(theirs: dict[str, Any]) -> dict[str, Any]:
    """Return JSON Schema for their dialect of it, which has types such as `dict` and `float`."""
    schema = dict(theirs)
    types = import_module("bfcl_eval.constants.type_mappings").GORILLA_TO_OPENAPI
    schema["type"] = types.get(theirs.get("type"), "string")
    if "properties" in theirs:
        schema["properties"] = {name: _schema(each) for name, each in theirs["properties"].items()}
    if "items" in theirs:
        schema["items"] = _schema(theirs["items"])
    return schema


def _run(class_name: str, method: str, instances: dict[str, Any], arguments: dict[str, Any]) -> str:
    """Call a method, and return the text that their harness would show."""
    _renew_defaults(class_name)
    try:
        result = getattr(instances[class_name], method)(**arguments)
    except Exception as error:
        raise ToolError(f"Error during execution: {error}") from None
    if not isinstance(result, dict):
        return str(result)
    try:
        return json.dumps(result)
    except (TypeError, ValueError):
        return str(result)


def _parse(code: str, class_names: list[str]) -> Action:
    """Return a reference call, which they store as Python. MCP needs a name for each argument."""
    call = ast.parse(code, mode="eval").body
    assert isinstance(call, ast.Call)
    tool = ast.unparse(call.func)
    classes = [each for each in map(_api_class, class_names) if hasattr(each, tool)]
    _, *names = inspect.signature(getattr(classes[-1], tool)).parameters

    arguments = dict(zip(names, map(ast.literal_eval, call.args), strict=False))
    for named in call.keywords:
        arguments[str(named.arg)] = ast.literal_eval(named.value)
    return Action(tool, arguments)


def _as_code(action: Action) -> str:
    """Return a call as their checker takes it. That uses `eval`, so a name must be nothing but a name."""
    for name in action.arguments:
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            return f"{action.tool}(not_an_argument=None)"  # It fails, as the call did.
    arguments = ",".join(f"{name}={value!r}" for name, value in action.arguments.items())
    return f"{action.tool}({arguments})"
