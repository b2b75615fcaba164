"""Commands as the hooks of an adapter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tensorproof.conformance.core.replies import ContractError
from tensorproof.conformance.subjects.programs.command import Command
from tensorproof.conformance.subjects.programs.output import read_index, read_output
from tensorproof.conformance.subjects.programs.products import (
    describing,
    linear,
    linear_packed,
    read_floats,
    write_layer,
)
from tensorproof.conformance.subjects.programs.saving import save
from tensorproof.conformance.subjects.programs.server import ServedCommand, Server
from tensorproof.reference.declares import Declares, declared_for
from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.dtypes.decode import decoded_shape
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.packed import read_layer
from tensorproof.reference.safetensors.reader import load_safetensors
from tensorproof.reference.safetensors.slices import Index
from tensorproof.reference.tensors import Tensor


@dataclass(frozen=True)
class Program:
    """Its hooks work in `scratch`, which the suite removes even after it has killed the worker."""

    commands: Mapping[str, Command]
    declares: Mapping[str, Declares]
    version: str | None = None

    @property
    def blind(self) -> tuple[str, ...]:
        return tuple(hook for hook, command in self.commands.items() if not command.takes("out"))

    @property
    def servers(self) -> dict[str, Server]:
        """By hook. Several may have the same."""
        commands = self.commands.items()
        return {hook: command.server for hook, command in commands if isinstance(command, ServedCommand)}

    def hooks(self, scratch: Path) -> dict[str, Any]:
        calls: dict[str, Any] = {
            "slice_safetensors": _slice,
            "dequantize": partial(_decode, self.declares.get("dequantize", Declares())),
            "quantize": _encode,
            "save_safetensors": partial(save, False),
            "save_gguf": partial(save, True),
            "dequantize_packed": partial(_unpack, self.declares.get("dequantize_packed", Declares())),
            "quantize_packed": _export,
            "linear": partial(linear, self.declares.get("linear", Declares())),
            "linear_packed": partial(linear_packed, self.declares.get("linear_packed", Declares())),
        }
        return {hook: partial(calls.get(hook, _load), it, scratch) for hook, it in self.commands.items()}

    def probe(self, scratch: Path) -> None:
        with TemporaryDirectory(dir=scratch) as folder:
            for command in self.commands.values():
                command.probe({"file": Path(folder, "absent"), "out": folder})


def _load(command: Command, scratch: Path, path: Path, **values: object) -> Any:
    folder = TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True)
    command.run({"file": path, "out": folder.name, **values})
    return read_index(folder) if command.takes("out") else {}


def _slice(command: Command, scratch: Path, path: Path, name: str, index: Index) -> Any:
    parts = [[it.start, it.stop, it.step] if isinstance(it, slice) else it for it in index]
    result = _load(command, scratch, path, name=name, index=parts)
    if name not in (tensors := getattr(result, "tensors", result)):
        raise ContractError(f"index.json must list the slice as {name!r}")
    return tensors[name]


def _convert(command: Command, scratch: Path, dtype: str, given: Array, columns: int) -> bytes:
    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        source, target = Path(folder, "input.bin"), Path(folder, "output.bin")
        source.write_bytes(given.astype(given.dtype.newbyteorder("<")).tobytes())
        command.run({"file": source, "out": target, "dtype": dtype, "rows": len(given), "columns": columns})
        return bytes(read_output(Path(folder), target.name))


def _decode(declares: Declares, command: Command, scratch: Path, dtype: str, data: Array) -> Tensor:
    shape = decoded_shape(DTYPES[dtype], data)
    is_wide = DTYPES[dtype].bits > 16 and not DTYPES[dtype].is_block
    output = dtype if is_wide else declared_for(declares, "outputs", dtype)[0]
    return Tensor(output, shape, _convert(command, scratch, dtype, data, shape[1]))


def _encode(command: Command, scratch: Path, dtype: str, values: Array) -> Tensor:
    return Tensor(dtype, values.shape, _convert(command, scratch, dtype, values, values.shape[1]))


def _unpack(
    declares: Declares, command: Command, scratch: Path, tensors: Mapping[str, Any], config: Mapping[str, Any]
) -> Tensor:
    layer = read_layer(tensors, config)
    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        source, target = Path(folder, "layer.safetensors"), Path(folder, "output.bin")
        write_layer(source, tensors, config)
        command.run({"file": source, "out": target, **describing(layer.scheme, layer.shape)})
        return read_floats(target, declared_for(declares, "outputs", layer.scheme)[0], layer.shape)


def _export(command: Command, scratch: Path, weight: Array, config: Mapping[str, Any]) -> dict[str, Tensor]:
    with TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
        source, target = Path(folder, "weight.safetensors"), Path(folder, "layer.safetensors")
        write_layer(source, {"weight": weight}, config)
        command.run({"file": source, "out": target, "rows": weight.shape[0], "columns": weight.shape[1]})
        try:
            tensors = load_safetensors(target).tensors
        except (OSError, InvalidFile) as error:
            raise ContractError(f"the program exited with 0, but {{out}} cannot be read: {error}") from None
        return {name: replace(tensor, data=bytes(tensor.data)) for name, tensor in tensors.items()}
