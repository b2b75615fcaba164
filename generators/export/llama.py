"""The shape of a Llama model: its weights, and its description for transformers and for llama.cpp."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import gcd, prod
from typing import Any, Literal, TypeVar

import numpy as np

from tensorproof.reference.gguf.tensors import round_up

T = TypeVar("T")

MIN_VOCAB = 288
LIMITS = {"layers": (1, 1024), "hidden": (32, 2**15), "vocab": (MIN_VOCAB, 2**20)}
BOS, EOS = 1, 2
_CONTEXT = 2048
_EPSILON = 1e-5
_ROPE_BASE = 10000.0


@dataclass(frozen=True)
class Weight:
    """`module` is its name in transformers. `layer` is 0 for the weights outside the layers."""

    module: str
    gguf_name: str
    shape: tuple[int, ...]
    kind: Literal["embedding", "linear", "norm"]
    layer: int = 0

    @property
    def role(self) -> str:
        """Its GGUF name without the layer, such as `attn_v`."""
        return self.gguf_name.rpartition(".")[2]

    @property
    def is_rotated(self) -> bool:
        """Whether rotary embedding applies to its outputs."""
        return self.role in ("attn_q", "attn_k")

    @property
    def elements(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Llama:
    """Two query heads share each key and value head."""

    layers: int = 2
    hidden: int = 256
    vocab: int = 512

    @property
    def head_size(self) -> int:
        return gcd(self.hidden // 2, 64)

    @property
    def heads(self) -> int:
        return self.hidden // self.head_size

    @property
    def intermediate(self) -> int:
        return round_up(8 * self.hidden // 3, gcd(self.hidden, 256))

    def weights(self) -> Iterator[Weight]:
        wide, narrow = self.intermediate, self.hidden
        yield Weight("model.embed_tokens", "token_embd", (self.vocab, narrow), "embedding")
        for layer in range(self.layers):
            for module, name, shape in (
                ("input_layernorm", "attn_norm", (narrow,)),
                ("self_attn.q_proj", "attn_q", (narrow, narrow)),
                ("self_attn.k_proj", "attn_k", (narrow // 2, narrow)),
                ("self_attn.v_proj", "attn_v", (narrow // 2, narrow)),
                ("self_attn.o_proj", "attn_output", (narrow, narrow)),
                ("post_attention_layernorm", "ffn_norm", (narrow,)),
                ("mlp.gate_proj", "ffn_gate", (wide, narrow)),
                ("mlp.up_proj", "ffn_up", (wide, narrow)),
                ("mlp.down_proj", "ffn_down", (narrow, wide)),
            ):
                names = f"model.layers.{layer}.{module}", f"blk.{layer}.{name}"
                yield Weight(*names, shape, "linear" if shape[1:] else "norm", layer)
        yield Weight("model.norm", "output_norm", (narrow,), "norm")
        yield Weight("lm_head", "output", (self.vocab, narrow), "embedding")

    @property
    def parameters(self) -> int:
        return sum(weight.elements for weight in self.weights())

    def config(self, dtype: str) -> dict[str, Any]:
        return {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "dtype": dtype,
            "torch_dtype": dtype,
            "num_hidden_layers": self.layers,
            "hidden_size": self.hidden,
            "intermediate_size": self.intermediate,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.heads // 2,
            "head_dim": self.head_size,
            "hidden_act": "silu",
            "vocab_size": self.vocab,
            "max_position_embeddings": _CONTEXT,
            "rms_norm_eps": _EPSILON,
            "rope_theta": _ROPE_BASE,
            "tie_word_embeddings": False,
            "bos_token_id": BOS,
            "eos_token_id": EOS,
        }

    def gguf_metadata(self) -> dict[str, Any]:
        return {
            "general.architecture": "llama",
            "general.name": "tensorproof",
            "llama.block_count": self.layers,
            "llama.context_length": _CONTEXT,
            "llama.embedding_length": self.hidden,
            "llama.feed_forward_length": self.intermediate,
            "llama.attention.head_count": self.heads,
            "llama.attention.head_count_kv": self.heads // 2,
            "llama.attention.layer_norm_rms_epsilon": np.float32(_EPSILON),
            "llama.rope.dimension_count": self.head_size,
            "llama.rope.freq_base": np.float32(_ROPE_BASE),
            "llama.vocab_size": self.vocab,
        }


def fitted(target: float, cost: Callable[[Llama], float], step: int) -> Llama:
    """The model of usual proportions that costs about `target`. Its width is a multiple of `step`.

    The width is chosen first, then the depth, and the vocabulary takes up the rest.
    """

    def grown(model: Llama, field: str, unit: int) -> Llama:
        # In a mix the layers differ, and depend on the depth, so there is no one price for another layer.
        values = range(getattr(model, field), LIMITS[field][1] + 1, unit)
        fitting = _last_within(target, values, lambda value: cost(replace(model, **{field: value})))
        return replace(model, **{field: fitting})

    widths = [side for side in (32, 64, 128, *range(256, LIMITS["hidden"][1] + 1, 256)) if side % step == 0]
    usual = [Llama(max(width // 128, 1), width, max(2 * width, MIN_VOCAB)) for width in widths]
    usual.insert(0, Llama(1, widths[0], MIN_VOCAB))
    widest = _last_within(target, usual, cost)
    if target < cost(widest) or (widest == usual[-1] and target > 2 * cost(widest)):
        least, most = round(cost(usual[0])), round(2 * cost(usual[-1]))
        raise ValueError(f"the size must be from {least:,} to {most:,} for this dtype or scheme")
    return grown(grown(widest, "layers", 1), "vocab", 32)


def _last_within(target: float, choices: Sequence[T], cost: Callable[[T], float]) -> T:
    """The last choice that costs at most `target`, or else the first. Large ones are slow to price."""
    end = 1
    while end < len(choices) and cost(choices[end]) <= target:
        end *= 2
    return choices[bisect_right(choices, target, end // 2 + 1, min(end, len(choices)), key=cost) - 1]
