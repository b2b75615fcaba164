"""`tensorproof dequantize`."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from tensorproof.commands.errors import fail, unwind_on_signals
from tensorproof.commands.output import Force, check_paths

_DTYPES = {
    **dict.fromkeys(("f32", "fp32", "float32"), "F32"),
    **dict.fromkeys(("f16", "fp16", "float16"), "F16"),
    **dict.fromkeys(("bf16", "bfloat16"), "BF16"),
}
_MOST_NAMED = 20


def dequantize(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A GGUF file, or a checkpoint folder with its config.json.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The safetensors file to write.")],
    dtype: Annotated[str, typer.Option(help="F32, F16 or BF16.")] = "F32",
    max_memory: Annotated[
        str, typer.Option(metavar="SIZE", help="The most memory for tensor data, such as 64M or 2GB.")
    ] = "256M",
    only: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Only the tensors with such names. Repeatable.")
    ] = None,
    force: Force = False,
) -> None:
    """Decode a quantized model to plain floats: the expected values for a real model."""
    from tensorproof.conformance.core.progress import progress_bar
    from tensorproof.conformance.session.outputs import DEQUANTIZED, Output, is_dequantized
    from tensorproof.reference.chunking import CantChunk
    from tensorproof.reference.packed.convert import Conversion, WrongRequest
    from tensorproof.reference.text import counted, printable

    name, budget = _dtype(dtype), _size(max_memory)
    if os.path.isdir(out):
        fail(f"{out} is a folder; name the file to write")
    unwind_on_signals()
    try:
        conversion = Conversion(source, name, budget, only or ())
        check_paths([Output("the output", out, is_dequantized)], conversion.inputs, force)
        with progress_bar(printable(out.name), conversion.size) as advance:
            conversion.write(out, advance, DEQUANTIZED)
    except OSError as error:
        is_scratch = error.filename is None or str(error.filename).endswith(".tmp")
        fail(f"{out if is_scratch else error.filename}: {error.strerror}")
    except CantChunk as error:
        fail(f"--max-memory {max_memory}: {error}")
    except WrongRequest as error:
        fail(str(error))
    except ValueError as error:
        # An invalid file names itself.
        fail(f"{source}: {str(error).removeprefix(f'{source.name}: ')}", 1)
    _warn(+conversion.non_finite, "decoded to NaN or infinity")
    _warn(+conversion.overflows, f"overflowed {name} to infinity")
    summary = f"Wrote {counted(len(conversion), 'tensor')} ({counted(conversion.size, 'byte')}) to {out}."
    print(printable(summary), file=sys.stderr)


def _warn(counts: Counter[str], fate: str) -> None:
    from tensorproof.reference.text import abridged, counted

    if counts:
        tensors = abridged([f"{count:,} in {name!r}" for name, count in counts.items()], _MOST_NAMED)
        print(f"Warning: {counted(counts.total(), 'value')} {fate}: {', '.join(tensors)}.", file=sys.stderr)


def _dtype(text: str) -> str:
    return _DTYPES.get(text.lower()) or fail(f"--dtype is F32, F16 or BF16, not {text!r}")


def _size(text: str) -> int:
    from tensorproof.reference.sizes import MEMORY_UNITS, parse_size

    if (size := parse_size(text, MEMORY_UNITS)) is None:
        fail(f"--max-memory is a size such as 64M, 500MB or 2GiB, not {text!r}")
    return int(size)
