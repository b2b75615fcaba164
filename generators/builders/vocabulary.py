"""The metadata of a tokenizer as large as those of today's models."""

from functools import cache

from tensorproof.generators.builders.gguf import Entry, LongArray, Typed
from tensorproof.generators.contents import random_words

# A token joins a head and a tail. That gives 262,656, which is more than 18 bits can count.
_HEADS, _TAILS = 513, 512


def _pieces(label: str, count: int) -> list[str]:
    """Unlike texts of 7 to 17 characters. A quarter start with a byte-level tokenizer's sign for a space."""
    words = random_words(f"vocabulary {label}", count).tolist()
    return [
        "\u0120" * (word % 4 == 0) + f"{number:03x}{word:016x}"[: 7 + word % 11]
        for number, word in enumerate(words)
    ]


@cache
def tokens_and_merges() -> tuple[Entry, ...]:
    """Several cases share the arrays, and one key after them shows a reader that has lost its place."""
    heads, tails = _pieces("heads", _HEADS), _pieces("tails", _TAILS)
    spaced_tails = [f" {tail}" for tail in tails]
    return (
        ("tokenizer.ggml.tokens", LongArray("string", [head + tail for head in heads for tail in tails])),
        (
            "tokenizer.ggml.merges",
            LongArray("string", [head + tail for head in heads for tail in spaced_tails]),
        ),
        ("tokenizer.ggml.eos_token_id", Typed("u32", _HEADS * _TAILS - 1)),
    )


def token_types() -> Entry:
    """One of ggml's six types for each token."""
    types = [1 + word % 6 for word in random_words("vocabulary types", _HEADS).tolist()]
    return "tokenizer.ggml.token_type", LongArray("i32", types * _TAILS)
