"""What tensor names say: the layer that each belongs to, and in GGUF what it is."""

import re
from collections.abc import Sequence

from tensorproof.inspection.contents import Record

OUTSIDE = "Outside the layers"
_LAYER = re.compile(r"((?:[^.]*\.)*?)([0-9]{1,9})\.")

# The standard names of the GGUF specification, and those that llama.cpp has added.
_MEANINGS = {
    "token_embd": "Token embedding",
    "token_embd_norm": "Token embedding normalization",
    "token_types": "Token type embedding",
    "pos_embd": "Position embedding",
    "position_embd": "Position embedding",
    "output": "Output projection",
    "output_norm": "Output normalization",
    "rope_freqs": "Rotary embedding frequencies",
    "rope_factors_long": "Rotary embedding factors for long contexts",
    "rope_factors_short": "Rotary embedding factors for short contexts",
    "cls": "Classifier",
    "attn_norm": "Attention normalization",
    "attn_norm_2": "Second attention normalization",
    "attn_qkv": "Attention query, key and value",
    "attn_q": "Attention query",
    "attn_k": "Attention key",
    "attn_v": "Attention value",
    "attn_output": "Attention output",
    "attn_output_norm": "Attention output normalization",
    "attn_q_norm": "Attention query normalization",
    "attn_k_norm": "Attention key normalization",
    "attn_q_a": "Attention query compression",
    "attn_q_b": "Attention query expansion",
    "attn_kv_a_mqa": "Attention key and value compression",
    "attn_kv_b": "Attention key and value expansion",
    "attn_gate": "Attention gate",
    "attn_sinks": "Attention sinks",
    "attn_rot_embd": "Attention rotary embedding",
    "post_attention_norm": "Normalization after attention",
    "post_ffw_norm": "Normalization after the feed-forward network",
    "layer_output_norm": "Layer output normalization",
    "ffn_norm": "Feed-forward normalization",
    "ffn_gate": "Feed-forward gate",
    "ffn_up": "Feed-forward up projection",
    "ffn_down": "Feed-forward down projection",
    "ffn_gate_inp": "Expert router",
    "ffn_gate_inp_shexp": "Shared expert's router",
    "exp_probs_b": "Expert selection",
    **{
        f"ffn_{part}_{ending}": f"{owner} {meaning}"
        for part, meaning in (("gate", "gate"), ("up", "up projection"), ("down", "down projection"))
        for ending, owner in (("exp", "Expert's"), ("exps", "Experts'"), ("shexp", "Shared expert's"))
    },
    "ssm_in": "State-space input projection",
    "ssm_conv1d": "State-space convolution",
    "ssm_x": "State-space selection",
    "ssm_a": "State-space state decay",
    "ssm_d": "State-space skip connection",
    "ssm_dt": "State-space time step",
    "ssm_norm": "State-space normalization",
    "ssm_out": "State-space output projection",
}
_STANDARD = re.compile(r"(?:(?:enc|dec|v)\.)?(?:blk\.[0-9]+\.)?(\w+)(?:\.[0-9]+)?(?:\.(weight|bias))?")


def meaning_of(name: str) -> str:
    """Empty for a name that is not standard."""
    match = _STANDARD.fullmatch(name)
    if not match or match[1] not in _MEANINGS:
        return ""
    return _MEANINGS[match[1]] + (", bias" if match[2] == "bias" else "")


def by_layer(tensors: Sequence[Record]) -> dict[str, list[Record]]:
    """A layer is a name up to its first number: `blk.7`, `model.layers.7`. Layers come in numeric order."""
    groups: dict[tuple[str, int], list[Record]] = {}
    for tensor in tensors:
        match = _LAYER.match(tensor["name"])
        groups.setdefault((match[1], int(match[2])) if match else ("", -1), []).append(tensor)
    return {
        f"{stem}{number}" if number >= 0 else OUTSIDE: groups[stem, number] for stem, number in sorted(groups)
    }
