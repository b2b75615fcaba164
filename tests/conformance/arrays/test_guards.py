import numpy as np
import pytest

from tensorproof.conformance.arrays.buffers import GUARD_BYTES, Guarded


def poke(guarded, offset):
    """Write a zero so many bytes after the array's lowest address."""
    lowest = min(guarded.array.ctypes.data, guarded.array[::-1].ctypes.data)
    guarded._memory[lowest - guarded._memory.ctypes.data + offset] = 0


@pytest.mark.parametrize("alignment", [1, 2**16 - 4])
@pytest.mark.parametrize("layout", ["dense", "column-major", "reversed rows"])
@pytest.mark.parametrize(
    ("offset", "where"),
    [
        (0, ""),
        (59, ""),
        (-1, "from 1 before its start"),
        (-GUARD_BYTES, "from 65,536 before its start"),
        (60, "from 0 past its end"),
        (59 + GUARD_BYTES, "from 65,535 past its end"),
    ],
)
def test_one_stray_byte_shows_anywhere_in_the_guards(layout, alignment, offset, where):
    guarded = Guarded((3, 5), 4, layout, 0, alignment)
    guarded.array[...] = np.arange(15).reshape(3, 5)
    poke(guarded, offset)
    assert guarded.trespass("out") == (where and f"1 byte outside out changed, {where}")


def test_gaps_are_guarded_too():
    guarded = Guarded((3, 5), 4, "padded rows", 0, 1)
    guarded.array[...] = 1
    assert not guarded.trespass("out")
    poke(guarded, 20)
    assert guarded.trespass("out") == "1 byte outside out changed, between its rows"
