"""One benchmark, made ready in the worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle

from tensorproof.conformance.core.results import Finding
from tensorproof.reference.tensors import Tensor

Call = Callable[[], object]


@dataclass(frozen=True)
class Prepared:
    """What a first call showed, and the `seconds` of a second one.

    A decoder's input is one tile over and over. `tiles` has its different results for that, by place.
    """

    finding: Finding
    tiles: dict[int, Tensor] = field(default_factory=dict)
    seconds: float = 0


@dataclass(frozen=True)
class Workload:
    """`call` is what is timed, and `reset` undoes it outside the timing.

    `size` is the bytes that count for one call, and `copied` the length of a copy that counts as many.
    Calls take `turns` among so many copies of their input. A matrix product has `flops`, and `make_dense`
    gives the product of plain floats that it is measured against.
    """

    first: Prepared
    call: Call
    size: int
    copied: int
    reset: Callable[[], None] | None = None
    turns: int = 1
    flops: int = 0
    make_dense: Callable[[], Call] | None = None


def in_turn(calls: Sequence[Call]) -> Call:
    """Each call of the result is one of the next of these."""
    if len(calls) == 1:
        return calls[0]
    upcoming = cycle(calls)
    return lambda: next(upcoming)()
