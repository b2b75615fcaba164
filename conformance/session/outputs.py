"""Whether a command may write a file at a path: nothing of the user's is lost to a slip of the shell."""

import json
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tensorproof.conformance.core.bounded import read_at_most

# The metadata by which `dequantize` knows its own output.
DEQUANTIZED = {"made_by": "tensorproof dequantize"}
MAX_REPORT_BYTES = 2**28
_HEAD_BYTES = 4096


class OutputError(Exception):
    """The message is for the user."""


@dataclass(frozen=True)
class Output:
    # How the user named it, such as "--report".
    option: str
    path: Path
    # Tells an earlier output of the same kind. It may raise `OSError` or `ValueError` for any other file.
    is_own: Callable[[Path], bool]

    def __str__(self) -> str:
        return f"{self.option} {self.path}"


def check_outputs(outputs: Sequence[Output], inputs: Iterable[Path], force: bool) -> None:
    """Raises `OutputError`. Call it before the work, so that none is wasted."""
    inputs = list(inputs)
    taken: dict[str, Output] = {}
    for output in outputs:
        _check_writable(output.path)
        if output.path.exists() and not output.path.is_file():
            # A device or pipe, such as /dev/stdout, holds nothing to lose.
            continue
        if (target := os.path.realpath(output.path)) in taken:
            raise OutputError(f"{output} would overwrite what {taken[target]} writes")
        taken[target] = output
        if same := next((path for path in inputs if _is_same(output.path, path)), None):
            raise OutputError(f"{output} would overwrite the input {same}")
        _check_contents(output, force)


def _check_writable(path: Path) -> None:
    try:
        with suppress(FileNotFoundError):
            path.stat()
    except OSError as error:
        raise OutputError(f"cannot write a file at {path}: {error.strerror}") from None
    if path.is_dir():
        raise OutputError(f"cannot write a file at {path}: it is a folder")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
        raise OutputError(f"cannot write a file at {path}")


def is_report(path: Path) -> bool:
    return _members(path) >= {"schema", "implementation", "cases"}


def is_compact_report(path: Path) -> bool:
    return _members(path) >= {"schema", "implementation", "cases", "folded"}


def is_benchmark_json(path: Path) -> bool:
    return _members(path) >= {"machine_info", "benchmarks"}


def is_junit(path: Path) -> bool:
    return (head := _head(path)).startswith(b"<?xml") and b"<testsuite" in head


def is_page(path: Path) -> bool:
    return b"<title>tensorproof scoreboard</title>" in _head(path)


def is_dequantized(path: Path) -> bool:
    # Every run imports this module, and none of them needs a reader.
    from tensorproof.reference.safetensors.reader import read_safetensors
    from tensorproof.reference.storage.mapped import map_file

    return DEQUANTIZED.items() <= (read_safetensors(map_file(path)).metadata or {}).items()


def _check_contents(output: Output, force: bool) -> None:
    path = output.path
    # The caches of Hugging Face and Ollama keep each file there once, named by its hash.
    if path.is_symlink() and Path(os.path.realpath(path)).parent.name == "blobs":
        raise OutputError(f"{output} is a link into a model cache, whose files are shared; name another file")
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(OSError, ValueError, RecursionError):
        if output.is_own(path):
            return
    if path.is_symlink():
        raise OutputError(
            f"{output} is a link to a file that is no earlier output; remove it or name another"
        )
    if not force:
        raise OutputError(f"{output} would overwrite a file that is no earlier output; --force allows that")


def _is_same(output: Path, given: Path) -> bool:
    try:
        return output.samefile(given)
    except OSError:
        # An input that this run creates, as a new known-failure file is.
        return not output.exists() and output.name == given.name and output.resolve() == given.resolve()


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _members(path: Path) -> set[str]:
    """The names in a JSON object. A model is not read to find out that it is none."""
    if path.stat().st_size > MAX_REPORT_BYTES:
        return set()
    value = json.loads(read_at_most(path, MAX_REPORT_BYTES))
    return set(value) if isinstance(value, dict) else set()
