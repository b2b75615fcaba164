"""A subject's optimizer inside the worker, which plays the runs that it is sent."""

import copy
import io
import pickle
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from inspect import signature
from itertools import combinations
from typing import Any

import numpy as np
import torch

from tensorproof.conformance.core.contract import Unsupported
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.core.stacks import refusal_of
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.optimizers import tensors
from tensorproof.conformance.suites.optimizers.tensors import Placed, fill, read
from tensorproof.conformance.suites.optimizers.traces import CONSTRUCTOR, Refused, Resumed, Saved, Trace
from tensorproof.generators.optimizers.gradients import SHAPE
from tensorproof.generators.optimizers.plans import DECAY, OTHER
from tensorproof.generators.optimizers.runs import (
    FURTHER_SETTINGS,
    SETTINGS,
    Run,
    Setup,
    Values,
    usual_settings,
)
from tensorproof.reference.optimizers.record import Optimizer
from tensorproof.reference.text import counted

# torch.compile gives up after 8 variants of a function. One model has fewer than the cases do.
_VARIANTS = 1024


def call(at: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Run the subject's code, which is blamed for any exception."""
    try:
        return function(*arguments, **keywords)
    except (MemoryError, ContractError):
        raise
    except Exception as error:
        raise Refused(at, refusal_of(error)) from None


class Hosted:
    def __init__(self, record: Optimizer, device: str) -> None:
        self.record = record
        self.device = device
        self._threads = torch.get_num_threads()

    @contextmanager
    def borrowed_process(self, keeps_threads: bool = False) -> Iterator[None]:
        """The runs seed the generators and change settings of torch. A host gets its own back."""
        with ExitStack() as stack:
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())
            devices = [torch.cuda.current_device()] if self.device == "cuda" else []
            stack.enter_context(torch.random.fork_rng(devices))
            stack.enter_context(torch.enable_grad())
            stack.enter_context(torch._dynamo.config.patch(cache_size_limit=_VARIANTS))
            # On a busy machine, torch's threads spend longer waiting for each other than working.
            stack.callback(torch.set_num_threads, self._threads)
            torch.set_num_threads(self._threads if keeps_threads else 1)
            yield

    def build(self, parameters: list[Any], settings: Mapping[str, Any]) -> Any:
        optimizer = call(CONSTRUCTOR, self.record.make, parameters, **settings)
        if not callable(getattr(optimizer, "step", None)):
            raise ContractError(f"make returned a {type(optimizer).__name__}, which has no step()")
        return optimizer

    def inspect(self, dtype: str) -> Setup:
        """Find the most settings with which the optimizer can be built."""
        rule = self.record.rule and str(self.record.rule)
        return Inspection(self, rule, dtype).setup()

    def play(self, *runs: Run) -> list[Trace]:
        """Each has an optimizer of its own. All are built first, and then take turns."""
        if any(run.is_large for run in runs):
            # So that a race can show.
            torch.set_num_threads(self._threads)
        trainings = [Training(self, run) for run in runs]
        for step in range(runs[0].steps):
            for training in trainings:
                training.step(step)
        return [training.finish() for training in trainings]

    def save(self, run: Run) -> Saved:
        assert run.saved_at
        training = Training(self, run)
        training.take(range(run.saved_at))
        footprint = tensors.footprint_of(training.state_tensors())
        call("torch.save", torch.save, training.state_dict(), file := io.BytesIO())
        training.take(range(run.saved_at, run.steps))
        return Saved(file.getvalue(), footprint, training.finish())

    def resume(self, run: Run, saved: Saved) -> Resumed:
        assert run.saved_at
        reached = zip(run.parameters, saved.trace.values, strict=True)
        parameters = [replace(parameter, start=values[run.saved_at]) for parameter, values in reached]
        training = Training(self, replace(run, parameters=parameters))
        state, needs_trust = call("torch.load", _load, saved.file)
        call("load_state_dict", lambda: training.optimizer.load_state_dict(state))
        if isinstance(state, Mapping) and "param_groups" in state:
            # The rate has to come from the file.
            training.rate = run.rates[run.saved_at - 1]
        footprint = tensors.footprint_of(training.state_tensors())
        training.take(range(run.saved_at, run.steps))
        return Resumed(footprint, training.finish(), needs_trust)

    def copy_state(self, run: Run) -> None:
        training = Training(self, run)
        training.take(range(2))
        call("copy.deepcopy", copy.deepcopy, training.state_dict())


