"""The `bench.*` cases. They run only when `-m` names them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tensorproof.generators.bench import inputs, products
from tensorproof.generators.cases import GGUF, SAFETENSORS, Case, Format, Verdict, register
from tensorproof.generators.matmul.cases import SOURCES, basic_id
from tensorproof.generators.matmul.sources import Source
from tensorproof.reference.declares import PRECISIONS
from tensorproof.reference.dtypes.table import DTYPES, SMALL_FLOATS

# The outputs of Llama 3 8B's layers for attention and for feeding forward, and the batch sizes of each.
# A large batch is bound by arithmetic, whose rate the smaller layer shows as well.
_LAYERS = {"": (4096, (1, 16, 512)), "ffn-": (14336, (1, 16))}


@dataclass(frozen=True, kw_only=True)
class BenchCase(Case):
    hook: str
    verdict: Verdict = Verdict.OPTIONAL
    authority: str = "a measurement, of a result that must equal the reference's"
    family: ClassVar[str] = "bench"
    demands: ClassVar[Mapping[Verdict, str]] = {
        Verdict.OPTIONAL: "It is timed if the subject passes its checks and is right on this input too."
    }

    @property
    def hooks(self) -> tuple[str, ...]:
        return (self.hook,)

    @property
    def marker(self) -> str:
        return "bench"

    @property
    def extension(self) -> str:
        return "bin"

    @property
    def action(self) -> str:
        """The second word of the id: open, load, save, decode, matmul, codec or optimizer."""
        return self.rule.split(".")[1]

    def growth(self, parts: int) -> int:
        """How many times the work of one part so many are."""
        return parts


@dataclass(frozen=True, kw_only=True)
class FileBench(BenchCase):
    format: Format
    dtype: str
    make: Callable[[str, int], inputs.Contents]

    @property
    def dtype_name(self) -> str:
        return self.dtype

    @property
    def extension(self) -> str:
        return self.format.name


@dataclass(frozen=True, kw_only=True)
class DecodeBench(BenchCase):
    """`output` is the type of `out`, or empty for `dequantize`."""

    dtype: str
    output: str = ""

    @property
    def dtype_name(self) -> str:
        return self.dtype


@dataclass(frozen=True, kw_only=True)
class MatmulBench(BenchCase):
    """`batch` rows by a layer of so many `outputs`."""

    authority: str = "a measurement, of a result that must be right by the rule for matrix products"
    source: Source
    batch: int
    outputs: int

    @property
    def dtype_name(self) -> str:
        return self.source.dtype_name

    @property
    def scheme_name(self) -> str:
        return self.source.scheme_name

    def growth(self, parts: int) -> int:
        return products.outputs_in(parts, self.outputs) // products.outputs_in(1, self.outputs)


@dataclass(frozen=True, kw_only=True)
class CodecBench(BenchCase):
    is_for_each_name: ClassVar[bool] = True
    direction: Literal["encode", "decode"]
    codec: str = ""


@dataclass(frozen=True, kw_only=True)
class OptimizerBench(BenchCase):
    is_for_each_name: ClassVar[bool] = True
    optimizer: str = ""


def _add_file(action: str, container: Format, variant: str, summary: str, **details: Any) -> None:
    case_id = f"bench.{action}.{container.name}/{variant}"
    hook = f"save_{container.name}" if action == "save" else container.hook
    register(FileBench(id=case_id, summary=summary, hook=hook, format=container, **details))


def _add_decoding(dtype: str) -> None:
    rule = f"bench.decode.{DTYPES[dtype].slug}"
    summary = f"{dtype}: decoding 16 million elements or more"
    register(DecodeBench(id=rule, summary=f"{summary} to a new array.", hook="dequantize", dtype=dtype))
    for output in PRECISIONS:
        register(
            DecodeBench(
                id=f"{rule}/into-{output.lower()}",
                summary=f"{summary} into an {output} buffer.".replace("an B", "a B"),
                hook="dequantize_into",
                dtype=dtype,
                output=output,
            )
        )


def _add_products(source: Source) -> None:
    # Experts are narrower than a feed-forward layer.
    for prefix in [""] if source.usual_experts else _LAYERS:
        outputs, batches = _LAYERS[prefix]
        layer = f"{products.EXPERTS} experts" if source.usual_experts else "a layer"
        for batch in batches:
            case = MatmulBench(
                id=f"bench.{basic_id(source.feature)}/{prefix}m{batch}",
                summary=f"{source.feature}: M={batch}, by {layer} of {outputs:,} x {inputs.COLUMNS:,}.",
                hook=source.hook,
                source=source,
                batch=batch,
                outputs=outputs,
            )
            register(case)


_add_file("open", GGUF, "vocabulary", "A header with 151,936 tokens.", dtype="F32", make=inputs.vocabulary)
for _format in (SAFETENSORS, GGUF):
    _add_file("open", _format, "tensors", "10,240 tiny tensors.", dtype="F32", make=inputs.many_tensors)
for _format, _dtype in ((SAFETENSORS, "F32"), (SAFETENSORS, "BF16"), (GGUF, "F32"), (GGUF, "Q4_K")):
    _summary = f"64 matrices of {_dtype}, each read to its end."
    _add_file("load", _format, DTYPES[_dtype].slug, _summary, dtype=_dtype, make=inputs.weights)
for _format in (SAFETENSORS, GGUF):
    _add_file("save", _format, "f32", "64 matrices of F32.", dtype="F32", make=inputs.weights)
for _record in DTYPES.values():
    if _record.is_block or _record in SMALL_FLOATS:
        _add_decoding(_record.name)
for _source in SOURCES:
    _add_products(_source)
for _direction in ("encode", "decode"):
    _summary = f"A codec's {_direction}, on 16 million values or more."
    register(
        CodecBench(id=f"bench.codec.{_direction}", summary=_summary, hook="CODECS", direction=_direction)
    )
register(
    OptimizerBench(
        id="bench.optimizer.step",
        summary="An optimizer's step, on 64 matrices with 16 million elements or more.",
        hook="OPTIMIZERS",
    )
)
