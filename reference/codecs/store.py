"""Named optimizer states, each held by a codec."""

import json
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from tensorproof.reference.codecs.catalogue import CODECS
from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.footprint import contents_of
from tensorproof.reference.codecs.saving import restored, saved
from tensorproof.reference.codecs.states import Values
from tensorproof.reference.codecs.trees import flatten, rebuild
from tensorproof.reference.safetensors.reader import load_safetensors
from tensorproof.reference.safetensors.writer import save_safetensors
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.tensors import Tensor
from tensorproof.reference.text import brief, suggestion

_KEY = "tensorproof.states"
_VERSION = 1


@dataclass(frozen=True)
class Usage:
    """How many states, their elements, and the bytes that they take."""

    states: int
    elements: int
    nbytes: int

    @property
    def ratio(self) -> float:
        """The size in float32 over the size held; 1 where nothing is held."""
        return 4 * self.elements / self.nbytes if self.nbytes else 1.0


@dataclass(frozen=True)
class _Entry:
    codec: str
    shape: tuple[int, ...]
    state: Any


class StateStore(MutableMapping[str, Values]):
    """Arrays go in encoded, and come out as float32 in their own shape.

    `codec` names the one of `codecs` that new states use, unless `put` names another.
    """

    def __init__(self, codec: str = "dynamic8", codecs: Mapping[str, Codec] = CODECS) -> None:
        self._codecs = dict(codecs)
        self._default = self._meant(codec)
        self._entries: dict[str, _Entry] = {}

    def put(self, name: str, values: Any, codec: str | None = None) -> None:
        """A state that is replaced keeps its codec, unless one is named. On an error it stays as it was."""
        if not isinstance(name, str):
            raise TypeError(f"a state's name is a str, not {brief(name)}")
        if codec is None:
            codec = self._entries[name].codec if name in self._entries else self._default
        codec = self._meant(codec)
        array = np.asarray(values).astype(np.float32, order="C", casting="same_kind")
        coder = self._codecs[codec]
        if not coder.signed and np.any(array < 0):
            raise ValueError(f"state {brief(name)} has negative values, and {codec} is unsigned")
        self._entries[name] = _Entry(codec, array.shape, coder.encode(array.reshape(-1)))

    def __setitem__(self, name: str, values: Any) -> None:
        self.put(name, values)

    def __getitem__(self, name: str) -> Values:
        entry = self._entries[name]
        values = np.array(self._codecs[entry.codec].decode(entry.state), np.float32)
        if values.size != prod(entry.shape):
            raise ValueError(f"state {brief(name)} of shape {brief(entry.shape)} has {values.size:,} values")
        return values.reshape(entry.shape)

    def __delitem__(self, name: str) -> None:
        del self._entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def nbytes(self) -> int:
        return self._usage(list(self._entries.values())).nbytes

    @property
    def ratio(self) -> float:
        return self._usage(list(self._entries.values())).ratio

    def breakdown(self) -> dict[str, Usage]:
        entries = self._entries.values()
        used = dict.fromkeys(entry.codec for entry in entries)
        return {codec: self._usage([it for it in entries if it.codec == codec]) for codec in used}

    def save(self, path: StrPath) -> None:
        """Write the states, still encoded, to one safetensors file."""
        tensors: dict[str, Any] = {}
        states = []
        for name, entry in self._entries.items():
            tree = flatten(saved(self._codecs[entry.codec], entry.state), name, tensors)
            states.append({"name": name, "codec": entry.codec, "shape": entry.shape, "state": tree})
        index = {"version": _VERSION, "codec": self._default, "states": states}
        save_safetensors(path, tensors, {_KEY: json.dumps(index)})

    @classmethod
    def load(cls, path: StrPath, codecs: Mapping[str, Codec] = CODECS) -> Self:
        """`codecs` must hold those that the store was saved with. A bad file raises `ValueError`."""
        checkpoint = load_safetensors(path)
        if _KEY not in (metadata := checkpoint.metadata or {}):
            raise ValueError(f"{path} is no state store: its metadata lacks {_KEY}")
        try:
            index = json.loads(metadata[_KEY])
            if index["version"] != _VERSION:
                raise ValueError(f"it has version {brief(index['version'])}; this release reads {_VERSION}")
            store = cls(index["codec"], codecs)
            store._known(index["codec"])  # A name in a file must be exact.
            for record in index["states"]:
                store._restore(record, checkpoint.tensors)
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            reason = f"it lacks {brief(error.args[0])}" if isinstance(error, KeyError) else error
            raise ValueError(f"the state store {path} cannot be read: {reason}") from None
        return store

    def _restore(self, record: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        name, shape, codec = record["name"], tuple(record["shape"]), self._known(record["codec"])
        if not isinstance(name, str) or name in self._entries:
            raise ValueError(f"the name {brief(name)} is repeated, or no string")
        if not all(type(extent) is int and extent >= 0 for extent in shape):
            raise ValueError(f"state {brief(name)} has the shape {brief(shape)}")
        state = restored(self._codecs[codec], rebuild(record["state"], tensors))
        self._entries[name] = _Entry(codec, shape, state)

    def _meant(self, codec: str) -> str:
        """Codecs such as `bf16` are named for dtypes, so letter case counts only where it tells two apart."""
        if codec in self._codecs:
            return codec
        alike = [name for name in self._codecs if str(name).lower() == str(codec).lower()]
        return self._known(alike[0] if len(alike) == 1 else codec)

    def _known(self, codec: str) -> str:
        if codec not in self._codecs:
            hint = suggestion(str(codec), self._codecs) or f" There are: {', '.join(self._codecs)}."
            raise ValueError(f"no codec is called {brief(codec)}.{hint}")
        return codec

    def _usage(self, entries: list[_Entry]) -> Usage:
        return Usage(len(entries), sum(prod(it.shape) for it in entries), sum(map(self._size, entries)))

    def _size(self, entry: _Entry) -> int:
        codec = self._codecs[entry.codec]
        return int(codec.nbytes(entry.state)) if codec.nbytes else contents_of(codec, entry.state).nbytes
