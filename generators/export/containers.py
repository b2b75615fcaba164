"""The container cases, as files with their expected contents."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tensorproof.generators.builders.image import Expected
from tensorproof.generators.builders.tree import Link, Tree
from tensorproof.generators.cases import FileCase, Sample
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.export.entries import NEEDS_FULL, Entry
from tensorproof.generators.export.json_values import portable
from tensorproof.generators.export.store import Record, Store, reference_to

# Each is a larger variant of a case that is always there. With their tensors they take 34 MB.
_MEGABYTES = (
    "st.basic/megabytes",
    "gguf.basic/megabytes",
    "st.lifetime.reload/large",
    "gguf.lifetime.reload/large",
)
_FLAGS = ("needs_data", "warns_only", "reloads", "replaces")
_LONG_TEXT = 2**12


def container_entries(full: bool) -> Iterator[Entry]:
    for case in CATALOGUE.values():
        if isinstance(case, FileCase):
            details = {"hook": case.format.hook, "flags": [flag for flag in _FLAGS if getattr(case, flag)]}
            yield Entry(case, partial(_write, case), partial(_dtypes, case), details, _why_not(case, full))


def _why_not(case: FileCase, full: bool) -> str | None:
    if case.is_real_size or case.id in _MEGABYTES:
        return None if full else NEEDS_FULL
    if case.format.suffix and any(
        isinstance(it.data, Tree) and not it.data.is_portable for it in case.samples()
    ):
        return "it holds an absolute path"
    return None


def _dtypes(case: FileCase) -> set[str]:
    """A broken file promises no contents, so it needs what its twin does."""
    own = {dtype for sample in case.samples() for dtype in sample.expected.dtypes}
    twin = CATALOGUE[case.twin] if case.twin else None
    return own or (_dtypes(twin) if isinstance(twin, FileCase) else {"F32"})


def _write(case: FileCase, store: Store) -> Iterator[Record]:
    samples = list(case.samples())
    for number, sample in enumerate(samples):
        # Flat names keep a case's file apart from the folder that its variants would need.
        stem = f"{case.marker}/{case.id.replace('/', '--')}" + (f"/{number:03}" if len(samples) > 1 else "")
        if isinstance(sample.data, Tree):
            record = _write_tree(sample.data, stem, store)
        else:
            stored = store.put(f"{stem}.{case.extension}", sample.data)
            record = {"path": stored["file"], "files": [stored]}
        expected = (
            None if case.verdict.is_invalid else _contents(sample.expected, sample, record["path"], store)
        )
        yield {"label": sample.label, **record, "expected": expected}


def _write_tree(tree: Tree, stem: str, store: Store) -> Record:
    links = {name: it for name, it in tree.files.items() if isinstance(it, Link)}
    replace(tree, files={name: it for name, it in tree.files.items() if name not in links}).write(
        store.root / stem
    )
    for name, link in links.items():
        _link_or_copy(store.root / stem / name, link.target)
    files = [
        reference_to(f"{stem}/{name}", (store.root / stem / name).read_bytes())
        | ({"link": contents.target} if isinstance(contents, Link) else {})
        for name, contents in sorted(tree.files.items())
    ]
    return {"path": f"{stem}/{tree.entry}", "files": files}


def _link_or_copy(path: Path, target: str) -> None:
    """Windows and some file systems refuse links. A copy has the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.symlink_to(target)
    except OSError:
        shutil.copyfile(path.parent / target, path)


def _contents(expected: Expected, sample: Sample, path: str, store: Store) -> Record:
    record = {
        "tensors": {name: store.tensor(tensor) for name, tensor in expected.tensors.items()},
        "metadata": {key: _value(value, sample, path) for key, value in expected.metadata.items()},
        "more_tensors": expected.partial,
        "more_metadata": expected.partial or expected.more_metadata,
    }
    others = [_contents(other, sample, path, store) for other in expected.alternatives]
    return record | ({"alternatives": others} if others else {})


def _value(value: Any, sample: Sample, path: str) -> Any:
    """A long string is given as the place where the input holds it."""
    if isinstance(value, str) and len(value) > _LONG_TEXT and isinstance(sample.data, bytes):
        text = value.encode()
        if (offset := sample.data.find(text)) >= 0:
            return {"$text": {"file": path, "offset": offset, "bytes": len(text)}}
    return portable(value, wrap_integers=True)
