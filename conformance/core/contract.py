"""The table of hooks: what an adapter may define.

The limits of a call, the forms of programs, `tensorproof init` and the tables in docs/ follow from it.
"""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Literal

from tensorproof.conformance.core.work import ARRAYS, PACKED_LAYER, TRAINING, VALID_FILE, Work

if TYPE_CHECKING:
    from tensorproof.generators.cases import Case


@dataclass(frozen=True, kw_only=True)
class HookRecord:
    # Those of the function. A hook without any is a mapping.
    parameters: tuple[str, ...]
    # What it is to do, as the end of "The hook ...".
    duty: str
    # The ids of its basic cases. A word in capitals stands for any.
    basic: tuple[str, ...]
    # The limits of an ordinary call.
    work: Work
    # The field of `Declares` that says which of its basic cases must work.
    features: Literal["dtypes", "schemes"] = "dtypes"
    # It is given arrays of the dtypes that it declares, and of no others.
    is_kernel: bool = False
    # It is given torch's tensors, whatever `arrays` is declared.
    needs_torch: bool = False
    # Those that a program's command must have. Without any, no program can be this hook.
    placeholders: tuple[str, ...] = ()
    # Where docs/ describes it.
    page: str

    def is_basic(self, case: "Case") -> bool:
        """Whether the case is one of those that a hook must get a result for, if it does anything."""
        patterns = (re.sub("[A-Z]+", "*", case_id) for case_id in self.basic)
        return case.twin is None and any(fnmatchcase(case.id, pattern) for pattern in patterns)


def _loader(source: str, basic: str) -> HookRecord:
    return HookRecord(
        parameters=("path",),
        duty=f"returns the tensors of {source}",
        basic=(basic,),
        work=VALID_FILE,
        placeholders=("file",),
        page="loaders.md",
    )


def _writer(container: str, prefix: str) -> HookRecord:
    return HookRecord(
        parameters=("path", "tensors", "metadata"),
        duty=f"writes a {container} file",
        basic=(f"writer.{prefix}.basic", f"writer.{prefix}.dtype.DTYPE"),
        work=ARRAYS,
        placeholders=("file", "out"),
        page="loaders.md#writers",
    )


HOOKS = {
    "load_safetensors": _loader("a safetensors file", basic="st.basic"),
    "load_safetensors_dir": _loader("a folder of shards", basic="shard.basic"),
    "load_gguf": _loader("a GGUF file", basic="gguf.basic"),
    "load_gguf_split": _loader("a split set, given its first part", basic="split.basic"),
    "slice_safetensors": HookRecord(
        parameters=("path", "name", "index"),
        duty="returns a part of one tensor",
        basic=("slice.basic", "slice.dtype.DTYPE"),
        work=ARRAYS,
        placeholders=("file", "name", "index", "out"),
        page="loaders.md#slices",
    ),
    "save_safetensors": _writer("safetensors", prefix="st"),
    "save_gguf": _writer("GGUF", prefix="gguf"),
    "dequantize": HookRecord(
        parameters=("dtype", "data"),
        duty="returns the values of rows of stored bytes",
        basic=("decode.DTYPE",),
        work=ARRAYS,
        is_kernel=True,
        placeholders=("file", "out"),
        page="decoding.md",
    ),
    "dequantize_into": HookRecord(
        parameters=("dtype", "data", "out"),
        duty="writes the values of rows of stored bytes to an array",
        basic=("decode.DTYPE",),
        work=ARRAYS,
        is_kernel=True,
        page="decoding.md",
    ),
    "quantize": HookRecord(
        parameters=("dtype", "values"),
        duty="returns the stored bytes of rows of float32",
        basic=("quantize.DTYPE",),
        work=ARRAYS,
        is_kernel=True,
        placeholders=("file", "out"),
        page="decoding.md#encoders",
    ),
    "dequantize_packed": HookRecord(
        parameters=("tensors", "config"),
        duty="returns the weight of a packed layer",
        basic=("packed.SCHEME",),
        work=PACKED_LAYER,
        features="schemes",
        placeholders=("file", "out"),
        page="packed.md",
    ),
    "quantize_packed": HookRecord(
        parameters=("weight", "config"),
        duty="returns the tensors of a packed layer",
        basic=("export.SCHEME",),
        work=PACKED_LAYER,
        features="schemes",
        placeholders=("file", "out"),
        page="quantizers.md#exporters",
    ),
    "linear": HookRecord(
        parameters=("dtype", "data"),
        duty="returns a callable that multiplies by rows of stored bytes",
        basic=("matmul.DTYPE",),
        work=PACKED_LAYER,
        is_kernel=True,
        placeholders=("file", "x", "out"),
        page="matmul.md",
    ),
    "linear_packed": HookRecord(
        parameters=("tensors", "config"),
        duty="returns a callable that multiplies by a packed layer",
        basic=("matmul.SCHEME",),
        work=PACKED_LAYER,
        features="schemes",
        placeholders=("file", "x", "out"),
        page="matmul.md",
    ),
    "CODECS": HookRecord(
        parameters=(),
        duty="maps names to Codec records",
        basic=("codec.basic/NAME",),
        work=ARRAYS,
        page="codecs.md",
    ),
    "OPTIMIZERS": HookRecord(
        parameters=(),
        duty="maps names to Optimizer records",
        basic=("optimizer.basic/NAME",),
        work=TRAINING,
        needs_torch=True,
        page="optimizers.md",
    ),
}


def signature_of(hook: str) -> str:
    parameters = HOOKS[hook].parameters
    return f"{hook}({', '.join(parameters)})" if parameters else hook


class Unsupported(Exception):
    """Raised by a hook that lacks a feature. It excuses nothing that is declared or mandatory."""
