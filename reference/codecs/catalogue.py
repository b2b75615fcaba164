"""The reference codecs by name."""

from dataclasses import replace

from tensorproof.reference.codecs.blockwise import dynamic4, dynamic8, fp8, linear4
from tensorproof.reference.codecs.casts import bf16, bf16_stochastic, f16
from tensorproof.reference.codecs.codec import Codec
from tensorproof.reference.codecs.integers import int4, int8
from tensorproof.reference.codecs.thresholded import sparse

_UNSIGNED_8, _UNSIGNED_4 = dynamic8(signed=False), linear4()

CODECS: dict[str, Codec] = {
    "f16": f16(),
    "bf16": bf16(),
    "bf16-stochastic": bf16_stochastic(),
    "int8": int8(),
    "int4": int4(),
    "sparse": sparse(),
    "dynamic8": replace(dynamic8(), second_moment=_UNSIGNED_8),
    "dynamic8-unsigned": _UNSIGNED_8,
    "dynamic4": replace(dynamic4(), second_moment=_UNSIGNED_4),
    "linear4": _UNSIGNED_4,
    "fp8": fp8(),
}
