"""Signs that a folder lacks weights which it should have: downloads that stopped, and empty components."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tensorproof.inspection.accidents import CUT_OFF
from tensorproof.inspection.problems import Problem
from tensorproof.inspection.walk import Tree
from tensorproof.reference.storage.mapped import map_file

UNFINISHED, NO_WEIGHTS = "folder.unfinished-download", "folder.component-without-weights"
PIPELINE_INDEX = "model_index.json"
# What huggingface_hub, browsers, llama.cpp, aria2 and others add to a name until the file is whole.
_MARKS = "incomplete|crdownload|part|partial|download|downloading|downloadinprogress|filepart|tmp|!qb|aria2"
_MARKED = re.compile(rf"(?P<name>.+)\.(?P<mark>{_MARKS})", re.DOTALL | re.IGNORECASE)
# huggingface_hub names a download by hashes, and Chrome by a number, so it may be of any file.
_NAMELESS = re.compile(r"[^.]+(\.[0-9a-f]{8,})*\.(incomplete|crdownload)")
# The classes of a pipeline's components that have no weights.
_WEIGHTLESS = re.compile(r"Tokenizer|Scheduler|Processor|Extractor|Guid(ance|er)")


def awaited_name(path: Path) -> str | None:
    """The name that a download will have once it is whole. None if the file is no download."""
    match = _MARKED.fullmatch(path.name)
    return match["name"] if match else None


def is_nameless(path: Path) -> bool:
    return _NAMELESS.fullmatch(path.name) is not None


def is_left_over(download: Path) -> bool:
    """Whether a later try fetched the file."""
    if download.suffix == ".aria2":
        # aria2 fills the file itself, in any order, and removes this record when it is done.
        return False
    if not is_nameless(download):
        return os.path.exists(download.with_suffix(""))
    hashes = download.name.split(".")[:-1]
    return os.path.exists(download.with_name(hashes[0])) or not _fetched_etags(download.parent).isdisjoint(
        hashes
    )


def _fetched_etags(folder: Path) -> set[str]:
    """`hf download --local-dir` records each whole file: its commit, its etag and the time."""
    words = set()
    for record in folder.glob("*.metadata"):
        with suppress(OSError):
            words |= set(bytes(map_file(record)[:256]).decode(errors="replace").split())
    return words


def unfinished(download: Path) -> Problem:
    message = "the name marks an unfinished download. Finish it, or delete this file if it is not wanted"
    return Problem(download, UNFINISHED, 0, message, accident=CUT_OFF)


def hub_downloads(root: Path, tree: Tree) -> Iterator[Path]:
    """The downloads that huggingface_hub keeps where a walk does not look."""
    for hidden in tree.skipped:
        if hidden.name == ".cache":
            yield from sorted((hidden / "huggingface" / "download").rglob("*.incomplete"))
    if snapshot := _snapshot_of(root):
        yield from sorted(snapshot.parent.with_name("blobs").glob("*.incomplete"))


def _snapshot_of(folder: Path) -> Path | None:
    """The revision in the Hub's cache that this folder is, if it is one."""
    real = folder.resolve()
    return real if real.parent.name == "snapshots" else None


def may_be_another_revisions(download: Path, root: Path) -> bool:
    """The blobs serve every revision, and their names do not say which."""
    snapshot = _snapshot_of(root)
    if snapshot is None or download.parent != snapshot.parent.with_name("blobs"):
        return False
    return len(list(snapshot.parent.glob("[!.]*"))) > 1


def weighted_components(index: Path) -> Iterator[Path]:
    """The folders of a diffusers pipeline that should hold weights."""
    try:
        components = json.loads(bytes(map_file(index)))
    except (OSError, ValueError, RecursionError):
        return
    for name, entry in components.items() if isinstance(components, dict) else ():
        # An entry is [library, class], or [null, null] for a component that the pipeline does without.
        has_class = isinstance(entry, list) and len(entry) > 1 and isinstance(entry[1], str)
        if has_class and name.isidentifier() and not _WEIGHTLESS.search(entry[1]):
            yield index.with_name(name)


def lacks_weights(component: Path) -> Problem:
    message = f"{PIPELINE_INDEX} lists this component, and its config.json is here, but no weights are"
    return Problem(component, NO_WEIGHTS, 0, message)
