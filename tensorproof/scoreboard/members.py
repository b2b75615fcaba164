"""Reading JSON that a person may have edited: a member of the wrong type is noted, and left out."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from tensorproof.conformance.core.bounded import read_at_most
from tensorproof.conformance.session.outputs import MAX_REPORT_BYTES
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.reference.text import brief, printable

T = TypeVar("T")

MAX_LINE = 1000
MAX_TEXT = 20_000
_LARGEST = 1e300
_KINDS = {str: "text", bool: "true or false", list: "a list", dict: "an object"}


class ReportError(Exception):
    """A file is no report at all. The message is for the user."""


def load_json(path: Path) -> Any:
    try:
        data = read_at_most(path, MAX_REPORT_BYTES)
    except OSError as error:
        raise ReportError(f"cannot read {path}: {error.strerror}") from None
    try:
        return _public(json.loads(data))
    except RecursionError:
        raise ReportError(f"{path} nests too deeply to be a report") from None
    except ValueError as error:
        raise ReportError(f"{path} is not JSON: {error if data.strip() else 'it is empty'}") from None


def _public(raw: Any) -> Any:
    """A report of release 0.1.0 may hold secrets and paths, which no page or copy should."""
    report = raw.get("tensorproof", raw) if isinstance(raw, dict) else None
    implementation = report.get("implementation") if isinstance(report, dict) else None
    name = implementation.get("name") if isinstance(implementation, dict) else None
    return Redactor(name).public_report(raw) if isinstance(name, str) else raw


def as_text(text: str, limit: int = MAX_TEXT) -> str:
    return printable(text[:limit]) + "..." * (len(text) > limit)


def as_line(text: str) -> str:
    return as_text(text.replace("\n", "\\n"), MAX_LINE)


class Members:
    """One JSON object. What is absent or null is empty; anything else that is unfit goes to `damage`."""

    def __init__(self, raw: dict[str, Any], place: str, damage: list[str]) -> None:
        self.raw = raw
        self.place = place
        self.damage = damage

    def line(self, name: str) -> str:
        return as_line(self._get(name, ""))

    def text(self, name: str) -> str:
        return as_text(self._get(name, ""))

    def flag(self, name: str, default: bool = False) -> bool:
        return self._get(name, default)

    def object(self, name: str) -> "Members":
        return Members(self._get(name, {}), self._place_of(name), self.damage)

    def lines(self, name: str) -> list[str]:
        return [as_line(item) for _, item in self._items(name, str)]

    def objects(self, name: str) -> Iterator["Members"]:
        return (Members(item, place, self.damage) for place, item in self._items(name, dict))

    def numbers(self) -> dict[str, float]:
        """The members that are finite numbers."""
        return {
            as_line(name): float(value)
            for name, value in self.raw.items()
            if type(value) in (int, float) and abs(value) < _LARGEST
        }

    def scalars(self) -> dict[str, str]:
        """The members that are text or numbers, as text."""
        return {
            as_line(name): as_line(str(value))
            for name, value in self.raw.items()
            if type(value) in (str, int, float) and value != ""
        }

    def complain(self, problem: str) -> None:
        self.damage.append(as_line(f"{self.place} {problem}"))

    def _get(self, name: str, default: T) -> T:
        value = self.raw.get(name)
        if value is None or not self._fits(self._place_of(name), value, type(default)):
            return default
        return value  # type: ignore[no-any-return]

    def _items(self, name: str, kind: type) -> Iterator[tuple[str, Any]]:
        items: list[Any] = self._get(name, [])
        placed = ((f"{self._place_of(name)}[{index}]", item) for index, item in enumerate(items))
        return ((place, item) for place, item in placed if self._fits(place, item, kind))

    def _fits(self, place: str, value: Any, kind: type) -> bool:
        if not isinstance(value, kind):
            self.damage.append(as_line(f"{place} is {brief(value)}, not {_KINDS[kind]}"))
        return isinstance(value, kind)

    def _place_of(self, name: str) -> str:
        return f"{self.place}.{name}".lstrip(".")
