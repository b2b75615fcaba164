"""One benchmark, made ready in the worker."""

from collections.abc import Callable
from dataclasses import dataclass, field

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
    """

    first: Prepared
    call: Call
    size: int
    copied: int
    reset: Callable[[], None] | None = None
