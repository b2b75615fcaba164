"""What a run shows, as plain data that can leave the worker."""

from dataclasses import dataclass, field

from tensorproof.conformance.core.replies import Refusal
from tensorproof.generators.optimizers.runs import Values

CONSTRUCTOR = "the constructor"
# The bytes of a state's tensors, by torch's name for their dtype. Scalars are left out.
Footprint = dict[str, int]


@dataclass
class Trace:
    # For each parameter: its start, and then its values after each recorded step.
    values: list[Values] = field(default_factory=list)
    # Of the state after the last step.
    footprint: Footprint = field(default_factory=dict)
    # The dtypes of its scalars.
    scalar_dtypes: frozenset[str] = frozenset()
    # Its bytes in all, with scalars, and with shared memory counted once.
    state_bytes: int = 0
    # The first gradient that a step changed: the step, the parameter, and what was found there afterwards.
    changed_gradient: tuple[int, int, Values] | None = None
    # A parameter has left the memory that it was given.
    is_detached: bool = False


@dataclass(frozen=True)
class Saved:
    """The file of `torch.save`, the state's footprint at that time, and the run that went on after it."""

    file: bytes
    footprint: Footprint
    trace: Trace


@dataclass(frozen=True)
class Resumed:
    """The footprint just after loading, and the run from there."""

    footprint: Footprint
    trace: Trace
    # `torch.load` refused the file until it was given weights_only=False.
    needs_trust: bool


class Refused(Exception):
    """The optimizer raised, `at` one of its functions. What that means depends on the case."""

    def __init__(self, at: str, refusal: Refusal) -> None:
        super().__init__(at, refusal)
        self.at = at
        self.refusal = refusal
