"""llama-quantize's mixes: which type each weight of a Llama model gets.

The rules are those of llama.cpp b9222 for the models that are generated here: no experts, an output matrix
of its own, and two query heads to a key head. A mix that cannot be made without an importance matrix has
the types that it gets with one, and every other mix those that it gets without.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tensorproof.generators.export.llama import Weight
from tensorproof.reference.dtypes.records import DType
from tensorproof.reference.dtypes.table import DTYPES

FILE_TYPE_KEY = "general.file_type"
# llama.cpp's file types all begin so. It tells the mix MOSTLY_Q2_K from the dtype Q2_K.
PREFIX = "MOSTLY_"

# Whether a rule holds for this layer, in a model of that many layers.
Layers = Callable[[int, int], bool]


def _all(layer: int, depth: int) -> bool:
    return True


def _first(count: int) -> Layers:
    return lambda layer, depth: layer < count


def _first_eighth(layer: int, depth: int) -> bool:
    return layer < depth // 8


def _first_sixteenth(layer: int, depth: int) -> bool:
    return layer < depth // 16


def _middle(layer: int, depth: int) -> bool:
    """All but the first and the last eighth."""
    return depth // 8 <= layer < 7 * depth // 8


def _ends_and_every_third(layer: int, depth: int) -> bool:
    return not _middle(layer, depth) or (layer - depth // 8) % 3 == 2


@dataclass(frozen=True)
class Rule:
    """Weights of this role get `dtype`, in these layers."""

    role: str
    dtype: str
    layers: Layers = _all


@dataclass(frozen=True)
class Mix:
    """A matrix gets the type of the first rule that holds for it, or else `usual`."""

    name: str
    file_type: int
    usual: str
    rules: tuple[Rule, ...] = ()
    output: str = "Q6_K"

    def dtype_of(self, weight: Weight, depth: int) -> DType:
        """The type of a matrix in a model of `depth` layers."""
        dtype = DTYPES[self._wanted(weight, depth)]
        if weight.shape[-1] % dtype.elements == 0:
            return dtype
        return DTYPES["Q8_0" if weight.role == "output" else _FALLBACKS[dtype.name]]

    @property
    def row_step(self) -> int:
        """The rows that this mix can store are multiples of this."""
        return DTYPES[_FALLBACKS.get(self.usual, self.usual)].elements

    def _wanted(self, weight: Weight, depth: int) -> str:
        if weight.role == "output":
            return self.output
        rules = (rule for rule in self.rules if rule.role == weight.role)
        wanted = next((rule.dtype for rule in rules if rule.layers(weight.layer, depth)), self.usual)
        if weight.role == "attn_v" and depth == _DEPTH_OF_70B and wanted in ("Q3_K", "Q4_K"):
            return "Q5_K"
        return wanted


# llama.cpp takes any Llama this deep for the 70B model, whose value matrices are small enough for more bits.
_DEPTH_OF_70B = 80

# What stands in for a type whose block of 256 does not divide the row. Each has blocks of 32.
_FALLBACKS = {
    **dict.fromkeys(("IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_XS"), "IQ4_NL"),
    **dict.fromkeys(("Q2_K", "Q3_K", "TQ1_0", "TQ2_0"), "Q4_0"),
    "Q4_K": "Q5_0",
    "Q5_K": "Q5_1",
    "Q6_K": "Q8_0",
}


def _rules(dtype: str, *roles: str, layers: Layers = _all) -> tuple[Rule, ...]:
    return tuple(Rule(role, dtype, layers) for role in roles)


def _guarding(dtype: str) -> tuple[Rule, ...]:
    """The weights that the mixes of under 3 bits keep in a wider type."""
    return (*_rules(dtype, "token_embd", "attn_v"), Rule("ffn_down", dtype, _first_eighth))


_MEDIUM = _rules("Q6_K", "attn_v", "ffn_down", layers=_ends_and_every_third)
_IQ1 = (*_guarding("Q2_K"), Rule("attn_output", "IQ2_XXS"))
_IQ2 = (*_guarding("IQ3_S"), Rule("attn_output", "IQ3_S"))
_IQ4 = (Rule("ffn_down", "Q5_K", _first_eighth),)
_TERNARY = (Rule("token_embd", "Q4_K"),)

_TABLE = (
    Mix("Q2_K_S", 21, "Q2_K", (Rule("ffn_down", "Q4_K", _first_eighth),)),
    Mix("Q3_K_S", 11, "Q3_K"),
    Mix(
        "Q3_K_M",
        12,
        "Q3_K",
        (
            Rule("attn_v", "Q5_K", _first(2)),
            Rule("ffn_down", "Q5_K", _first_sixteenth),
            *_rules("Q4_K", "attn_v", "attn_output", "ffn_down"),
        ),
    ),
    Mix("Q3_K_L", 13, "Q3_K", _rules("Q5_K", "attn_v", "attn_output", "ffn_down")),
    Mix("Q4_K_S", 14, "Q4_K", (Rule("attn_v", "Q5_K", _first(4)), Rule("ffn_down", "Q5_K", _first_eighth))),
    Mix("Q4_K_M", 15, "Q4_K", _MEDIUM),
    Mix("Q5_K_S", 16, "Q5_K"),
    Mix("Q5_K_M", 17, "Q5_K", _MEDIUM),
    Mix("IQ2_M", 29, "IQ2_S", _IQ2, output="Q5_K"),
    Mix(
        "IQ3_XS",
        22,
        "IQ3_S",
        (*_rules("IQ3_XXS", "attn_q", "attn_k"), *_rules("IQ3_XXS", "ffn_gate", "ffn_up", layers=_middle)),
    ),
    Mix(
        "IQ3_M",
        27,
        "IQ3_S",
        (*_rules("Q4_K", "attn_v", "attn_output"), Rule("ffn_down", "Q4_K", _first_eighth)),
    ),
    # llama-quantize calls these by the name of a dtype.
    Mix("MOSTLY_Q1_0", 40, "Q1_0"),
    Mix("MOSTLY_Q4_0", 2, "Q4_0"),
    Mix("MOSTLY_Q4_1", 3, "Q4_1"),
    Mix("MOSTLY_Q5_0", 8, "Q5_0"),
    Mix("MOSTLY_Q5_1", 9, "Q5_1"),
    Mix("MOSTLY_Q8_0", 7, "Q8_0", output="Q8_0"),
    Mix("MOSTLY_Q2_K", 10, "Q2_K", _rules("Q3_K", "attn_v", "attn_output", "ffn_down")),
    Mix("MOSTLY_Q6_K", 18, "Q6_K"),
    Mix("MOSTLY_IQ1_S", 24, "IQ1_S", _IQ1, output="Q5_K"),
    Mix("MOSTLY_IQ1_M", 31, "IQ1_M", _IQ1, output="Q5_K"),
    Mix("MOSTLY_IQ2_XXS", 19, "IQ2_XXS", _guarding("Q2_K"), output="Q5_K"),
    Mix("MOSTLY_IQ2_XS", 20, "IQ2_XS", _guarding("Q2_K"), output="Q5_K"),
    Mix("MOSTLY_IQ2_S", 28, "IQ2_XS", _IQ2, output="Q5_K"),
    Mix(
        "MOSTLY_IQ3_XXS",
        23,
        "IQ3_XXS",
        (*_rules("IQ3_S", "token_embd", "attn_output"), *_rules("IQ2_S", "attn_q", "attn_k")),
        output="Q5_K",
    ),
    Mix("MOSTLY_IQ3_S", 26, "IQ3_S"),
    Mix("MOSTLY_IQ4_NL", 25, "IQ4_NL", _IQ4),
    Mix("MOSTLY_IQ4_XS", 30, "IQ4_XS", _IQ4),
    Mix("MOSTLY_TQ1_0", 36, "TQ1_0", _TERNARY),
    Mix("MOSTLY_TQ2_0", 37, "TQ2_0", _TERNARY),
)
MIXES = {mix.name: mix for mix in _TABLE}


def find_mix(name: str) -> Mix | None:
    """The mix of this name, in any letter case. Every mix may be given with the prefix."""
    name = name.upper() if name.isascii() else name
    if name.removeprefix(PREFIX) == "MXFP4_MOE":
        raise ValueError(
            "MXFP4_MOE uses MXFP4 only for experts, which Llama lacks; the dtype MXFP4 needs none"
        )
    return MIXES.get(name) or MIXES.get(name.removeprefix(PREFIX))