class Inspection:
    """Trial optimizers, which show what settings one has."""

    def __init__(self, hosted: Hosted, rule: str | None, dtype: str) -> None:
        self._hosted, self._rule, self._dtype = hosted, rule, dtype

    def setup(self) -> Setup:
        given, kept = self._most_settings()
        given = {name: it for name, it in given.items() if not self._swallows(name, given, kept)}
        # A rule says what its settings mean. Without one, a group must at least show them as they are given.
        unruled = () if self._rule else OTHER.keys() & kept.keys()
        held = [name for name in sorted(unruled) if self._holds(name, given)]
        return Setup(rule=self._rule, taken=tuple(given), kept=kept, held=tuple(held), dtype=self._dtype)

    def _most_settings(self) -> tuple[dict[str, Any], dict[str, Any]]:
        # One that takes only a decay of zero has none.
        usual, refusals = usual_settings(self._rule) | DECAY, []
        for taken in _choices_of_settings(self._rule):
            given = {name: usual[name] for name in taken}
            try:
                return given, _kept_by(self._trial(given))
            except Refused as refused:
                refusals.append(refused)
        # A TypeError may only say that a setting is unknown.
        raise next((it for it in refusals if it.refusal.raised.type != "TypeError"), refusals[0])

    def _swallows(self, name: str, given: dict[str, Any], kept: dict[str, Any]) -> bool:
        """Whether it ends unread in a `**kwargs` that takes anything. The optimizer then lacks it."""
        if name == "lr" or (name in kept and (self._rule or kept[name] == given[name])):
            return False
        with suppress(Refused, TypeError, ValueError):
            if name not in signature(self._hosted.record.make).parameters:
                self._trial({**given, name: object(), "no_such_setting": 0}, steps=2)
                return True
        return False

    def _holds(self, name: str, given: dict[str, Any]) -> bool:
        with suppress(Refused):
            return bool(_kept_by(self._trial({**given, name: OTHER[name]})).get(name) == OTHER[name])
        return False

    def _trial(self, settings: dict[str, Any], steps: int = 0) -> Any:
        values = torch.zeros(SHAPE, dtype=tensors.torch_type(self._dtype), device=self._hosted.device)
        optimizer = self._hosted.build([parameter := torch.nn.Parameter(values)], settings)
        for _ in range(steps):
            parameter.grad = torch.ones_like(values)
            call("step", optimizer.step)
        return optimizer


class Training:
    """One run, step by step."""

    def __init__(self, hosted: Hosted, run: Run) -> None:
        self._run, self._device = run, hosted.device
        self._placed = [Placed(it.shape, it.layout, run.dtype, hosted.device) for it in run.parameters]
        for placed, parameter in zip(self._placed, run.parameters, strict=True):
            fill(placed.tensor, parameter.start)
        self._parameters = [torch.nn.Parameter(placed.tensor) for placed in self._placed]
        self._gradients: dict[int, Placed] = {}
        self._records = [[read(parameter)] for parameter in self._parameters]
        self._trace = Trace()
        self._groups = [
            {"params": [it], **own} for it, own in zip(self._parameters, run.groups, strict=False)
        ]
        if run.is_split:
            self._groups = [{"params": self._parameters[:-1]}, {"params": self._parameters[-1:]}]
        _seed(run.seed)
        at_first = self._groups[:-1] if run.added_at else self._groups
        self.optimizer = hosted.build(list(at_first or self._parameters), run.settings)
        self.rate = 1.0
        self._scheduler = None
        # torch's schedulers take only torch's optimizers.
        if run.rates and not run.saved_at and isinstance(self.optimizer, torch.optim.Optimizer):
            scheduler = torch.optim.lr_scheduler.LambdaLR
            self._scheduler = call("LambdaLR", scheduler, self.optimizer, run.rates.__getitem__)

    def take(self, steps: range) -> None:
        for step in steps:
            self.step(step)

    def step(self, step: int) -> None:
        run = self._run
        if step == run.added_at:
            call("add_param_group", _add_group, self.optimizer, self._groups[-1])
        if step == run.saved_at:
            # As if the generators' states were saved here, and restored by the run that resumes.
            _seed(run.seed + 1)
        if run.rates:
            call("changing the rate", self._schedule, step)
        given = [self._give_gradient(index, step) for index in range(len(self._parameters))]
        call("step", self.optimizer.step)
        self._check_gradients(given, step)
        if (step + 1) % run.stride == 0:
            self._record()

    def finish(self) -> Trace:
        for kind, placed in (("parameter", self._placed), ("gradient", self._gradients.values())):
            if count := sum(it.trespasses() for it in placed):
                headline = f"{counted(count, 'element')} outside the {kind} changed"
                cause = Cause("writes-outside", "it writes to memory outside the tensors that it is given")
                raise Stop(Finding(Outcome.WRONG_VALUE, headline, cause=cause))
        state = self.state_tensors()
        pairs = zip(self._parameters, self._placed, strict=True)
        return replace(
            self._trace,
            values=[np.stack(records) for records in self._records],
            footprint=tensors.footprint_of(state),
            scalar_dtypes=tensors.scalar_dtypes_of(state),
            state_bytes=tensors.bytes_of(state),
            is_detached=not all(_are_equal(read(it), read(placed.tensor)) for it, placed in pairs),
        )

    def state_dict(self) -> Any:
        return call("state_dict", lambda: self.optimizer.state_dict())

    def state_tensors(self) -> list[Any]:
        return state_tensors(self.optimizer, self._parameters)

    def _schedule(self, step: int) -> None:
        if self._scheduler:
            if step:
                self._scheduler.step()
            return
        if self._run.rates[step] == self.rate:
            return
        self.rate = self._run.rates[step]
        lr = self._run.settings["lr"] * self.rate
        for group in self.optimizer.param_groups:
            # As torch's schedulers do it: a compiled step needs its tensor.
            group["lr"] = group["lr"].fill_(lr) if isinstance(group["lr"], torch.Tensor) else lr

    def _give_gradient(self, index: int, step: int) -> Values | None:
        """In turn a new tensor, as after zero_grad(), and the last one refilled, as when it is zeroed."""
        plan, parameter = self._run.parameters[index], self._parameters[index]
        if (values := plan.gradients[step]) is None:
            parameter.grad = None
            return None
        if step % 2 == 0 or index not in self._gradients:
            self._gradients[index] = Placed(plan.shape, plan.gradient_layout, self._run.dtype, self._device)
        fill(gradient := self._gradients[index].tensor, values)
        # An optimizer may point `grad.data` elsewhere, which must not move our own tensor.
        parameter.grad = gradient.detach()
        return read(gradient)

    def _check_gradients(self, given: Sequence[Values | None], step: int) -> None:
        for index, (before, parameter) in enumerate(zip(given, self._parameters, strict=True)):
            if (found := (tuple(parameter.shape), parameter.dtype)) != _kind_of(self._placed[index].tensor):
                headline = f"step {step + 1} made the parameter a {found[1]} of the shape {list(found[0])}"
                raise Stop(Finding(Outcome.WRONG_VALUE, headline, symptom="shape"))
            if before is None or self._trace.changed_gradient:
                continue
            after = np.full_like(before, np.nan) if parameter.grad is None else read(parameter.grad)
            if not _are_equal(before, after):
                self._trace.changed_gradient = (step, index, after)

    def _record(self) -> None:
        for records, parameter in zip(self._records, self._parameters, strict=True):
            records.append(read(parameter))


