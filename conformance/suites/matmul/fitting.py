"""Finding the declarations under which a kernel is right, by trying it under each.

A line is advised only if the failing probe passes under it, and so do the probes of precision and range at
each side of the batch sizes, and if the kernel shows the signs of that arithmetic.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from tensorproof.conformance.core.replies import Refusal
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.suites.matmul.causes import clamp
from tensorproof.conformance.suites.matmul.evidence import Witness
from tensorproof.conformance.suites.matmul.narrowing import first_true
from tensorproof.conformance.suites.matmul.products import Multiplier, Product, Reply
from tensorproof.generators.matmul.probes import Kind, Probe
from tensorproof.generators.matmul.sweeps import SWITCHES
from tensorproof.reference.declares import ARITHMETIC_FIELDS, INPUT_TYPES, WHOLE_ROW, Declares
from tensorproof.reference.products.arithmetic import Arithmetic, arithmetic_of

Changes = dict[str, Any]
# For each type of x, the arithmetic from each batch size on.
Fit = dict[str, dict[int, Arithmetic]]

_KINDS = (
    Kind.INTEGERS,
    Kind.ONE_HOT,
    Kind.ORDINARY_VALUES,
    Kind.SMALL_SCALES,
    Kind.LARGE_SUMS,
    Kind.LARGE_ACTIVATIONS,
)
# From the most modest on. A kernel that is right under one of these groups is so under each later one.
_GROUPS = {"int8_activations": (32, 64, 128, 256, WHOLE_ROW), "fp8_activations": (128, WHOLE_ROW)}
_SMALL_GROUPS = ({"int8_activations": 16}, {"fp8_activations": 32}, {"fp8_activations": 16})
# A narrow sum rounds a lone product too, so it comes with the same `compute`.
_PRECISIONS: tuple[Changes, ...] = (
    {},
    {"compute": "F16"},
    {"compute": "BF16"},
    {"compute": "F16", "accumulate": "F16"},
    {"compute": "BF16", "accumulate": "BF16"},
)
_MEANINGS = {
    "int8_activations": "activations quantized to int8",
    "fp8_activations": "activations quantized to FP8",
    "outputs": "a result that went through a half type",
    "compute": "weights or products in a half type",
    "accumulate": "a narrow accumulator",
}


@dataclass(frozen=True)
class Failure:
    """A probe, and the smallest of its products that is wrong."""

    probe: Probe
    product: Product


class Fitter:
    """For one dtype or scheme. `home` is an integer probe of a shape that the subject takes."""

    def __init__(self, multiplier: Multiplier, home: Probe) -> None:
        self._multiplier, self._home = multiplier, home
        self._witness = Witness(multiplier, home)
        self._explained: list[Failure] = []
        self._fit: Fit = {}

    def cause(self, failure: Failure) -> Cause | None:
        if not self._is_explained(failure):
            candidates = self._candidates(failure.product.arithmetic, failure.probe.batch)
            if not any(self._explains(failure, candidate) for candidate in candidates):
                return None
            # Only the probes of precision and range say which arithmetic a kernel has.
            if failure.probe.kind in _KINDS and not clamp(failure.product):
                self._explained.append(failure)
            self._fit = {it: self._fit_input(it) for it in self._multiplier.declares.inputs}
            if not self._is_explained(failure):
                return None
        changes = self._changes(self._fit)
        named = {
            *changes,
            *(name for it in changes.get("from_batch", {}).values() for name in it if it[name]),
        }
        meanings = " and ".join(text for name, text in _MEANINGS.items() if name in named)
        start = "" if changes.keys() - {"from_batch"} else f"from M={min(changes['from_batch'])} on, "
        text = f"{start}it is right for {meanings}; if that is meant, declare {_spelled(changes)}"
        lines = (_spelled(self._changes(fit)) for fit in _wider(self._fit))
        return Cause("undeclared-arithmetic", text, tuple(dict.fromkeys(lines)))

    def _is_explained(self, failure: Failure) -> bool:
        if not self._fit or not (changes := self._changes(self._fit)):
            return False
        declares = replace(self._multiplier.declares, **changes)
        return self._explains(
            failure, self._multiplier.arithmetic(failure.probe, failure.product.arithmetic.input, declares)
        )

    def _explains(self, failure: Failure, arithmetic: Arithmetic) -> bool:
        """Narrower arithmetic makes sparser probes, which could miss a fault. So the old result counts."""
        return replace(failure.product, arithmetic=arithmetic).is_right and self._passes(
            failure.probe, arithmetic
        )

    def _passes(self, probe: Probe, arithmetic: Arithmetic) -> bool:
        if not probe.applies_to(arithmetic):
            return True
        return _is_fine(self._multiplier.probe(probe, arithmetic))

    def _is_right(self, arithmetic: Arithmetic, batch: int) -> bool:
        failures = [it for it in self._explained if it.product.arithmetic.input == arithmetic.input]
        probes = [*(replace(self._home, kind=kind) for kind in _KINDS), *(it.probe for it in failures)]
        # Another batch size has other rows, so the rows that failed are tried too.
        again = (self._multiplier.multiply(it.product.resized(batch), arithmetic) for it in failures)
        return all(self._passes(replace(it, batch=batch), arithmetic) for it in probes) and all(
            map(_is_fine, again)
        )

    def _candidates(self, declared: Arithmetic, batch: int) -> Iterator[Arithmetic]:
        """From the most modest on."""
        groups: list[Changes] = [{name: size} for name, sizes in _GROUPS.items() for size in sizes]
        unquantized = replace(declared, int8_activations=None, fp8_activations=None)
        forms = [declared, *(replace(unquantized, **group) for group in (*groups, *_SMALL_GROUPS))]
        for precision in _PRECISIONS:
            for outputs in (declared.outputs, ("F16",), ("BF16",)):
                candidates = (replace(form, outputs=outputs, **precision) for form in forms)
                yield from (it for it in candidates if self._witness.bears_out(it, declared, batch))

    def _fit_input(self, input_type: str) -> dict[int, Arithmetic]:
        """Walk up the batch sizes. At one that nothing explains, the kernel has a fault of its own."""
        declares, feature = self._multiplier.declares, self._home.source.feature
        steps: dict[int, Arithmetic] = {}
        right = 0
        for batch in sorted({*SWITCHES, *declares.from_batch, *(it.probe.batch for it in self._explained)}):
            declared = arithmetic_of(declares, feature, input_type, batch)
            if batch == 1 or batch in declares.from_batch:
                steps[batch], right = declared, batch - 1
            current = steps[max(steps)]
            if not self._is_right(current, batch):
                fitting = (it for it in self._candidates(declared, batch) if self._is_right(it, batch))
                if (found := next(fitting, None)) is None:
                    break
                steps[first_true(lambda size: not self._is_right(current, size), right, batch)] = found  # noqa: B023
            right = batch
        return steps | {
            size: arithmetic_of(declares, feature, input_type, size)
            for size in declares.from_batch
            if size not in steps
        }

    def _changes(self, fit: Fit) -> Changes:
        return declarations(self._multiplier.declares, self._home.source.feature, fit)


def _is_fine(reply: Reply) -> bool:
    """A clamp is a fault of its own, which says nothing of the arithmetic."""
    if not isinstance(reply, Product):
        return isinstance(reply, Refusal)
    return reply.is_right or bool(clamp(reply))


def _wider(fit: Fit) -> Iterator[Fit]:
    """The fit, then with larger groups. The summary advises the first that explains every dtype."""
    yield fit
    for name, sizes in _GROUPS.items():
        found = {getattr(it, name) for steps in fit.values() for it in steps.values()} - {None}
        for size in sizes[max(map(sizes.index, found)) + 1 :] if found and found <= set(sizes) else ():
            yield {
                input_type: {
                    batch: replace(it, **{name: size}) if getattr(it, name) else it  # type: ignore[arg-type]
                    for batch, it in steps.items()
                }
                for input_type, steps in fit.items()
            }


def declarations(declares: Declares, feature: str, fit: Fit) -> Changes:
    """The arguments of `Declares` that must change, so that it says for this feature what the fit does."""
    changes: Changes = {}
    for batch in sorted({size for steps in fit.values() for size in steps}):
        current = replace(declares, **changes)
        for name in (*ARITHMETIC_FIELDS, "outputs"):
            # The type of the result cannot go by batch size, so the narrowest counts throughout.
            upto = batch if name != "outputs" else max(map(max, fit.values()))
            wanted = {
                it: getattr(steps[max(size for size in steps if size <= upto)], name)
                for it, steps in fit.items()
            }
            if all(getattr(arithmetic_of(current, feature, it, batch), name) == wanted[it] for it in fit):
                continue
            if batch == 1:
                changes[name] = _without_default(_value(getattr(declares, name), feature, wanted), name)
            else:
                overrides = changes.setdefault(
                    "from_batch", {it: dict(own) for it, own in declares.from_batch.items()}
                )
                own = overrides.setdefault(batch, {})
                own[name] = _value(own.get(name), feature, wanted)
    order = [field.name for field in fields(Declares)]
    return dict(sorted(changes.items(), key=lambda item: order.index(item[0])))


def _value(old: object, feature: str, by_input: Mapping[str, Any]) -> object:
    """Alone if it can be, and otherwise on top of the mapping that is declared."""
    first, *others = by_input.values()
    if any(value != first for value in others):
        kept = (
            {key: value for key, value in old.items() if key != feature} if isinstance(old, Mapping) else {}
        )
        return kept | dict(by_input)
    return {**old, feature: first} if isinstance(old, Mapping) else first


def _without_default(value: object, name: str) -> object:
    if not isinstance(value, Mapping):
        return value
    return {
        key: own for key, own in value.items() if key not in INPUT_TYPES or own != getattr(Declares, name)
    }


def _spelled(changes: Changes) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in changes.items()).replace("'", '"')
