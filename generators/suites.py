"""The table of suites. The catalogue, the markers, the summary's rows and the rules in docs/ follow from it.

A suite is a row here, a folder of its name beside this file, and another in conformance/suites/.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tensorproof.reference.dtypes.table import DTYPES


@dataclass(frozen=True)
class Marker:
    """A name by which `-m` selects cases."""

    meaning: str
    # Its cases are slow, so they run only when `-m` names it.
    is_on_request: bool = False

    @property
    def description(self) -> str:
        return f"{self.meaning}; only when named" if self.is_on_request else self.meaning


@dataclass(frozen=True)
class RulePage:
    """A page of docs/rules/, on the cases whose ids start with one of the prefixes."""

    subjects: str
    prefixes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Suite:
    # The modules of its folder here that register cases.
    cases: tuple[str, ...]
    # For each family of its cases, the module of its folder in conformance/suites/ that has the `CHECKER`.
    checkers: Mapping[str, str]
    markers: Mapping[str, Marker]
    # The rows of the summary. Each holds the ids that start with one of its prefixes.
    areas: Mapping[str, tuple[str, ...]]
    pages: Mapping[str, RulePage] = field(default_factory=dict)


_SAFETENSORS = ("lengths", "syntax", "names", "metadata", "dtypes", "shapes", "offsets", "sweeps")
_GGUF = ("header", "cuts", "values", "keys", "placement", "descriptions", "types", "sweeps")

SUITES = {
    "loaders": Suite(
        cases=(
            *(f"safetensors.{module}" for module in _SAFETENSORS),
            *(f"gguf.{module}" for module in _GGUF),
            *("shards", "splits", "properties", "large", "slices", "leaks"),
        ),
        checkers={"loader": "checker", "large": "large", "slice": "slices", "leak": "leaks"},
        markers={
            "safetensors": Marker("the fixed cases for load_safetensors and load_safetensors_dir"),
            "gguf": Marker("the fixed cases for load_gguf and load_gguf_split"),
            "slice": Marker("the cases for slice_safetensors"),
            "property": Marker("seeded searches through generated inputs, those for codecs included"),
            "large": Marker(
                "files past 4 GiB, kernels past 2^31 elements, and products of real size", is_on_request=True
            ),
        },
        areas={
            "safetensors lengths, cuts": ("st.basic", "st.file.", "st.len."),
            "safetensors JSON": ("st.json.", "st.entry."),
            "safetensors names, metadata": ("st.name.", "st.meta."),
            "safetensors dtypes": ("st.dtype.", "st.value."),
            "safetensors shapes, offsets": ("st.shape.", "st.offsets."),
            "safetensors sweeps, reloads": ("st.sweep.", "st.lifetime."),
            "GGUF header": ("gguf.basic", "gguf.version.", "gguf.endian.", "gguf.magic.", "gguf.count."),
            "GGUF cuts": ("gguf.cut.", "gguf.tail."),
            "GGUF metadata": ("gguf.value.", "gguf.string.", "gguf.array.", "gguf.key."),
            "GGUF alignment, offsets": ("gguf.align.", "gguf.offset."),
            "GGUF names, extents": ("gguf.name.", "gguf.dims.", "gguf.block."),
            "GGUF types": ("gguf.type.",),
            "GGUF sweeps, reloads": ("gguf.sweep.", "gguf.lifetime."),
            "safetensors shards": ("shard.",),
            "split GGUF": ("split.",),
            "generated files": ("st.property.", "gguf.property."),
            "slices": ("slice.",),
        },
        pages={
            "safetensors": RulePage("safetensors loaders", ("st.", "shard.", "slice.")),
            "gguf": RulePage("GGUF loaders", ("gguf.", "split.")),
        },
    ),
    "writers": Suite(
        cases=("cases", "metadata"),
        checkers={"writer": "checker"},
        markers={"writer": Marker("the cases for save_safetensors and save_gguf")},
        areas={"writing safetensors": ("writer.st.",), "writing GGUF": ("writer.gguf.",)},
        pages={"writers": RulePage("writers", ("writer.",))},
    ),
    "decode": Suite(
        cases=("cases", "device"),
        checkers={"decode": "checker", "device": "device.checker"},
        markers={
            "decode": Marker(
                "the cases for dequantize, dequantize_into, quantize, and loaders that return floats"
            )
        },
        areas={
            "decoding plain types": tuple(
                f"decode.{dtype.slug}" for dtype in DTYPES.values() if not dtype.is_block
            ),
            "decoding block types": ("decode.",),
            "quantizing": ("quantize.",),
            "on a device": ("device.",),
        },
        pages={"decoding": RulePage("decoders and encoders", ("decode.", "quantize.", "device."))},
    ),
    "packed": Suite(
        cases=("cases", "exports"),
        checkers={"packed": "checker", "export": "exporters.checker"},
        markers={"packed": Marker("the cases for dequantize_packed and quantize_packed")},
        areas={"packed layers": ("packed.",), "exporting layers": ("export.",)},
        pages={"packed": RulePage("packed layers", ("packed.", "export."))},
    ),
    "matmul": Suite(
        cases=("cases",),
        checkers={"matmul": "checker"},
        markers={"matmul": Marker("the cases for linear and linear_packed")},
        areas={"matrix products": ("matmul.",)},
        pages={"matmul": RulePage("matrix products", ("matmul.",))},
    ),
    "codecs": Suite(
        cases=("cases",),
        checkers={"codec": "checker"},
        markers={"codec": Marker("the laws and measurements for CODECS")},
        areas={"codec quality": ("codec.quality.",), "codec laws": ("codec.",)},
        pages={"codecs": RulePage("codecs", ("codec.",))},
    ),
    "optimizers": Suite(
        cases=("cases",),
        checkers={"optimizer": "checker"},
        markers={"optimizer": Marker("the laws and measurements for OPTIMIZERS")},
        areas={"optimizer quality": ("optimizer.quality.",), "optimizer laws": ("optimizer.",)},
        pages={"optimizers": RulePage("optimizers", ("optimizer.",))},
    ),
    "bench": Suite(
        cases=("cases",),
        checkers={"bench": "checker"},
        markers={"bench": Marker("benchmarks", is_on_request=True)},
        areas={"benchmarks": ("bench.",)},
    ),
    "user_model": Suite(
        cases=(),
        checkers={"file": "checker", "packed-file": "packed", "matmul-file": "products"},
        markers={"file": Marker("the cases of --file")},
        areas={"your files": ("file/",)},
    ),
}

MARKERS = {name: marker for suite in SUITES.values() for name, marker in suite.markers.items()}
