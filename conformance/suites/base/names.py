"""The records of a hook that is a mapping, by the names that case ids use."""

import hashlib
import re
from collections.abc import Mapping
from typing import TypeVar

from tensorproof.conformance.core.replies import SetupError
from tensorproof.reference.text import brief, plain_text

R = TypeVar("R")

_MAX_RECORDS = 256
_MAX_NAME = 60


def records_of(hook: str, listed: object, kind: type[R], example: str) -> dict[str, R]:
    """Raises `SetupError` unless names are mapped to records of this kind, of which `example` shows one."""
    if not isinstance(listed, Mapping):
        raise SetupError(f"{hook} must map names to {kind.__name__} records, but it is {_what(listed)}")
    if len(listed) > _MAX_RECORDS:
        raise SetupError(f"{hook} has {len(listed):,} entries; the limit is {_MAX_RECORDS}")
    records: dict[str, R] = {}
    for name, record in listed.items():
        if not isinstance(name, str) or not name:
            raise SetupError(f"{hook} has the key {brief(name)}, which is no name")
        if not isinstance(record, kind):
            raise SetupError(f"{hook}[{brief(name)}] is {_what(record)}, not a tensorproof.{example}")
        records[fit_for_ids(plain_text(name), records, kind.__name__.lower())] = record
    return records


def _what(value: object) -> str:
    return f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"


def fit_for_ids(name: str, taken: Mapping[str, object], stand_in: str) -> str:
    """Fit for a file name, also where case is ignored, and for a line of a known-failure file."""
    safe = re.sub(r"[^A-Za-z0-9._+-]+", "-", name)[:_MAX_NAME].strip(".-")
    if safe == name and name.lower() not in map(str.lower, taken):
        return safe
    return f"{safe or stand_in}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:6]}"
