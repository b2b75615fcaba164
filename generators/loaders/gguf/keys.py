"""Metadata keys."""

from functools import partial

from tensorproof.generators.builders.gguf import BOTH, GGML, SPEC, Typed, two_tensors
from tensorproof.generators.builders.image import Image
from tensorproof.generators.cases import Verdict, add, either, rejects

_FORBIDDEN = "the specification forbids it; ggml accepts"
_HYPHEN = "gguf-py writes such keys for real architectures, and ggml accepts them"


def _with_keys(*keys: str) -> Image:
    return (
        two_tensors().with_keys(*((key, Typed("u32", 101 + index)) for index, key in enumerate(keys))).build()
    )


for _name, _verdict, _authority, _keys, _summary in (
    ("unknown", Verdict.ACCEPT, SPEC, ["zzz.no_such.key", "zzz.other"], "Keys lie in an unknown namespace."),
    ("prefix", Verdict.ACCEPT, SPEC, ["test.a", "test.a.b"], "One key is a dotted prefix of another."),
    (
        "prefix/alignment",
        Verdict.ACCEPT,
        SPEC,
        ["general.alignment_note", "test.general.alignment"],
        "Keys contain the alignment's key, but are not it.",
    ),
    (
        "header-names",
        Verdict.ACCEPT,
        BOTH,
        ["version", "tensor_count", "kv_count"],
        "Keys are named like the header's own fields.",
    ),
    ("hyphen", Verdict.ACCEPT, _HYPHEN, ["command-r.block_count"], "A key has a hyphen."),
    ("max-length", Verdict.ACCEPT, SPEC, ["k" * 65_535], "A key has 65,535 bytes."),
    ("too-long", Verdict.EITHER, _FORBIDDEN, ["k" * 65_536], "A key has 65,536 bytes."),
    ("style", Verdict.EITHER, _FORBIDDEN, ["Test.Some Key"], "A key has capitals and a space."),
    ("non-ascii", Verdict.EITHER, _FORBIDDEN, ["test.gr\u00f6\u00dfe"], "A key is not ASCII."),
    ("empty", Verdict.STRICT, BOTH, [""], "A key is empty."),
    ("duplicate", Verdict.REJECT, GGML, ["test.a", "test.a"], "One key appears twice with different values."),
    ("duplicate/apart", Verdict.REJECT, GGML, ["test.a", "test.b", "test.a"], "A key returns after another."),
):
    add(f"gguf.key.{_name}", _verdict, _authority, _summary, partial(_with_keys, *_keys))


@either("gguf.key.bad-utf8", _FORBIDDEN)
def bad_utf8() -> bytes:
    """A key holds the byte 0xFF."""
    return _with_keys("test.a\udcff").unsettled("test.a\udcff")


@rejects("gguf.key.len-max", SPEC)
def len_max() -> bytes:
    """A key claims 2^64 - 1 bytes."""
    return two_tensors().build().patch("key[0].length", 2**64 - 1)
