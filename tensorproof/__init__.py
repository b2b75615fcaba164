"""A conformance suite for model-weight code. These are the names that an adapter needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tensorproof.conformance.contract import Codec, Unsupported
    from tensorproof.reference.declares import Declares
    from tensorproof.reference.errors import InvalidFile
    from tensorproof.reference.tensors import Checkpoint, Tensor

__version__ = "0.1.0"
__all__ = ["Checkpoint", "Codec", "Declares", "InvalidFile", "Tensor", "Unsupported"]

# Every pytest run on the machine imports this package, so nothing loads until it is asked for.
_HOMES = {
    "Checkpoint": "reference.tensors",
    "Codec": "conformance.contract",
    "Declares": "reference.declares",
    "InvalidFile": "reference.errors",
    "Tensor": "reference.tensors",
    "Unsupported": "conformance.contract",
}


def __getattr__(name: str) -> Any:
    if name == "reference":
        return import_module(f"{__name__}.reference")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
