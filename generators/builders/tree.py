"""An input of several files, or of one that is mostly holes."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tensorproof.generators.builders.image import NOTHING_SETTLED, Expected

# In a file's contents, this stands for the folder that the tree is written to, as a JSON string has it.
ROOT = b"@ROOT@"


@dataclass(frozen=True)
class Link:
    """A symbolic link, relative to its own folder."""

    target: str


@dataclass(frozen=True)
class Sparse:
    """Zeros, but for these pieces at their offsets."""

    size: int
    pieces: Mapping[int, bytes]


@dataclass(frozen=True)
class Tree:
    """Files by relative path. `entry` is the file or folder that the hook is given."""

    files: Mapping[str, bytes | Link | Sparse]
    entry: str
    expected: Expected = NOTHING_SETTLED

    @property
    def is_portable(self) -> bool:
        """Whether its bytes are the same wherever it is written."""
        return not any(isinstance(it, bytes) and ROOT in it for it in self.files.values())

    def write(self, root: Path) -> Path:
        """Write into a folder that holds none of these files, and give the entry."""
        (root / self.entry).parent.mkdir(parents=True, exist_ok=True)
        if self.entry not in self.files:
            (root / self.entry).mkdir(exist_ok=True)
        for name, contents in self.files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(contents, Link):
                path.symlink_to(contents.target)
            elif isinstance(contents, Sparse):
                _write_sparse(path, contents)
            else:
                path.write_bytes(contents.replace(ROOT, json.dumps(str(root.absolute()))[1:-1].encode()))
        return root / self.entry


def _write_sparse(path: Path, sparse: Sparse) -> None:
    with path.open("xb") as file:
        os.truncate(file.fileno(), sparse.size)
        for offset, piece in sparse.pieces.items():
            file.seek(offset)
            file.write(piece)
