"""A command as the hook `linear` or `linear_packed`."""

import json
import shutil
import weakref
from collections.abc import Mapping, Sequence
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from tensorproof.conformance.core.contract import Unsupported
from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.subjects.programs.command import Command
from tensorproof.conformance.subjects.programs.output import read_output
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import decoded_shape
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import read_layer
from tensorproof.reference.packed.arrays import dtype_of
from tensorproof.reference.products.arithmetic import arithmetic_of
from tensorproof.reference.safetensors.writer import save_safetensors
from tensorproof.reference.tensors import Tensor


class Product:
    """Runs the command for each `x`. The folder of its weights lives as long as this does."""

    def __init__(
        self, declares: Declares, command: Command, scratch: Path, kind: str, shape: Sequence[int], file: str
    ) -> None:
        """`kind` is the dtype or the scheme of the weights, which the caller writes to `self.weights`."""
        if len(shape) > 2 and not command.takes("experts"):
            raise Unsupported("the command has no {experts}, so it takes no stack of experts")
        self._declares, self._command, self._kind = declares, command, kind
        self._values, self._rows = describing(kind, shape), shape[-2]
        self.weights = Path(mkdtemp(dir=scratch), file)
        weakref.finalize(self, shutil.rmtree, self.weights.parent, ignore_errors=True)

    def __call__(self, x: Array, experts: Array | None = None) -> Tensor:
        with TemporaryDirectory(dir=self.weights.parent, ignore_cleanup_errors=True) as folder:
            paths = {name: Path(folder, f"{name}.bin") for name in ("x", "experts", "out")}
            _write(paths["x"], x)
            if self._command.takes("experts"):
                # A matrix is a stack of one.
                _write(paths["experts"], np.zeros(len(x), np.int32) if experts is None else experts)
            given = {"file": self.weights, "batch": len(x), "input": dtype_of(x)}
            self._command.run({**self._values, **paths, **given})
            output = arithmetic_of(self._declares, self._kind, dtype_of(x), len(x)).outputs[0]
            return read_floats(paths["out"], output, (len(x), self._rows))


def linear(declares: Declares, command: Command, scratch: Path, dtype: str, data: Array) -> Product:
    product = Product(declares, command, scratch, dtype, decoded_shape(DTYPES[dtype], data), "weights.bin")
    _write(product.weights, data)
    return product


def linear_packed(
    declares: Declares, command: Command, scratch: Path, tensors: Mapping[str, Any], config: Mapping[str, Any]
) -> Product:
    layer = read_layer(tensors, config)
    product = Product(declares, command, scratch, layer.scheme, layer.shape, "weights.safetensors")
    write_layer(product.weights, tensors, config)
    return product


def describing(kind: str, shape: Sequence[int]) -> dict[str, object]:
    """The placeholders for weights of this dtype or scheme. A matrix is a stack of one."""
    return {"dtype": kind, "rows": shape[-2], "columns": shape[-1], "stack": prod(shape[:-2])}


def write_layer(path: Path, tensors: Mapping[str, Any], config: Mapping[str, Any]) -> None:
    save_safetensors(path, tensors, {"config": json.dumps(config)})


def read_floats(path: Path, dtype: str, shape: tuple[int, ...]) -> Tensor:
    data = bytes(read_output(path.parent, path.name))
    if len(data) != (size := DTYPES[dtype].stored_bytes(shape)):
        raise ContractError(
            f"the program wrote {len(data):,} bytes to {{out}}, but {dtype} {list(shape)} takes {size:,}"
        )
    return Tensor(dtype, shape, data)


def _write(path: Path, array: Array) -> None:
    """As unsigned items, since the types of ml_dtypes have no byte order."""
    path.write_bytes(array.view(f"u{array.itemsize}").astype(f"<u{array.itemsize}", copy=False).tobytes())
