"""Going through the models of a path, for `inspect` and `validate`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tensorproof.commands.output import unreadable
from tensorproof.inspection.sources import Sources
from tensorproof.inspection.survey import Survey, lacking, surveys
from tensorproof.inspection.wording import one_line


class Reader:
    """`failures` has each path that could not be read. One such path does not keep the others unchecked."""

    def __init__(self) -> None:
        self.failures: list[dict[str, str]] = []
        # A glob names every part of a split set, which is still checked only once.
        self._joined: set[Path] = set()

    def surveys(self, sources: Sources) -> Iterator[Survey]:
        """One at a time, so that a folder of any size takes the memory of one model."""
        for path, error in sources.unreadable.items():
            self.give_up(path, error)
        for source in sources.models:
            if source.entry in self._joined and not source.numbered:
                continue
            try:
                read = surveys(source)
            except OSError as error:
                self.give_up(source.path, error)
                continue
            for found in read:
                if found.model and found.model.format == "gguf":
                    self._joined.update(part.path for part in found.model.parts if part.path != source.entry)
                yield found
        yield from map(lacking, sources.lacking)

    def give_up(self, path: Path, error: OSError) -> None:
        message, culprit = unreadable(error, path), error.filename or path
        if isinstance(error, FileNotFoundError) and os.path.islink(culprit):
            message += f" (it is a link to {os.readlink(culprit)})"
        self.failures.append({"path": str(path), "message": message})
        print(f"tensorproof: {one_line(message)}", file=sys.stderr)
