"""Writing several files so that all appear or none, and nothing of the user's is replaced."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def need_empty(folder: Path) -> None:
    """Hidden files, such as .gitkeep, may stay."""
    if os.path.lexists(folder) and any(not name.startswith(".") for name in os.listdir(folder)):
        raise FileExistsError(errno.EEXIST, "The folder is not empty; name a new or empty one", str(folder))


def need_absent(paths: Iterable[Path]) -> None:
    for path in filter(os.path.lexists, paths):
        raise FileExistsError(errno.EEXIST, "The file exists; remove it or name another", str(path))


@contextmanager
def staged(folder: Path, size: int = 0) -> Iterator[Path]:
    """A scratch folder whose entries move into `folder` once the block ends without an error.

    `size` is the space that they will need.
    """
    created = [it for it in (folder, *folder.parents) if not os.path.lexists(it)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if size > (free := shutil.disk_usage(folder).free):
            raise OSError(errno.ENOSPC, f"It needs {size:,} bytes, but {free:,} are free", str(folder))
        with tempfile.TemporaryDirectory(prefix=".tensorproof-", dir=folder) as scratch:
            yield Path(scratch)
            _move_in(Path(scratch), folder)
    except BaseException:
        for path in created:
            with suppress(OSError):
                path.rmdir()
        raise


def _move_in(scratch: Path, folder: Path) -> None:
    # An index or manifest comes last, so that whoever sees it finds all that it lists.
    names = sorted(os.listdir(scratch), key=lambda name: (name.endswith(".json"), name))
    need_absent(folder / name for name in names)
    try:
        for name in names:
            os.rename(scratch / name, folder / name)
    except BaseException:
        for name in names:
            if not os.path.lexists(scratch / name):
                os.rename(folder / name, scratch / name)
        raise
