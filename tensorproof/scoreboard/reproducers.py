"""Scripts that show a failure with the library alone. They are quoted, never run.

They lie beside a report as `reproducers/IMPL/*.py`, with a line `Cases: GLOB GLOB...` in the docstring.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tensorproof.scoreboard.records import Report, as_line, as_text

MAX_BYTES = 2**16
_CASES = re.compile(r"^\s*Cases:(.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Reproducer:
    name: str
    docstring: str
    source: str
    patterns: tuple[str, ...]

    @property
    def title(self) -> str:
        """The first line of its docstring, unless that names the cases."""
        return as_line(_CASES.sub("", self.docstring.partition("\n")[0]))

    def note(self, label: str) -> str:
        """Return the paragraph of its docstring that starts with this label, or nothing."""
        found = re.search(rf"^{label}: (.+?)(?:\n\n|\Z)", self.docstring, re.MULTILINE | re.DOTALL)
        return as_line(" ".join(found[1].split())) if found else ""

    def covers(self, case_id: str) -> bool:
        return any(fnmatchcase(case_id, pattern) for pattern in self.patterns)


def reproducers_beside(report: Report) -> tuple[list[Reproducer], list[str]]:
    """Those of the report's implementation, and a line on each script that cannot be used."""
    found, problems = [], []
    for path in _scripts(report):
        name = as_line(path.relative_to(report.path.parent).as_posix())
        try:
            found.append(_read(path, name))
        except (OSError, SyntaxError, ValueError, RecursionError, MemoryError) as error:
            problems.append(as_line(f"{name} is left out: {error}"))
    return found, problems


def _scripts(report: Report) -> Iterator[Path]:
    # The name comes from the report, so it only picks from a listing and never becomes a path.
    with suppress(OSError):
        for folder in sorted((report.path.parent / "reproducers").iterdir()):
            if folder.name in (report.name, report.path.stem):
                yield from sorted(folder.glob("*.py"))


def _read(path: Path, name: str) -> Reproducer:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is no file of up to {MAX_BYTES >> 10} KiB")
    source = path.read_text(encoding="utf-8-sig")
    with warnings.catch_warnings(action="ignore"):
        docstring = ast.get_docstring(ast.parse(source, path.name)) or ""
    if not (patterns := tuple(" ".join(_CASES.findall(docstring)).replace(",", " ").split())):
        raise ValueError("its docstring has no line 'Cases: GLOB...'")
    return Reproducer(name, docstring, as_text(source.expandtabs(4).rstrip(), 4 * MAX_BYTES), patterns)
