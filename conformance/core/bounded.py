"""Reading a user's file, which may be a pipe, without trusting its size."""

import errno
from pathlib import Path


def read_at_most(path: Path, limit: int) -> bytes:
    """Raises `OSError`, whose `strerror` is for the user."""
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise OSError(errno.EFBIG, f"the file is over {limit >> 20} MiB")
    return data
