"""The names of the schemes. `ct` stands for compressed-tensors."""

from collections.abc import Collection

from tensorproof.reference.text import brief, suggestion

GPTQ_BITS = (2, 3, 4, 8)
CT_BITS = (1, 2, 3, 4, 5, 6, 7, 8)
MLX_BITS = (1, 2, 3, 4, 5, 6, 8)

# Schemes that a release adds go in a new edition, so that no declaration grows behind its author's back.
EDITIONS = (
    (
        *(f"fp8-tensor{flavour}" for flavour in ("", "-ct", "-modelopt")),
        *(f"fp8-channel{flavour}" for flavour in ("-ct", "-modelopt")),
        *(f"fp8-block{flavour}" for flavour in ("", "-ue8m0", "-ct", "-modelopt")),
        *("nvfp4-modelopt", "nvfp4-ct"),
        *("mxfp4-gptoss", "mxfp4-ct"),
        *("mxfp8-modelopt", "mxfp8-ct", "mxfp8-transformers"),
        *("bnb-nf4", "bnb-fp4"),
        *(f"gptq-v{version}-int{bits}" for version in (1, 2) for bits in GPTQ_BITS),
        "awq-int4",
        *(f"ct-int{bits}" for bits in CT_BITS),
        "ct-unpacked-int8",
        *(f"mlx-affine-int{bits}" for bits in MLX_BITS[1:]),
        *("mlx-mxfp4", "mlx-mxfp8", "mlx-nvfp4"),
    ),
    (
        *("gptqmodel-fp8", "mistral-fp8", "fbgemm-fp8", "deepseek-v4-fp8", "deepseek-v4-fp4"),
        *("comfy-scaled-fp8", "comfy-fp8", "comfy-int8"),
        *("torchao-int8", "torchao-fp8"),
        *("quark-fp8", "quark-int8", "quark-mxfp4", "quark-uint4"),
        *("autoround-gptq-v1", "autoround-gptq-v2", "autoround-awq"),
        *("mlx-affine-int1", "mlx-nvfp4-global", "bnb-int8"),
        *("modelopt-experts", "ct-experts", "bnb-experts"),
        "gguf-scaled",
    ),
)
SCHEMES = tuple(scheme for edition in EDITIONS for scheme in edition)


def schemes_named(names: Collection[str]) -> list[str]:
    """Each name is a scheme, or else the first words of several in one edition, such as `gptq-v1`."""
    if isinstance(names, str):
        raise ValueError(f"schemes takes a collection of names, such as [{names!r}]")
    found = {scheme for name in names for scheme in _named(name)}
    return [scheme for scheme in SCHEMES if scheme in found]


def _named(name: str) -> list[str]:
    word = str(name).lower().replace("_", "-")
    if word in SCHEMES:
        return [word]
    for edition in EDITIONS:
        if matches := [scheme for scheme in edition if scheme.startswith(f"{word}-")]:
            return matches
    hint = suggestion(word, SCHEMES)
    raise ValueError(f"unknown scheme {brief(name)}.{hint} The schemes are: {', '.join(SCHEMES)}.")
