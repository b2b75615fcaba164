"""The `optimizer.*` rules. A run turns each into RULE/NAME for each of the subject's optimizers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tensorproof.generators.cases import Case, Verdict, register
from tensorproof.generators.optimizers import plans
from tensorproof.generators.optimizers.plans import DECAY, OTHER, RAGGED_SHAPE, TINY_SHAPE, Plan
from tensorproof.generators.optimizers.runs import Layout
from tensorproof.reference.optimizers.record import RULES

BASIC = "optimizer.basic"
QUALITY = "optimizer.quality."

_RULE = "the declared update rule, in float64"
_TORCH = "the interface of torch.optim.Optimizer"
_COMMON = "what the AdamW of torch, bitsandbytes, torchao and optimi all do"
_VALUES = "a tensor is its values, whatever its strides"
_MEASURED = "a measurement; mainstream optimizers differ"
_MUST, _MAY, _EITHER = Verdict.ACCEPT, Verdict.OPTIONAL, Verdict.EITHER
_DEMANDS = {
    _MUST: "Every optimizer must keep this law.",
    _MAY: "The constructor may refuse this, or a step may raise Unsupported. Otherwise it must be right.",
    _EITHER: "It may be refused. Otherwise, whatever has only one right answer must be right.",
}


@dataclass(frozen=True, kw_only=True)
class OptimizerCase(Case):
    # It gives the runs, which `law` names the way to judge.
    plan: Plan
    law: str
    # The adapter's name for the optimizer, once there is one.
    optimizer: str = ""
    # The update rules that it is for. Without any it is for every optimizer.
    rules: tuple[str, ...] = ()
    # The optimizer must take one of these.
    settings: tuple[str, ...] = ()
    # The rules, after "optimizer.", whose failure this case would only repeat.
    builds_on: tuple[str, ...] = ()
    # Its runs include a small parameter, if the optimizer has passed size.small.
    has_small: bool = False
    # Empty unless the case is about one.
    parameter_dtype: str = ""
    family: ClassVar[str] = "optimizer"
    is_for_each_name: ClassVar[bool] = True
    demands: ClassVar[Mapping[Verdict, str]] = _DEMANDS

    @property
    def hooks(self) -> tuple[str, ...]:
        return ("OPTIMIZERS",)

    @property
    def marker(self) -> str:
        return "optimizer"

    @property
    def extension(self) -> str:
        return "safetensors"


def _add(name: str, verdict: Verdict, authority: str, plan: Plan, summary: str, **details: Any) -> None:
    case_id = f"optimizer.{name}"
    details = {"law": name, "twin": None if case_id == BASIC else BASIC} | details
    register(
        OptimizerCase(id=case_id, verdict=verdict, authority=authority, summary=summary, plan=plan, **details)
    )


def _by_rule(name: str, verdict: Verdict, plan: Plan, summary: str, **details: Any) -> None:
    _add(name, verdict, _RULE, plan, summary, **({"law": "follows", "rules": RULES} | details))


def _size(name: str, verdict: Verdict, plan: Plan, summary: str) -> None:
    builds_on = ("first-step", "lossless", "lossless.blocks")
    _add(f"size.{name}", verdict, _COMMON, plan, summary, law="size", builds_on=builds_on)


def _layout(name: str, layout: Layout, gradient_layout: Layout, summary: str) -> None:
    plan = plans.laid_out(layout, gradient_layout)
    _add(name, _EITHER, _VALUES, plan, summary, law="layout", builds_on=("repeatable",))


_add("basic", _MUST, _TORCH, plans.basic, "Eight steps move every element, and on the whole downhill.")

_by_rule("first-step", _MUST, plans.first_step, "The first step, for gradients near 1, 1e-8 and 100.")
_by_rule(
    "first-step.decay",
    _MAY,
    plans.first_step_with_decay,
    "The first step with weight decay.",
    settings=("weight_decay",),
    builds_on=("first-step",),
)
_by_rule(
    "lossless",
    _MUST,
    plans.lossless(),
    "50 steps in which all elements of a parameter are alike, so that a scaled state loses nothing.",
)
_AFTER_LOSSLESS: dict[str, Any] = {"builds_on": ("lossless",)}
_OF_SGD: dict[str, Any] = {"rules": ("sgd",), "settings": ("momentum",), **_AFTER_LOSSLESS}
_by_rule(
    "lossless.decay",
    _MAY,
    plans.lossless_with_small(**DECAY),
    "The lossless run with weight decay.",
    has_small=True,
    settings=("weight_decay",),
    **_AFTER_LOSSLESS,
)
_by_rule(
    "lossless.settings",
    _MAY,
    plans.lossless_with_small(**OTHER),
    "The lossless run with other betas, eps or momentum.",
    has_small=True,
    settings=tuple(OTHER),
    **_AFTER_LOSSLESS,
)
_by_rule("lossless.no-momentum", _MAY, plans.lossless(momentum=0.0), "SGD without momentum.", **_OF_SGD)
for _name, _value in (("nesterov", True), ("dampening", 0.25)):
    _plan = plans.with_further(_name, _value)
    _by_rule(f"lossless.{_name}", _MAY, _plan, f"SGD with {_name}={_value}.", law=_name, **_OF_SGD)
_by_rule("lossless.long", _MUST, plans.long, "A lossless run of 320 steps.", law="long", **_AFTER_LOSSLESS)
_by_rule(
    "lossless.blocks",
    _MUST,
    plans.blocks,
    "Gradients near 1 in one run of 4,096 elements, and near 1e-4 in the next.",
    **_AFTER_LOSSLESS,
)
_by_rule(
    "signs",
    _MUST,
    plans.coasting,
    "The state keeps each element's direction: steps on zero gradients go on roughly as the rule's do.",
    law="signs",
    **_AFTER_LOSSLESS,
)

_add("repeatable", _MUST, _COMMON, plans.repeated, "A second run from the same seeds gives the same bits.")
_add("gradient", _MUST, _COMMON, plans.decaying, "A step leaves the gradients as they were.", has_small=True)
_add("no-gradient", _MUST, _TORCH, plans.without_gradient, "A parameter whose grad is None stays.")
_add(
    "no-gradient.pause",
    _MUST,
    _TORCH,
    plans.with_pauses,
    "Its state waits too. One count of steps for a whole group is advisory.",
    builds_on=("no-gradient", "lossless"),
)
_add(
    "unused",
    _MUST,
    "under every rule, a gradient that was always zero gives a step of zero",
    plans.unused,
    "An element whose gradient is always zero moves under one learning rate in 100 steps. Less is advisory.",
)

_OF_TWINS: dict[str, Any] = {"builds_on": ("repeatable",)}
_OF_GROUPS: dict[str, Any] = {"law": "each-alone", "builds_on": ("repeatable", "independence")}
_add(
    "independence",
    _MUST,
    _COMMON,
    plans.side_by_side,
    "Each of three parameters moves as it does alone.",
    law="each-alone",
    **_OF_TWINS,
)
_add(
    "independence.optimizers",
    _MUST,
    _COMMON,
    plans.two_optimizers,
    "Two optimizers that take turns move as each does alone.",
    **_OF_TWINS,
)
_add(
    "independence.nan",
    _EITHER,
    _COMMON,
    plans.with_nan,
    "A NaN in a gradient spoils no other parameter, and under a rule no other run of 4,096 elements.",
    **_OF_TWINS,
)
_add("groups", _MAY, _TORCH, plans.groups, "Each group follows its own settings.", **_OF_GROUPS)
_add(
    "groups.added",
    _MAY,
    _TORCH,
    plans.added_group,
    "A group from add_param_group starts as in a new optimizer, and disturbs no other.",
    **_OF_GROUPS,
)
_add(
    "scheduler",
    _MUST,
    _TORCH,
    plans.scheduled,
    "Each step uses the rate that a scheduler has set, for the decay too.",
    builds_on=("repeatable", "lossless"),
)

_size("small", _MAY, plans.sizes((1,), TINY_SHAPE), "Parameters of 1 and 15 elements.")
_size("ragged", _MAY, plans.sizes(RAGGED_SHAPE, (67, 65)), "Sizes that are no multiple of any block.")
_size("large", _MAY, plans.sizes((2052, 1024), steps=2), "A parameter of over 2^21 elements.")
_size("degenerate", _EITHER, plans.sizes((), (0, 4)), "A scalar, and a parameter without elements.")

_layout("strides.gradient", "dense", "transposed", "A transposed gradient of a dense parameter.")
_layout("strides.stepped", "dense", "stepped", "A gradient that is every other element of its memory.")
_layout("strides.parameter", "transposed", "dense", "A dense gradient of a transposed parameter.")
_layout("strides.both", "transposed", "transposed", "A transposed parameter, and a gradient like it.")
_layout("strides.channels-last", "channels-last", "channels-last", "A convolution's channels-last weight.")
_layout("view.offset", "offset", "offset", "A parameter and a gradient at odd places in flat buffers.")
_layout("view.gaps", "padded rows", "dense", "A parameter that is some columns of a wider tensor.")

_add(
    "bf16",
    _EITHER,
    _COMMON,
    plans.in_bf16,
    "BF16 parameters move as F32 ones do, but for their rounding.",
    parameter_dtype="BF16",
    **_OF_TWINS,
)
_add("deepcopy", _EITHER, _TORCH, plans.repeated, "A state_dict that cannot be deep-copied is advisory.")
# These end the worker, and what it has compiled is lost. So they come last.
_add(
    "resume",
    _MUST,
    _TORCH,
    plans.resumed(""),
    "A run that is saved, and loaded in a fresh process, keeps its bits, and its state's dtypes and size.",
    has_small=True,
    **_OF_TWINS,
)
_add(
    "resume.bf16",
    _EITHER,
    _TORCH,
    plans.resumed("BF16"),
    "The same with BF16 parameters.",
    law="resume",
    has_small=True,
    parameter_dtype="BF16",
    **_OF_TWINS,
)

_add("quality.size", _EITHER, _MEASURED, plans.state_sizes, "The bytes of state for each element.")
_add("quality.step", _EITHER, _MEASURED, plans.hard_gradients, "The largest of 60 steps, in learning rates.")
_add("quality.drift", _EITHER, _MEASURED, plans.drifting, "How far 60 steps end from float64's.", rules=RULES)
