"""The names of the schemes. `ct` stands for compressed-tensors."""

from collections.abc import Collection

from tensorproof.reference.text import brief, suggestion

GPTQ_BITS = (2, 3, 4, 8)
CT_BITS = (1, 2, 3, 4, 5, 6, 7, 8)
MLX_BITS = (2, 3, 4, 5, 6, 8)

SCHEMES = (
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
    *(f"mlx-affine-int{bits}" for bits in MLX_BITS),
    *("mlx-mxfp4", "mlx-mxfp8", "mlx-nvfp4"),
)


def schemes_named(names: Collection[str]) -> list[str]:
    """Each name is a scheme, or else the first words of several, such as `gptq-v1`."""
    if isinstance(names, str):
        raise ValueError(f"schemes takes a collection of names, such as [{names!r}]")
    found = []
    for name in names:
        word = str(name).lower().replace("_", "-")
        matches = [word] if word in SCHEMES else [it for it in SCHEMES if it.startswith(f"{word}-")]
        if not matches:
            hint = suggestion(word, SCHEMES)
            raise ValueError(f"unknown scheme {brief(name)}.{hint} The schemes are: {', '.join(SCHEMES)}.")
        found += matches
    return [scheme for scheme in SCHEMES if scheme in found]
