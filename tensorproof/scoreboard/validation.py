"""Checking a report against its schema, and saying in one line what is wrong with it."""

import json
import sys
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any

from tensorproof.reference.text import brief
from tensorproof.scoreboard.records import as_line

_TYPES = {
    "array": "a list",
    "boolean": "true or false",
    "integer": "a whole number",
    "null": "null",
    "number": "a finite number",
    "object": "an object",
    "string": "text",
}
_BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "above",
    "exclusiveMaximum": "below",
}
# Only what is read of a benchmark. The references are to the definitions of the report's schema.
_BENCHMARK = {
    "type": "object",
    "required": ["name", "stats"],
    "properties": {
        "name": {"type": "string", "minLength": 1},
        "fullname": {"type": "string"},
        "extra_info": {"type": "object"},
        "stats": {
            "type": "object",
            "required": ["median"],
            "properties": {
                "median": {"$ref": "#/$defs/seconds"},
                **{name: {"$ref": "#/$defs/amount"} for name in ("min", "q1", "q3", "rounds")},
            },
        },
    },
}
# Another project may put anything in `extra_info`. We put a case's figures there.
_OWN_BENCHMARK = {
    "properties": {
        "extra_info": {"$ref": "#/$defs/timing", "properties": {"execution": {"$ref": "#/$defs/execution"}}}
    }
}


def report_problem(document: Any) -> str | None:
    """Return the first way in which a file from `--report` breaks the schema, or None."""
    return _first_problem(document, _report_schema())


def benchmarks_problem(document: Any, embedded: str) -> str | None:
    """Return the same for pytest-benchmark's JSON, whose member `embedded`, if it is there, is a report."""
    report = _report_schema()
    schema = {
        "$defs": report["$defs"],
        "properties": {
            "benchmarks": {"type": "array", "items": _BENCHMARK},
            "datetime": {"type": "string"},
            "machine_info": {"type": "object"},
            embedded: report,
        },
        "dependentSchemas": {embedded: {"properties": {"benchmarks": {"items": _OWN_BENCHMARK}}}},
    }
    return _first_problem(document, schema)


def is_finite_number(value: object) -> bool:
    """Python's JSON also has NaN, the infinities, and integers too large for a float."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    return abs(value) <= sys.float_info.max


@cache
def _report_schema() -> dict[str, Any]:
    file = resources.files("tensorproof.conformance").joinpath("report.schema.json")
    schema: dict[str, Any] = json.loads(file.read_bytes())
    # Where jsonschema meets this member, it goes back to its own validator, to which NaN is a number.
    del schema["$schema"]
    return schema


@cache
def _validator_class() -> Any:
    # Imported late, so that a run of the suite does not pay for it.
    from jsonschema import Draft202012Validator, validators

    types = Draft202012Validator.TYPE_CHECKER.redefine_many(
        {
            "number": lambda _, value: is_finite_number(value),
            "integer": lambda _, value: is_finite_number(value) and value == int(value),
        }
    )
    extend: Any = validators.extend
    return extend(Draft202012Validator, type_checker=types)


def _first_problem(document: Any, schema: dict[str, Any]) -> str | None:
    error = next(_validator_class()(schema).iter_errors(document), None)
    if error is None:
        return None
    return f"{_member(error.absolute_path)} {_cause(error)}"


def _member(path: Iterable[str | int]) -> str:
    """Spell a path as in `cases[3].outcome`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return as_line("".join(steps).removeprefix(".")) or "it"


def _cause(error: Any) -> str:
    """Say what is wrong with a member. jsonschema's own message quotes all of it, however large."""
    keyword, wanted, found = error.validator, error.validator_value, error.instance
    if keyword == "required":
        return f"lacks the member {next(name for name in wanted if name not in found)!r}"
    if keyword == "type":
        types = [wanted] if isinstance(wanted, str) else wanted
        return f"is {_shown(found)}, not {' or '.join(_TYPES[name] for name in types)}"
    if keyword == "enum":
        return f"has {_shown(found)}, which is none of {', '.join(filter(None, wanted))}"
    if keyword in _BOUNDS:
        return f"is {_shown(found)}, but must be {_BOUNDS[keyword]} {wanted:g}"
    return f"cannot be {_shown(found)}"


def _shown(value: object) -> str:
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "an object"
    if value is None or isinstance(value, bool | float):
        return json.dumps(value)
    return brief(value)
