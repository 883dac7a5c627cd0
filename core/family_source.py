"""Read the source of a family, without running it."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

_DECORATOR = re.compile(rb"^[ \t]*@(mcpyard\.)?family\(", re.MULTILINE)


def defines_family(content: bytes) -> bool:
    """Return whether a text is Python that uses our `@family`. A page that only quotes such code is not."""
    if b"mcpyard" not in content or not _DECORATOR.search(content):
        return False

    decorators = []
    for node in syntax_nodes(content):
        if isinstance(node, ast.FunctionDef):
            decorators += node.decorator_list
    return any(ast.unparse(each).startswith(("family(", "mcpyard.family(")) for each in decorators)


def package_imports(file: Path) -> list[Path]:
    """Return the modules of its own package that a file imports, by their full names or by relative ones."""
    found = []
    for node in syntax_nodes(file.read_bytes()):
        if isinstance(node, ast.Import):
            found += [_module_file(file, alias.name, 0) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = node.module or ""
            for alias in node.names:
                submodule = _module_file(file, f"{module}.{alias.name}", node.level)
                found.append(submodule or _module_file(file, module, node.level))
    return [path for path in found if path is not None]


def _module_file(importer: Path, name: str, level: int) -> Path | None:
    """Return a module's source, if it is in the importer's package. `level` counts the leading dots."""
    parts = [part for part in name.split(".") if part]
    if level:
        starts = list(importer.parents[level - 1 : level])
    elif parts[0] == "mcpyard":
        return None
    else:
        starts = [folder.parent for folder in importer.parents if folder.name == parts[0]]

    for start in starts:
        path = start.joinpath(*parts)
        for source in (path / "__init__.py", Path(f"{path}.py")):
            if source.is_file():
                return source
    return None


def syntax_nodes(content: bytes) -> Iterator[ast.AST]:
    """Return a module's syntax nodes, or none. A syntax error is left for its import to report."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.walk(ast.parse(content))
    except (SyntaxError, ValueError, RecursionError):
        return iter(())
