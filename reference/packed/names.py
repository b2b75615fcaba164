"""What the name and dtype of a tensor say of its part in a quantized layer, whatever the convention."""

import re

from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.tensors import Tensor


def _words(*words: str) -> str:
    return rf"(?:^|[._])(?:{'|'.join(words)})[0-9]*(?:$|[._])"


_SCALE = re.compile(
    "scal|zero|absmax|quant|codebook|centroid|"
    + _words(
        "s", "z", "zp", "sf", "scb", "amax", "lut", "biases", "mins?", "offsets?", "exponents?", "factor"
    ),
    re.IGNORECASE,
)
# Parameters of unquantized architectures: CLIP, SwinV2, DiT, ConvNeXt, Gemma.
_NO_SCALE = re.compile(
    "logit_scale|scale_shift|layer_scal|per_expert_scale|per_dim_scale|(?:up|down)scale|norm[._]scale"
)
_CODES = re.compile("weight|packed|qdata|" + _words("w_q", "codes", "kernel", "trellis"), re.IGNORECASE)
_BUFFER = re.compile(_words("bias", "mask", "ids?", "idx", "index", "positions?", "shape", "tid2eid"))
# MLX's `biases` and a `weight_bias` are the weight's. These are the output's, the KV cache's or a router's.
_BYSTANDER = re.compile(
    r"(?!.*(?:weight|scal|zero|quant))(?:\w+_)?bias(?:_\w+)?|[qkv]_(?:scale|zero_point)|tid2eid"
)

# Tensors that show a convention which is not covered, so that a refusal can name it.
_FOREIGN = {
    "W_q": "HQQ",
    "_data": "Quanto",
    "codebooks": "AQLM",
    "q_invperm": "EXL2",
    "trellis": "EXL3",
    "wscales": "SVDQuant",
}


def is_scale_like(name: str) -> bool:
    return bool(_SCALE.search(name)) and not _NO_SCALE.search(name)


def is_bystander(leaf: str) -> bool:
    """Whether a tensor of this name may stand beside any weight without changing it."""
    return bool(_BYSTANDER.fullmatch(leaf))


def is_narrow_float(tensor: Tensor) -> bool:
    dtype = DTYPES[tensor.dtype]
    return dtype.kind == "float" and dtype.bits <= 8


def may_hold_codes(leaf: str, tensor: Tensor) -> bool:
    """Whether the tensor is narrow or integer, and neither a scale nor a buffer such as `position_ids`."""
    if not is_narrow_float(tensor) and DTYPES[tensor.dtype].kind not in ("int", "uint"):
        return False
    if not tensor.shape or (_BUFFER.search(leaf) and not is_narrow_float(tensor)):
        return False
    return not is_scale_like(leaf.replace("quant", ""))


def is_named_as_weight(leaf: str) -> bool:
    return bool(_CODES.search(leaf))


def foreign_convention(names: list[str]) -> str | None:
    leaves = (name.rpartition(".")[2] for name in names)
    return next((_FOREIGN[leaf] for leaf in leaves if leaf in _FOREIGN), None)
