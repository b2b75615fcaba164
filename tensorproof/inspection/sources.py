"""Sorting the files under a folder into models."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from tensorproof.inspection import downloads
from tensorproof.inspection.kinds import Kind, kind_of
from tensorproof.inspection.problems import Problem
from tensorproof.inspection.walk import walk
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf.splits import PART_NAME
from tensorproof.reference.safetensors.shards import INDEX, SINGLE, listed_shards, set_of

_OWN_FORMAT = (Kind.INDEX, Kind.SAFETENSORS)
_WEIGHTS = (*_OWN_FORMAT, Kind.GGUF, Kind.UNLABELLED, Kind.DOWNLOAD, Kind.OTHER_FORMAT)


@dataclass(frozen=True)
class Source:
    """One model, before it is read.

    `path` is what reports call it: `entry`, or the folder that was given if this is its main model.
    `entry` is the index or the first file. `numbered` has the files of a set that only their names join.
    """

    path: Path
    entry: Path
    kind: Kind | None = None
    numbered: tuple[Path, ...] = ()


@dataclass
class Sources:
    """All that a path holds. `lacking` has an error for each model that should be there, and is not."""

    models: list[Source] = field(default_factory=list)
    lacking: list[Problem] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)
    unreadable: dict[Path, OSError] = field(default_factory=dict)

    @property
    def are_several(self) -> bool:
        """Whether one verdict would not be the whole answer."""
        return len(self.models) + len(self.lacking) + len(self.unreadable) > 1


def sources_in(path: Path) -> Sources:
    """A folder stands for every model under it, the main one first. A file stands for itself."""
    if not os.path.isdir(path):
        return Sources([Source(path, path)])
    tree = walk(path)
    found = Sources(skipped=dict(tree.skipped), unreadable=tree.unreadable)
    kinds = dict.fromkeys(downloads.hub_downloads(path, tree), Kind.DOWNLOAD) | _kinds(tree.files, found)
    unlisted = _unlisted(kinds)
    found.models = _main_first(path, list(_models(unlisted, kinds.keys() - unlisted.keys())))
    for file, kind in unlisted.items():
        if kind is Kind.DOWNLOAD:
            _add_download(file, path, found)
        elif isinstance(kind.value, str):
            found.skipped[file] = kind.value
    _add_components([file for file in tree.files if file.name == downloads.PIPELINE_INDEX], kinds, found)
    if not (found.models or found.lacking or found.unreadable):
        found.lacking.append(_nothing_to_check(path, kinds))
    found.skipped = dict(sorted(found.skipped.items()))
    return found


def _kinds(files: list[Path], found: Sources) -> dict[Path, Kind]:
    kinds = {}
    for file in files:
        try:
            if kind := kind_of(file):
                kinds[file] = kind
        except OSError as error:
            found.unreadable[file] = error
    return kinds


def _unlisted(kinds: Mapping[Path, Kind]) -> dict[Path, Kind]:
    """Leave out what is read under another name: an index's shards, and the Hub's blobs that have links."""
    listed: set[Path] = set()
    for index in (file for file, kind in kinds.items() if kind is Kind.INDEX):
        # The survey of the index reports its fault.
        with suppress(InvalidFile, OSError):
            listed |= listed_shards(index)
    linked = {os.path.realpath(file) for file, kind in kinds.items() if kind is not Kind.UNLABELLED}
    return {
        file: kind
        for file, kind in kinds.items()
        if kind is Kind.INDEX
        or not (file in listed or (kind is Kind.UNLABELLED and os.path.realpath(file) in linked))
    }


def _models(kinds: Mapping[Path, Kind], listed: set[Path]) -> Iterator[Source]:
    # A shard that an index leaves out, as one of an earlier sharding, is checked alone: no other is missing.
    indexed = {_without_numbers(file) for file in listed}
    sets = defaultdict(list)
    for file, kind in kinds.items():
        if (key := _set_of(file, kind)) and _without_numbers(file) not in indexed:
            sets[kind, key].append(file)
        elif kind in (*_OWN_FORMAT, Kind.GGUF, Kind.UNLABELLED):
            yield Source(file, file, kind)
    for (kind, _), files in sets.items():
        yield Source(files[0], files[0], kind, numbered=tuple(files))


def _without_numbers(file: Path) -> tuple[Path, str]:
    return file.parent, re.sub(r"[0-9]+-of-[0-9]+", "-of-", file.name.lower())


def _set_of(file: Path, kind: Kind) -> tuple[Path | str, ...] | None:
    if kind is Kind.GGUF and (part := PART_NAME.fullmatch(file.name)):
        return file.parent, *part.group(1, 3, 4)
    if kind is Kind.SAFETENSORS and (shared := set_of(file.name)):
        return file.parent, *shared
    return None


def _main_first(folder: Path, models: list[Source]) -> list[Source]:
    """The main model is the folder's own safetensors model, as a loader that is given the folder takes it."""
    models.sort(key=lambda model: (model.entry.parent.parts, model.kind not in _OWN_FORMAT, model.entry.name))
    own = [model for model in models if model.entry.parent == folder and model.kind in _OWN_FORMAT]
    choices = (
        [model for model in own if model.entry.name == INDEX],
        [model for model in own if model.entry.name == SINGLE],
        [model for model in own if model.kind is Kind.INDEX],
        [model for model in own if model.numbered],
        own,
    )
    main = next((choice[0] for choice in choices if len(choice) == 1), None)
    if main is None:
        return models
    return [replace(main, path=folder), *(model for model in models if model is not main)]


def _add_download(download: Path, root: Path, found: Sources) -> None:
    if downloads.is_left_over(download):
        found.skipped[download] = "it is left from a download that was finished later"
    elif downloads.may_be_another_revisions(download, root):
        found.skipped[download] = "it is an unfinished download, but perhaps of another revision"
    else:
        found.lacking.append(downloads.unfinished(download))


def _add_components(indices: list[Path], kinds: Mapping[Path, Kind], found: Sources) -> None:
    """Report the components of diffusers pipelines that have no weights in any format."""
    holders = {file.parent for file, kind in kinds.items() if kind in _WEIGHTS} | found.unreadable.keys()
    # A skipped component is a link to a folder that is checked under its own name.
    covered = {folder for path in holders for folder in (path, *path.parents)} | found.skipped.keys()
    for component in chain.from_iterable(map(downloads.weighted_components, indices)):
        if component in covered:
            continue
        if os.path.lexists(component / "config.json"):
            found.lacking.append(downloads.lacks_weights(component))
        else:
            # People leave out a component that they share between pipelines, such as a text encoder.
            found.skipped[component] = "its pipeline lists it, but it was not downloaded"


def _nothing_to_check(folder: Path, kinds: Mapping[Path, Kind]) -> Problem:
    message = "no safetensors or GGUF file was found to check, at any depth"
    if others := [file for file, kind in kinds.items() if kind in (Kind.OTHER_FORMAT, Kind.POINTER)]:
        message += f"; {others[0].relative_to(folder)} is in neither format"
    return Problem(folder, "shard.empty-directory", 0, message)
