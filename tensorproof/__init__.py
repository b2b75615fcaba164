"""A conformance suite for model-weight code. These are the names that adapters and tests need.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorproof.checking import CaseResult, Report, check
    from tensorproof.conformance.core.contract import Unsupported
    from tensorproof.parametrizing import parametrize_with_checks
    from tensorproof.reference.chunking import CantChunk
    from tensorproof.reference.codecs.codec import Codec
    from tensorproof.reference.declares import Declares
    from tensorproof.reference.errors import InvalidFile
    from tensorproof.reference.optimizers.record import Optimizer
    from tensorproof.reference.tensors import Checkpoint, Tensor

__version__ = "0.1.0"
__all__ = [
    "CantChunk",
    "CaseResult",
    "Checkpoint",
    "Codec",
    "Declares",
    "InvalidFile",
    "Optimizer",
    "Report",
    "Tensor",
    "Unsupported",
    "check",
    "parametrize_with_checks",
]

# Every pytest run on the machine imports this package, so nothing loads until it is asked for.
_HOMES = {
    "CantChunk": "reference.chunking",
    "CaseResult": "checking",
    "Checkpoint": "reference.tensors",
    "Codec": "reference.codecs.codec",
    "Declares": "reference.declares",
    "InvalidFile": "reference.errors",
    "Optimizer": "reference.optimizers.record",
    "Report": "checking",
    "Tensor": "reference.tensors",
    "Unsupported": "conformance.core.contract",
    "check": "checking",
    "parametrize_with_checks": "parametrizing",
}


def __getattr__(name: str) -> Any:
    if name == "reference":
        return import_module(f"{__name__}.reference")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
