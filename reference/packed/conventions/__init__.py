"""The conventions that the reference reads, a module for each library or family."""

from tensorproof.reference.packed.conventions.bitsandbytes import BITSANDBYTES
from tensorproof.reference.packed.conventions.comfy import COMFY
from tensorproof.reference.packed.conventions.compressed import COMPRESSED_TENSORS
from tensorproof.reference.packed.conventions.fp8 import (
    DEEPSEEK,
    FBGEMM,
    GPTQMODEL_FP8,
    MISTRAL,
    TRANSFORMERS_MXFP8,
)
from tensorproof.reference.packed.conventions.gguf import GGUF
from tensorproof.reference.packed.conventions.gptoss import GPT_OSS
from tensorproof.reference.packed.conventions.gptq import AUTOROUND, AWQ, GPTQ
from tensorproof.reference.packed.conventions.mlx import MLX
from tensorproof.reference.packed.conventions.modelopt import MODELOPT
from tensorproof.reference.packed.conventions.quark import QUARK
from tensorproof.reference.packed.conventions.torchao import TORCHAO

CONVENTIONS = (
    *(DEEPSEEK, GPTQMODEL_FP8, TRANSFORMERS_MXFP8, MISTRAL, FBGEMM),
    *(GPT_OSS, MODELOPT, COMPRESSED_TENSORS, BITSANDBYTES, GPTQ, AWQ, AUTOROUND),
    *(QUARK, TORCHAO, COMFY, GGUF, MLX),
)