def state_tensors(optimizer: Any, parameters: Sequence[Any]) -> list[Any]:
    """Those of `state`, or else of the `state_dict` of an optimizer that keeps them elsewhere."""
    own = set(map(id, parameters))

    def among(holder: Any) -> list[Any]:
        return [tensor for tensor in tensors.tensors_in(holder) if id(tensor) not in own]

    found = among(getattr(optimizer, "state", None))
    if not any(tensor.numel() > 1 for tensor in found):
        # Whether that works is for the laws of resuming to say.
        with suppress(Exception):
            return among(optimizer.state_dict())
    return found


def _choices_of_settings(rule: str | None) -> Iterator[tuple[str, ...]]:
    """As many of the usual settings as can be, with as few of the further ones."""
    usual, further = SETTINGS[rule], FURTHER_SETTINGS.get(rule, ())
    for count in range(len(usual), -1, -1):
        for chosen in combinations(usual, count):
            for more in range(len(further) + 1):
                yield from (("lr", *chosen, *extra) for extra in combinations(further, more))


def _kept_by(optimizer: Any) -> dict[str, Any]:
    """The settings in its first group, as plain numbers."""
    kept: dict[str, Any] = {}
    for name in (*usual_settings(None), "amsgrad"):
        # Another library may mean something else by the name, or have no groups.
        with suppress(Exception):
            value = optimizer.param_groups[0][name]
            if name == "betas":
                first, second = map(float, value)
                kept[name] = (first, second)
            else:
                kept[name] = value if isinstance(value, bool) else float(value)
    return kept


def _add_group(optimizer: Any, group: dict[str, Any]) -> None:
    if not hasattr(optimizer, "add_param_group"):
        raise Unsupported("there is no add_param_group")
    optimizer.add_param_group(group)


def _load(file: bytes) -> tuple[Any, bool]:
    try:
        return torch.load(io.BytesIO(file), weights_only=True), False
    except pickle.UnpicklingError:
        # The subject wrote this file itself, moments ago.
        return torch.load(io.BytesIO(file), weights_only=False), True


def _seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def _kind_of(tensor: Any) -> tuple[tuple[int, ...], Any]:
    return tuple(tensor.shape), tensor.dtype


def _are_equal(first: Values, second: Values) -> bool:
    return first.tobytes() == second.tobytes() or bool(np.array_equal(first, second, equal_nan=True))
