"""A byte-level tokenizer of any size, which splits text alike in transformers and in llama.cpp."""

from typing import Any

import numpy as np

from tensorproof.generators.export.llama import BOS, EOS

_SPECIAL = ("<unk>", "<s>", "</s>")
_SPACE = "\u2581"
# llama.cpp's token types.
_NORMAL, _UNKNOWN, _CONTROL, _BYTE = 1, 2, 3, 6


def _tokens(count: int) -> list[str]:
    """No text is split into the fillers at the end, since no smaller tokens join to make them."""
    needed = [*_SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), _SPACE]
    return needed + [f"{_SPACE}t{index}" for index in range(len(needed), count)]


def gguf_tokenizer(count: int) -> dict[str, Any]:
    types = [_UNKNOWN, _CONTROL, _CONTROL, *[_BYTE] * 256]
    return {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": _tokens(count),
        "tokenizer.ggml.scores": np.zeros(count, np.float32),
        "tokenizer.ggml.token_type": np.array(types + [_NORMAL] * (count - len(types)), np.int32),
        "tokenizer.ggml.unknown_token_id": 0,
        "tokenizer.ggml.bos_token_id": BOS,
        "tokenizer.ggml.eos_token_id": EOS,
        "tokenizer.ggml.add_bos_token": True,
        "tokenizer.ggml.add_space_prefix": False,
    }


def tokenizer_files(count: int) -> dict[str, Any]:
    """The JSON files that transformers reads, by name."""
    unknown, first, last = _SPECIAL
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    start = {"SpecialToken": {"id": first, "type_id": 0}}
    one, other = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    restore = {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "}
    return {
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "unk_token": unknown,
            "bos_token": first,
            "eos_token": last,
        },
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [
                {"id": at, "content": it, **flags, "special": True} for at, it in enumerate(_SPECIAL)
            ],
            "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": _SPACE},
            "post_processor": {
                "type": "TemplateProcessing",
                "single": [start, one],
                "pair": [start, one, start, other],
                "special_tokens": {first: {"id": first, "ids": [BOS], "tokens": [first]}},
            },
            "decoder": {
                "type": "Sequence",
                "decoders": [restore, {"type": "ByteFallback"}, {"type": "Fuse"}],
            },
            "model": {
                "type": "BPE",
                "unk_token": unknown,
                "byte_fallback": True,
                "vocab": {token: index for index, token in enumerate(_tokens(count))},
                "merges": [],
            },
        },
    }
