"""Recognise the source of a family, without running it."""

import ast
import re
import warnings

_DECORATOR = re.compile(rb"^[ \t]*@(mcpyard\.)?family\(", re.MULTILINE)


def defines_family(content: bytes) -> bool:
    """Return whether a text is Python that uses our `@family`. A page that only quotes such code is not."""
    if b"mcpyard" not in content or not _DECORATOR.search(content):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(content))
    except (SyntaxError, ValueError, RecursionError):
        return False

    decorators = []
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            decorators += node.decorator_list
    return any(ast.unparse(each).startswith(("family(", "mcpyard.family(")) for each in decorators)
