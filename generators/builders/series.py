"""The contents of an endless series of files, for finding out whether a hook keeps what it is given."""

from functools import cache

from tensorproof.generators.contents import tensor
from tensorproof.reference.tensors import Tensor

NO_LEAK = "no specification; a server that handles one model after another must not run out of memory"
SHAPE = (96, 1024)
# A quarter of each file is metadata, so that a header which is never freed shows too.
NOTE = "n" * 2**18
# That of the two tensors and the note.
FILE_BYTES = 2**20


@cache
def _data(name: str) -> bytes:
    return bytes(tensor("F32", SHAPE, f"series {name}").data)


def serial_tensors(number: int) -> dict[str, Tensor]:
    """Each starts with its number in the low bits of an element, so no cache has seen it before."""
    return {name: Tensor("F32", SHAPE, number.to_bytes(2, "little") + _data(name)[2:]) for name in "ab"}
