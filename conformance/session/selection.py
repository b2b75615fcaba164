"""Choosing cases by their markers and ids."""

import ast
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache

from tensorproof.conformance.core.replies import SetupError
from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.spelling import as_in_ids
from tensorproof.generators.suites import MARKERS
from tensorproof.reference.text import brief, suggestion

_OPERATORS = ("and", "or", "not")


class MarkerExpression:
    """Markers with `and`, `or`, `not` and brackets, as -m takes them. The empty one holds for all cases."""

    def __init__(self, text: str) -> None:
        self._text = text
        try:
            self._tree = ast.parse(" ".join(text.split()), mode="eval").body if text.strip() else None
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise self._malformed() from None

    def validate(self) -> None:
        """A misspelt marker behind `or` or `not` would silently change what is checked."""
        self.holds_for(())
        for name in re.findall(r"\w+", self._text):
            if name not in MARKERS and name not in _OPERATORS:
                hint = suggestion(name, MARKERS) or f" They are: {', '.join(MARKERS)}."
                raise SetupError(f"there is no marker {brief(name)}.{hint}")

    def holds_for(self, markers: Collection[str]) -> bool:
        return self._tree is None or self._holds(self._tree, markers)

    def _holds(self, node: ast.expr, markers: Collection[str]) -> bool:
        match node:
            case ast.Name(name):
                return name in markers
            case ast.UnaryOp(ast.Not(), operand):
                return not self._holds(operand, markers)
            case ast.BoolOp(operator, operands):
                results = [self._holds(operand, markers) for operand in operands]
                return all(results) if isinstance(operator, ast.And) else any(results)
        raise self._malformed()

    def _malformed(self) -> SetupError:
        return SetupError(f"{brief(self._text)} is no expression of markers, such as 'decode and not large'")


def unnamed_markers(expression: str) -> list[str]:
    """The markers whose cases run only when the expression names them, and that it does not."""
    named = re.findall(r"\w+", expression)
    return [name for name, marker in MARKERS.items() if marker.is_on_request and name not in named]


def marker_filter(expression: str) -> Callable[[frozenset[str]], bool]:
    """Whether -m may let these markers through. An expression that only pytest understands may let any."""
    try:
        (parsed := MarkerExpression(expression)).validate()
    except SetupError:
        return lambda _markers: True
    return cache(parsed.holds_for)


def is_glob(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def matching(glob: str, cases: Iterable[Case]) -> list[Case]:
    """In the catalogue's spelling too. The name of a user's codec keeps its own."""
    return [case for case in cases if fnmatchcase(case.id, glob) or fnmatchcase(case.id, as_in_ids(glob))]


def near(glob: str) -> list[Case]:
    """The catalogue's cases that the glob may match, as they are or with a codec's name behind them."""
    rule_start = re.split(r"[*?[/]", glob)[0]
    return CATALOGUE.beginning_with(as_in_ids(rule_start))


def catalogue_cases(markers: str, asked: Sequence[str]) -> list[Case]:
    """What a run may select, before its subject is known. A rule stands for its case for each codec."""
    cases = [case for text in asked for case in _meant_in_catalogue(text)] or list(CATALOGUE.values())
    expression, unnamed = MarkerExpression(markers), unnamed_markers(markers)
    return [
        case
        for case in {case.id: case for case in cases}.values()
        if expression.holds_for(case.markers) and (case.marker not in unnamed or case.id in asked)
    ]


def _meant_in_catalogue(text: str) -> list[Case]:
    nearby = near(text)
    rules = (case for case in nearby if case.is_for_each_name)
    if cases := matching(text, nearby) or matching(text.partition("/")[0], rules):
        return cases
    raise no_such_case(text, CATALOGUE)


def no_such_case(text: str, ids: Collection[str]) -> SetupError:
    return SetupError(f"no case is called {text!r}.{suggestion(text, ids)} See `tensorproof list`.")


def is_asked(case: Case, asked: Sequence[str]) -> bool:
    """Whether a codec's case is meant, by its own id or by its rule. Asking for none means all."""
    return not asked or case.rule in asked or any(matching(text, [case]) for text in asked)
