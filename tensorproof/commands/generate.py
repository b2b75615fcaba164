"""`tensorproof generate`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tensorproof.commands.errors import fail, unwind_on_signals

generate = typer.Typer(no_args_is_help=True, help="Write fixtures for other projects.")

Words = list[str] | None


@generate.command()
def corpus(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    formats: Annotated[Words, Option("--format", help="safetensors, gguf, decode, packed or codec.")] = None,
    verdicts: Annotated[
        Words, Option("--verdict", help="accept, optional, reject, strict or either.")
    ] = None,
    dtypes: Annotated[Words, Option("--dtype", help="Only the cases of this dtype, such as Q4_K.")] = None,
    full: Annotated[bool, Option("--full", help="Add the exhaustive sweeps: over 1 GB.")] = False,
) -> None:
    """Write the cases as plain files, with a JSON manifest. Each filter may be repeated."""
    from tensorproof.generators.export.corpus import write_corpus

    with _writing(folder):
        _say(
            write_corpus(
                folder, formats=formats or (), verdicts=verdicts or (), dtypes=dtypes or (), full=full
            )
        )


@generate.command()
def model(
    path: Annotated[Path, Argument(help="A new or empty folder, or a new .gguf or .safetensors file.")],
    format: Annotated[str | None, Option(help="safetensors, packed or gguf. The rest implies it.")] = None,
    dtype: Annotated[
        str | None,
        Option(help="That of the weights, such as BF16 or Q4_K, or a mix, such as Q4_K_M. Usually F32."),
    ] = None,
    scheme: Annotated[str | None, Option(help="That of a packed checkpoint, such as awq-int4.")] = None,
    size: Annotated[str | None, Option(help="Parameters (10M, 7B) or bytes (50MB, 2GiB).")] = None,
    layers: Annotated[int | None, Option(help="Usually 2.")] = None,
    hidden: Annotated[int | None, Option(help="The width. Usually 256.")] = None,
    vocab: Annotated[int | None, Option(help="The number of tokens. Usually 512.")] = None,
    shards: Annotated[int, Option(help="The number of weight files.")] = 1,
    seed: Annotated[int, Option(help="Another seed gives other weights.")] = 0,
    quantize: Annotated[
        bool, Option("--quantize", help="A block type holds the F32 model's weights, not random codes.")
    ] = False,
) -> None:
    """Write a Llama-shaped model with random weights, which loads and runs."""
    from tensorproof.generators.export.model import write_model

    with _writing(path):
        _say(
            write_model(
                path,
                format=format,
                dtype=dtype,
                scheme=scheme,
                size=size,
                layers=layers,
                hidden=hidden,
                vocab=vocab,
                shards=shards,
                seed=seed,
                quantize=quantize,
            )
        )


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    unwind_on_signals()
    try:
        yield
    except ValueError as error:
        fail(str(error))
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}")


def _say(written: Path) -> None:
    from tensorproof.reference.text import printable

    print(f"Wrote {printable(str(written))}", file=sys.stderr)
