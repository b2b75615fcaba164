"""One thing that is wrong, or doubtful, in a user's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Problem:
    """`accident` names a usual mishap that explains it. `missing_bytes` is set only when it is exact."""

    path: Path
    rule: str
    offset: int
    message: str
    accident: str | None = None
    missing_bytes: int | None = None

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "path": str(self.path)}
