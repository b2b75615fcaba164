"""The arrays that a look-alike module works with, such as mlx's for `safetensors.mlx`."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from tensorproof.conformance.arrays.snapshot import view_tensor
from tensorproof.conformance.core.contract import Unsupported

# By the package that an array's type is from: what `safe_open` calls it, and what makes one from NumPy's.
_LIBRARIES = {
    "torch": ("pt", ""),
    "mlx": ("mlx", "tensorproof.conformance.subjects.adapters.mlx.arrays:mlx_array"),
    "jax": ("flax", "jax.numpy:asarray"),
    "jaxlib": ("flax", "jax.numpy:asarray"),
    "tensorflow": ("tf", "tensorflow:convert_to_tensor"),
    "paddle": ("paddle", "paddle:to_tensor"),
    "cupy": ("np", "cupy:asarray"),
    "numpy": ("np", ""),
}
# A loader that returns bytes or a `Tensor` has no arrays of its own.
_NO_LIBRARY = ("builtins", "tensorproof")


@dataclass(frozen=True)
class OwnArrays:
    library: str = "numpy"
    # The argument of `safe_open`.
    framework: str = "np"
    # As MODULE:FUNCTION. The suite makes NumPy's and torch's arrays itself.
    maker: str = ""

    @classmethod
    def imported_by(cls, module: object) -> "OwnArrays":
        """A guess, for a module that loads no file."""
        function = getattr(module, "save_file", None)
        values = [*getattr(function, "__globals__", {}).values(), *getattr(module, "__dict__", {}).values()]
        imported = {value.__name__.partition(".")[0] for value in values if isinstance(value, ModuleType)}
        library = next((name for name in _LIBRARIES if name in imported), "numpy")
        return cls(library, *_LIBRARIES[library])

    @classmethod
    def like(cls, array: object) -> "OwnArrays":
        packages = [kind.__module__.partition(".")[0] for kind in type(array).__mro__]
        if library := next((name for name in packages if name in _LIBRARIES), None):
            return cls(library, *_LIBRARIES[library])
        if packages[0] in _NO_LIBRARY:
            return cls()
        return cls(packages[0], maker=f"{type(array).__module__}:{type(array).__qualname__}")

    def make(self, array: Any) -> Any:
        """The same values in the library's own array. Raises `Unsupported` if it has no such dtype."""
        if not self.maker or not isinstance(array, np.ndarray | np.generic):
            return array
        module, _, function = self.maker.partition(":")
        made = getattr(import_module(module), function)(array)
        given, held = view_tensor("given", array), view_tensor("made", made)
        if given.dtype != held.dtype or given.byteorder != held.byteorder:
            raise Unsupported(f"{self.library} has no such array of {given.dtype}")
        return made
