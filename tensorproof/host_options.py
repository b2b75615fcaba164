"""Telling from its text whether a project whose conftest fails to import may have its own `--impl`."""

import ast
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

# With these, a conftest can add options that its own text does not show.
_FROM_ELSEWHERE = ("pytest_plugins", "pytest_addoption", "*")


def may_define_impl(config: pytest.Config, arguments: Sequence[str], error: Exception) -> bool:
    if not isinstance(failed := getattr(error, "path", None), Path):
        return True
    try:
        trees = [ast.parse(path.read_bytes()) for path in {failed, *_conftests(config, arguments)}]
    except (OSError, SyntaxError, ValueError):
        return True
    return any(_is_suspect(node) for tree in trees for node in ast.walk(tree))


def _conftests(config: pytest.Config, arguments: Sequence[str]) -> Iterator[Path]:
    """Those that pytest reads for options. It stopped at the first that failed."""
    named = [config.invocation_params.dir / argument.partition("::")[0] for argument in arguments]
    configured = [path for pattern in config.getini("testpaths") for path in config.rootpath.glob(pattern)]
    for anchor in (config.invocation_params.dir, *filter(os.path.exists, named), *configured):
        folders = [anchor, *anchor.parents, *anchor.glob("test*")]
        yield from filter(os.path.isfile, (folder / "conftest.py" for folder in folders))


def _is_suspect(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return node.value == "--impl"
    if isinstance(node, ast.Name):
        return node.id in _FROM_ELSEWHERE
    if isinstance(node, ast.alias):
        return (node.asname or node.name) in _FROM_ELSEWHERE
    if isinstance(node, ast.FunctionDef) and node.name == "pytest_addoption":
        return not all(_is_spelled_out(call) for call in ast.walk(node) if isinstance(call, ast.Call))
    return False


def _is_spelled_out(call: ast.Call) -> bool:
    """A computed name, or a parser that is handed on, could be any option."""
    return all(isinstance(argument, ast.Constant) for argument in call.args) and not any(
        isinstance(keyword.value, ast.Name) and keyword.value.id in ("parser", "group")
        for keyword in call.keywords
    )
