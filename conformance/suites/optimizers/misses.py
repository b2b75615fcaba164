"""The first element that is off, as a finding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensorproof.conformance.core.results import Finding, Outcome
from tensorproof.conformance.suites.optimizers.probe import Probe, rms
from tensorproof.generators.optimizers.runs import Run, Values

# Two ways to the same result may differ by this share of the typical move, as where a kernel fuses or not.
_TWIN_LIMIT = 1e-3
# And by a few roundings of the values themselves.
_ROUNDINGS = 2.0**-21
# Random rounding is measured on other inputs, which these factors leave room for.
_TYPICAL_NOISES, _LARGEST_NOISES = 3, 6
# Lion's BF16 state, rounded at random, turns a step of one element in a thousand.
_RARE = 0.02
_OTHER_SEEDS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Miss:
    """`got`, `want` and `is_off` have a parameter's start, and its values after each recorded step."""

    parameter: int
    got: Values
    want: Any
    is_off: Any

    @property
    def record(self) -> int:
        return int(np.argwhere(self.is_off)[0][0])

    def finding(self, run: Run, claim: str, symptom: str = "", first_step: int = 0) -> Finding:
        """`claim` follows "N of M elements". The records begin before `first_step`."""
        plan, record, lr = run.parameters[self.parameter], self.record, run.settings["lr"]
        index = tuple(map(int, np.argwhere(self.is_off[record])[0])) if plan.shape else ()
        want = np.broadcast_to(self.want, self.got.shape)
        step = first_step + record * run.stride
        gap = np.max(np.abs(self.got - want)[self.is_off]) / lr
        distance = f"by up to {gap:,.3g} lr" if np.isfinite(gap) else "and some are not finite"
        count = int(self.is_off.any(axis=0).sum())
        headline = f"{count:,} of {self.got[0].size:,} elements {claim}, {distance}"
        gradient = plan.gradients[step - 1]
        given = None if gradient is None else f"{np.broadcast_to(gradient, plan.shape)[index]:.7g}"
        return Finding(Outcome.WRONG_VALUE, headline, symptom=symptom).adding(
            first=f"after step {step}, element {list(index)}: want {want[record][index]:.7g},"
            f" got {self.got[record][index]:.7g}",
            before=f"it was {self.got[record - 1][index]:.7g}, and its gradient {given}" * (run.stride == 1),
            given=described(run, self.parameter),
        )


def described(run: Run, index: int = 0) -> str:
    plan = run.parameters[index]
    which = f"parameter {index + 1} of {len(run.parameters)}, " * (len(run.parameters) > 1)
    settings = {**run.settings, **(run.groups[index] if run.groups else {})}
    words = [f"{which}{run.dtype} {list(plan.shape)}", *(f"{name}={it!r}" for name, it in settings.items())]
    layouts = {"parameter": plan.layout, "gradient": plan.gradient_layout}
    words += [f"{kind}: {it}" for kind, it in layouts.items() if it not in ("dense", "padded")]
    return ", ".join(words)


def beyond(parameter: int, got: Values, want: Any, limit: Any) -> Miss | None:
    """A NaN is beyond every limit."""
    is_off = ~(np.abs(got - want) <= limit)
    return Miss(parameter, got, want, is_off) if is_off.any() else None


def earliest(misses: Sequence[Miss | None]) -> Miss | None:
    return min(filter(None, misses), key=lambda miss: miss.record, default=None)


def unequal(got: Sequence[Values], want: Sequence[Values]) -> Miss | None:
    return earliest([beyond(index, *pair, 0) for index, pair in enumerate(zip(got, want, strict=True))])


def unlike_twin(probe: Probe, run: Run, parameter: int, got: Values, twin: Values) -> Miss | None:
    """Compare with the optimizer's own result on a twin run, as closely as its random rounding allows."""
    move = rms(twin[-1] - twin[0])
    limit = _TWIN_LIMIT * move + _ROUNDINGS * np.abs(twin)
    if not (miss := beyond(parameter, got, twin, limit)):
        return None
    if _is_rare_chance(probe, run, miss):
        return None
    noise = probe.noise(run.dtype)
    # Rounding to BF16 grows with the values, and not with their move.
    scale = max(move, rms(twin[0]) * (run.dtype != "F32"))
    if rms(got[-1] - twin[-1]) > _TYPICAL_NOISES * noise.typical * scale:
        return miss
    return beyond(parameter, got, twin, limit + _LARGEST_NOISES * noise.largest * scale)


def _is_rare_chance(probe: Probe, run: Run, miss: Miss) -> bool:
    """Under a rule that takes a sign, noise moves a few elements far. Other seeds must then move as many."""
    is_off = miss.is_off.any(axis=0)
    if is_off.mean() > _RARE or not np.isfinite(miss.got).all():
        return False
    others = np.stack([probe.play(replace(run, seed=seed)).values[miss.parameter] for seed in _OTHER_SEEDS])
    by_chance = (others != others[0]).any(axis=(0, 1))
    # Two runs part in about half as many elements as four do.
    count = int(by_chance.sum())
    return bool(0 < by_chance.mean() <= _RARE and is_off.sum() <= count + 3 * count**0.5)
