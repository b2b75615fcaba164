"""The line of an adapter at which a hook is defined. The source is read, and never run."""

import ast
import re
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tensorproof.conformance.core.bounded import read_at_most
from tensorproof.conformance.subjects.origins import Origin
from tensorproof.conformance.suites.base.names import fit_for_ids

# A larger file is generated, and would take seconds to parse.
_MAX_SOURCE_BYTES = 2**22
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Assignment = ast.Assign | ast.AnnAssign
# What can give a name its meaning.
_Naming = ast.stmt | ast.alias | ast.expr | ast.keyword


@dataclass(frozen=True)
class Line:
    # Relative to the workspace, with forward slashes.
    file: str
    number: int


def line_of(origins: Sequence[Origin], entry: str, workspace: Path) -> Line | None:
    """The first origin in the workspace that names the hook, or else the first that comes near it.

    `entry` is a name in a hook that is a mapping, as case ids have it, or empty.
    """
    near = None
    for origin in origins:
        path = Path(origin.file).resolve()
        # A virtual environment is often made inside the workspace, and is no part of the repository.
        if not path.is_relative_to(workspace) or "site-packages" in path.relative_to(workspace).parts:
            continue
        numbers = _numbers_in(path, origin, entry)
        line = Line(path.relative_to(workspace).as_posix(), numbers[-1]) if numbers else None
        if len(numbers) >= len(origin.names):
            return line
        near = near or line
    return near


def _numbers_in(path: Path, origin: Origin, entry: str) -> list[int]:
    """A line for each name on the way to the hook or its entry, as far as they can be followed."""
    try:
        source = read_at_most(path, _MAX_SOURCE_BYTES)
        if path.suffix.lower() == ".toml":
            return _in_toml(source.decode("utf-8-sig"), *origin.names)
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError):
        # It may be compiled, or have changed since it was loaded.
        return []
    return list(_in_python(module, [*origin.names, entry] if entry else origin.names, origin.function_line))


def _in_toml(text: str, hook: str) -> list[int]:
    """tomllib keeps no positions, so each mention of the hook takes its line's number into the parser."""
    lines = enumerate(text.split("\n"), start=1)
    numbered = "\n".join(re.sub(rf"\b{hook}\b", f"{hook}-{number}", line) for number, line in lines)
    keys = tomllib.loads(numbered).get("hooks", ())
    return [int(key.removeprefix(f"{hook}-")) for key in keys if key.startswith(f"{hook}-")]


def _in_python(module: ast.Module, names: Sequence[str], function_line: int | None) -> Iterator[int]:
    statements = list(_statements(module))
    # The statements that build the object which the last name stands for.
    building: list[ast.stmt] = []
    for name in names:
        bindings = [node for statement in statements for node in _bindings(statement, name)]
        members = [node for statement in building for node in _members(statement, name)]
        stars = [node for statement in statements for node in _bindings(statement, "*")]
        if not (found := bindings or members or stars):
            return
        chosen = _in_force(found, function_line)
        yield chosen.lineno
        if isinstance(chosen, _Definition):
            statements = list(_statements(chosen))
            # That mapping has the names of hooks as its keys.
            building = [statement for statement in chosen.body if not _builds(statement, "DECLARES")]
        elif bindings:
            statements, building = [], [other for other in statements if _builds(other, name)]
        else:
            statements = []


def _statements(scope: ast.AST) -> Iterator[ast.stmt]:
    """Those of a module, class or function, also within `if`, `try` and the like, in the file's order."""
    for child in ast.iter_child_nodes(scope):
        if isinstance(child, ast.expr):
            continue
        if isinstance(child, ast.stmt):
            yield child
        if not isinstance(child, _Definition):
            yield from _statements(child)


def _bindings(statement: ast.stmt, name: str) -> list[_Naming]:
    if isinstance(statement, _Definition):
        return [statement] if statement.name == name else []
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return [alias for alias in statement.names if (alias.asname or alias.name) == name]
    if not isinstance(statement, _Assignment) or statement.value is None:
        return []
    # `hook = None` is the branch in which there is no such hook.
    if isinstance(statement.value, ast.Constant):
        return []
    stored = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return [statement] if any(node.id == name and isinstance(node.ctx, ast.Store) for node in stored) else []


def _builds(statement: ast.stmt, name: str) -> bool:
    """Whether it is like `NAME = ...`, `NAME[key] = ...`, `NAME |= ...` or `NAME.update(...)`."""
    if isinstance(statement, ast.Assign):
        changed = statement.targets
    elif isinstance(statement, ast.AnnAssign | ast.AugAssign):
        changed = [statement.target]
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        changed = [statement.value.func]
    else:
        return False
    return any(isinstance(node, ast.Name) and node.id == name for part in changed for node in ast.walk(part))


def _members(statement: ast.stmt, name: str) -> list[_Naming]:
    """The outermost place that gives a member of this name: a key, a keyword or an assigned attribute."""
    found = [node for parent in ast.walk(statement) for node, key in _keys(parent) if _is_named(key, name)]
    return found[:1]


def _keys(node: ast.AST) -> list[tuple[_Naming, object]]:
    if isinstance(node, ast.Dict):
        return [(key, key.value) for key in node.keys if isinstance(key, ast.Constant)]
    if isinstance(node, ast.Call):
        return [(keyword, keyword.arg) for keyword in node.keywords]
    if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        return [(node, node.attr)]
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return [(node, node.slice.value)] if isinstance(node.slice, ast.Constant) else []
    return []


def _is_named(key: object, name: str) -> bool:
    return isinstance(key, str) and name in (key, fit_for_ids(key, {}, ""))


def _in_force(nodes: Sequence[_Naming], function_line: int | None) -> _Naming:
    """Of several definitions, the one that holds the hook's function, or else the last that can be it."""
    for node in nodes:
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
        if function_line and first <= function_line <= (node.end_lineno or first):
            return node
    # A plain `def` would have held it.
    others = [node for node in nodes if not isinstance(node, ast.FunctionDef) or node.decorator_list]
    return (others or nodes)[-1]
