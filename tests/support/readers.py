"""What the tests of the readers and of `validate` both expect."""

from tensorproof.reference.dtypes.table import GGML_DTYPES

GGML_NAMES = [dtype.name for dtype in GGML_DTYPES.values()]
# Rules that the reader reports under a sibling, which is equally true of the file.
SIBLINGS = {
    "st.name.dup-by-escape": "st.name.dup-distinct-ranges",
    "st.offsets.overlap-and-gap": "st.offsets.overlap",
    "gguf.endian.big-bf16": "gguf.endian.big",
    "gguf.array.nested-mixed": "gguf.array.nested",
    "gguf.offset.reordered": "gguf.offset.gap",
    "gguf.offset.first-nonzero": "gguf.offset.gap",
    "gguf.offset.alias": "gguf.offset.overlap",
}
