"""Checking what was asked of a generated model, and filling in the rest."""

from dataclasses import dataclass
from math import fsum
from pathlib import Path

from tensorproof.generators.export.llama import LIMITS, Llama, Weight, fitted
from tensorproof.generators.export.mixes import MIXES, Mix, find_mix
from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.reference.dtypes.blocks.encoders import ENCODERS
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES, SAFETENSORS_DTYPES, canonical_name
from tensorproof.reference.packed.schemes import schemes_named
from tensorproof.reference.sizes import BYTE_UNITS, COUNT_UNITS, parse_size
from tensorproof.reference.text import brief, suggestion

FORMATS = ("safetensors", "packed", "gguf")


@dataclass(frozen=True)
class Storage:
    """How the weights are stored.

    With a `scheme`, `dtype` is that of the weights left unpacked. With a `mix`, it is the mix's usual one.
    """

    format: str
    dtype: DType
    scheme: str | None
    mix: Mix | None = None

    @property
    def name(self) -> str:
        return self.mix.name if self.mix else self.scheme or self.dtype.name

    @property
    def hidden_step(self) -> int:
        """Every width is a multiple of this."""
        if self.mix:
            return self.mix.row_step
        return 256 if self.scheme else max(self.dtype.elements, 32)

    @property
    def fitting_step(self) -> int:
        """A width that is chosen for a size is a multiple of this, so that no type of a mix falls back."""
        return 256 if self.mix else self.hidden_step

    @property
    def norm_dtype(self) -> DType:
        if self.format == "gguf":
            return DTYPES["F32"]
        return self.dtype if self.dtype.bits >= 16 else DTYPES["BF16"]

    def dtype_of(self, weight: Weight, model: Llama) -> DType:
        if weight.kind == "norm":
            return self.norm_dtype
        return self.mix.dtype_of(weight, model.layers) if self.mix else self.dtype

    def total_bytes(self, model: Llama) -> float:
        return fsum(self.bytes_of(weight, model) for weight in model.weights())

    def bytes_of(self, weight: Weight, model: Llama) -> float:
        """For a packed weight, an estimate."""
        if not self.scheme or weight.kind != "linear":
            return self.dtype_of(weight, model).stored_bytes(weight.shape)
        recipe = recipe_for(self.scheme)
        height, width = (side or extent for side, extent in zip(recipe.block, weight.shape, strict=True))
        return weight.elements * (recipe.bits + DTYPES[recipe.scale_type].bits / (height * width)) / 8


def storage_for(path: Path, format: str | None, dtype: str | None, scheme: str | None) -> Storage:
    record, mix = _dtype_and_mix(dtype) if dtype else (None, None)
    named = {".gguf": "gguf", ".safetensors": "safetensors"}.get(path.suffix.lower())
    implied = "packed" if scheme else "gguf" if record and record.is_block else "safetensors"
    format = format.lower() if format else named or implied
    if format not in FORMATS:
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}, not {brief(format)}")
    if (format == "packed" and not scheme) or (format == "gguf" and scheme):
        raise ValueError("a packed checkpoint needs a scheme, such as gptq-v1-int4, and GGUF takes none")
    if named and (scheme or named != format):
        raise ValueError(f"{path.name} names one {named} file, which cannot hold this model; name a folder")
    if mix and format != "gguf":
        raise ValueError(f"{mix.name} is a mix of ggml's block types, which only GGUF holds, not {format}")
    scheme = _one_scheme(scheme) if scheme else None
    usual = "F32" if not scheme else "F16" if recipe_for(scheme).scale_type == "F16" else "BF16"
    record = record or DTYPES[usual]
    if record not in (choices := weight_dtypes(format)):
        raise ValueError(
            f"{format} weights cannot be {record.name}; choose from {', '.join(it.name for it in choices)}"
        )
    return Storage(format, record, scheme, mix)


def check_quantizable(storage: Storage, model: Llama) -> None:
    """Every weight must be able to hold the values of the F32 model."""
    if storage.scheme:
        raise ValueError("only floats and GGUF's block types can hold the F32 model's weights, not a scheme")
    dtypes = dict.fromkeys(storage.dtype_of(weight, model) for weight in model.weights())
    if lacking := [dtype.name for dtype in dtypes if dtype.is_block and dtype.name not in ENCODERS]:
        users = f", which {storage.name} uses" if storage.mix else ""
        raise ValueError(
            f"there is no quantizer for {' or '.join(lacking)}{users}; choose from {', '.join(ENCODERS)}"
        )


def _dtype_and_mix(name: str) -> tuple[DType, Mix | None]:
    if record := DTYPES.get(canonical_name(name)):
        return record, None
    if mix := find_mix(str(name)):
        return DTYPES[mix.usual], mix
    raise ValueError(f"unknown dtype or mix {brief(name)}.{suggestion(str(name), [*DTYPES, *MIXES])}")


def weight_dtypes(format: str) -> list[DType]:
    """Without scales, narrower floats and integers would round every weight to 0."""
    usable = [
        it for it in DTYPES.values() if it.is_block or (it.floats and it.floats.signed and it.bits >= 8)
    ]
    return [
        it for it in usable if (it.ggml_id is not None if format == "gguf" else it.name in SAFETENSORS_DTYPES)
    ]


def _one_scheme(name: str) -> str:
    scheme, *others = schemes_named([name])
    if others:
        raise ValueError(f"{brief(name)} is several schemes; choose from {', '.join([scheme, *others])}")
    if scheme == "mxfp4-gptoss":
        raise ValueError("mxfp4-gptoss packs experts, which Llama lacks; mxfp4-ct has the same codes")
    if recipe_for(scheme).is_stack:
        raise ValueError(f"{scheme} packs experts, which Llama lacks")
    if scheme.startswith(("comfy", "mistral", "gguf")):
        raise ValueError(
            f"{scheme} is no scheme of the Hub's Llama checkpoints; write_checkpoint makes its files"
        )
    return scheme


def shape_for(storage: Storage, size: int | str | None, **chosen: int | None) -> Llama:
    given = {field: value for field, value in chosen.items() if value is not None}
    if size is not None and given:
        raise ValueError(f"give either the size or {', '.join(given)}, not both")
    if size is not None:
        return _fitted_to(str(size), storage)
    for field, value in given.items():
        least, most = LIMITS[field]
        if not isinstance(value, int) or not least <= value <= most:
            raise ValueError(f"{field} must be a whole number from {least:,} to {most:,}, not {brief(value)}")
    model = Llama(**given)
    if model.hidden % storage.hidden_step:
        raise ValueError(
            f"for {storage.name}, hidden must be a multiple of {storage.hidden_step}, not {model.hidden}"
        )
    return model


def _fitted_to(size: str, storage: Storage) -> Llama:
    if (stored_bytes := parse_size(size, BYTE_UNITS)) is not None:
        return fitted(stored_bytes, storage.total_bytes, storage.fitting_step)
    if (parameters := parse_size(size, COUNT_UNITS)) is not None:
        return fitted(parameters, lambda model: model.parameters, storage.fitting_step)
    raise ValueError(f"{brief(size)} is no size; give parameters, as 10M or 7B, or bytes, as 50MB or 2GiB")
