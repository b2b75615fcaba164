"""The suite's handle on one optimizer: calls into the worker, and what they have shown of it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorproof.conformance.core.results import Finding
from tensorproof.conformance.core.work import LARGE_TRAINING
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.base.stops import answer_in
from tensorproof.conformance.suites.optimizers import tasks
from tensorproof.conformance.suites.optimizers.traces import Refused, Saved, Trace
from tensorproof.generators.optimizers.plans import twin_halves
from tensorproof.generators.optimizers.runs import Run, Setup


@dataclass(frozen=True)
class Noise:
    """How far random rounding parts equal elements, as shares of their typical move."""

    typical: float = 0
    largest: float = 0


class Probe:
    """Its calls raise `Refused` if the optimizer raises, and `Stop` for any other trouble."""

    # The basic case finds it, and all others wait for that one.
    setup: Setup

    def __init__(self, context: Context, name: str, rule: str | None) -> None:
        self.name = name
        self.rule = rule
        self.hook = context.hook("OPTIMIZERS")
        # By dtype, states that an earlier process has saved.
        self.saved: dict[str, Saved] = {}
        self._context = context
        self._noise: dict[str, Noise] = {}

    def id_of(self, rule: str) -> str:
        """`rule` is without "optimizer."."""
        return f"optimizer.{rule}/{self.name}"

    def finding_of(self, rule: str) -> Finding:
        return self._context.finding_of(self.id_of(rule))

    def call(self, method: str, *arguments: Any) -> Any:
        is_large = any(isinstance(it, Run) and it.is_large for it in arguments)
        work = LARGE_TRAINING if is_large else self.hook.work
        reply = self.hook.call(work, tasks.run, self.hook.declares, self.name, method, *arguments)
        if isinstance(reply, Refused):
            raise reply
        return answer_in(reply)

    def play(self, run: Run) -> Trace:
        trace: Trace = self.call("play", run)[0]
        return trace

    def noise(self, dtype: str) -> Noise:
        """Zero unless it rounds at random, which no adapter has to declare."""
        if dtype not in self._noise:
            self._noise[dtype] = self._noise_after(8, dtype)
        return self._noise[dtype]

    def rounds_at_random(self, dtype: str) -> bool:
        """Under a rule that takes a sign, that shows only in a longer run."""
        return bool(self.noise(dtype).typical or self._noise_after(64, dtype).typical)

    def _noise_after(self, steps: int, dtype: str) -> Noise:
        (values,) = self.play(replace(twin_halves(self.setup, steps), dtype=dtype)).values
        first, second = np.split(values[-1], 2)
        gaps = np.nan_to_num(np.abs(first - second) / rms(values[-1] - values[0]), posinf=0)
        # Rounding parts a share of all elements. A fault at one edge must not pass for it.
        is_random = all(part.any() for part in np.split(gaps, 4))
        return Noise(rms(gaps), float(gaps.max())) if is_random else Noise()


def rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64)))) if np.size(values) else 0.0
