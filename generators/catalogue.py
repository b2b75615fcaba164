"""Every case, grouped into the areas of the summary."""

from importlib import import_module

from tensorproof.generators.cases import REGISTERED, Case
from tensorproof.reference.dtypes.table import DTYPES

# Raise this when the bytes or the verdict of a released case change.
CORPUS_VERSION = 1

_MODULES = {
    "loaders.safetensors.": (
        "lengths",
        "syntax",
        "names",
        "metadata",
        "dtypes",
        "shapes",
        "offsets",
        "sweeps",
    ),
    "loaders.gguf.": ("header", "cuts", "values", "keys", "placement", "descriptions", "types", "sweeps"),
    "loaders.": ("shards", "splits", "properties", "large", "slices"),
    "writers.": ("cases", "metadata"),
    "decode.": ("cases", "device"),
    "packed.": ("cases",),
    "codecs.": ("cases",),
    "bench.": ("cases",),
}

# An area holds the ids that start with one of its prefixes.
AREAS = {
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
    "writing safetensors": ("writer.st.",),
    "writing GGUF": ("writer.gguf.",),
    "decoding plain types": tuple(f"decode.{it.slug}" for it in DTYPES.values() if not it.is_block),
    "decoding block types": ("decode.",),
    "quantizing": ("quantize.",),
    "on a device": ("device.",),
    "packed layers": ("packed.",),
    "codec quality": ("codec.quality.",),
    "codec laws": ("codec.",),
    "benchmarks": ("bench.",),
    "your files": ("file/",),
}


def area_of(case_id: str) -> str:
    return next(area for area, prefixes in AREAS.items() if case_id.startswith(prefixes))


def _collect() -> dict[str, Case]:
    for package, modules in _MODULES.items():
        for module in modules:
            import_module(f"tensorproof.generators.{package}{module}")
    order = {area: index for index, area in enumerate(AREAS)}
    return dict(sorted(REGISTERED.items(), key=lambda item: order[area_of(item[0])]))


CATALOGUE = _collect()
