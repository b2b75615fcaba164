"""What an adapter says of an optimizer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tensorproof.reference.text import brief, suggestion

RULES = ("adam", "adamw", "sgd", "lion")


@dataclass(frozen=True)
class Optimizer:
    """`make(params, **settings)` builds it, as a class of `torch.optim` does.

    Without a `rule` it is held only to the laws that need none.
    """

    make: Callable[..., Any]
    rule: Literal["adam", "adamw", "sgd", "lion"] | None = None

    def __post_init__(self) -> None:
        if not callable(self.make):
            kind = type(self.make).__name__
            raise TypeError(f"Optimizer: make takes a class or a function that builds one, not a {kind}")
        if self.rule is not None and self.rule not in RULES:
            hint = suggestion(str(self.rule), RULES)
            raise ValueError(
                f"Optimizer: rule takes {', '.join(RULES)} or None, not {brief(self.rule)}.{hint}"
            )
