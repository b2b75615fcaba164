"""Readers of headers with one edit each: (subject, case, outcome, cause or symptom, words of the message)."""

from switch import edited


def reader(*edits):
    return edited("sound_headers", *edits)


def offset_as(expression):
    return reader("offset=start + offset", expression)


def start_as(expression):
    return reader("start = end + -end % alignment", f"start = {expression}")


def dtype_as(expression):
    return reader("return Tensor(dtype,", f"return Tensor({expression},")


def gguf_as(tensors, metadata="metadata"):
    return reader("return Checkpoint(tensors, metadata)", f"return Checkpoint({tensors}, {metadata})")


def in_later_parts(expression):
    moved = f"for _, it in part.tensors: it.offset += {expression}\n        tensors += part"
    return reader("tensors += part", moved)


WRONG, ACCEPTED, ADAPTER = "wrong-value", "accepted-invalid", "adapter-error"
FLOAT32 = offset_as("offset=struct.unpack('f', struct.pack('f', start + offset))[0]")
CUT = offset_as("offset=start + offset % 2**32")
RELATIVE = offset_as("relative_offset=offset")
ST_START = "8 + length, begin"
# These hand on whatever the JSON holds.
UNCHECKED = reader(
    'dtype, shape = entry["dtype"], naturals(entry["shape"])',
    'tensors.append((name, placed(entry.get("dtype"), entry.get("shape"), 8 + length, 0 if name == "a" else 24)))\n'
    "            continue",
    "need(len(entry := dict(fields)) == len(fields))",
    "entry = dict(fields) if type(fields) is tuple else {}",
)

FAULTS = {
    "alignment ignored": (start_as("end + -end % 32"), "gguf.align.64", WRONG, "alignment-ignored", "general.alignment"),
    "no padding": (start_as("end"), "gguf.basic", WRONG, "padding-missing", "without the padding"),
    "always padded": (start_as("end + alignment - end % alignment"), "gguf.align.exact", WRONG, "padding-extra", "all the same"),
    "start off by four": (start_as("end + -end % alignment + 4"), "gguf.basic", WRONG, "data-start", "4 bytes too high"),
    "one tensor shows no shift": (start_as("end + -end % alignment + 4"), "gguf.basic/pages", WRONG, "offset", "1 of 1"),
    "length bytes forgotten": (reader(ST_START, "length, begin"), "st.basic", WRONG, "length-bytes-missing", "8 bytes"),
    "start rounded up": (reader(ST_START, "8 + length + -length % 8, begin"), "st.json.unaligned-start", WRONG, "alignment-assumed", ""),
    "end for begin": (reader(ST_START, "8 + length, end"), "st.basic", WRONG, "offset", "2 of 2"),
    "shards without length bytes": (reader(ST_START, "length, begin"), "shard.basic", WRONG, "length-bytes-missing", ""),
    "relative as absolute": (offset_as("offset=offset"), "st.basic", WRONG, "offset-relative", "relative_offset"),
    "absolute as relative": (offset_as("relative_offset=start + offset"), "gguf.basic", WRONG, "offset-absolute", ""),
    "one form of two wrong": (offset_as("offset=start + offset, relative_offset=0"), "gguf.basic", WRONG, "offset", "is 0, not 64"),
    "zeros": (offset_as("offset=0"), "gguf.basic", WRONG, "offset", "is 0, not"),
    "a lone zero": (offset_as("offset=0"), "gguf.basic/pages", WRONG, "offset", "is 0, not"),
    "32 bits": (CUT, "gguf.offset.high-bits", WRONG, "offset-32-bits", "only as it is"),
    "32 bits past 4 GiB": (CUT, "gguf.offset.beyond-4gib", WRONG, "offset-32-bits", ""),
    "32 bits in a shard": (CUT, "shard.beyond-4gib", WRONG, "offset-32-bits", ""),
    "signed 32 bits": (offset_as("offset=(start + offset + 2**31) % 2**32 - 2**31"), "st.offsets.beyond-2gib", WRONG, "offset-32-bits", ""),
    "64 bits wrap": (offset_as("offset=(start + offset) % 2**64"), "gguf.offset.wrap", WRONG, "offset-wraps", ""),
    "float32": (FLOAT32, "gguf.offset.high-bits", WRONG, "offset-float32", ""),
    "float32 past 2 GiB": (FLOAT32, "st.offsets.beyond-2gib", WRONG, "offset-float32", ""),
    "printed with %g": (offset_as("offset=float('%g' % (start + offset))"), "st.basic/megabytes", WRONG, "offset-6-digits", ""),
    "the first part's start": (in_later_parts("tensors[0][1].offset - part.tensors[0][1].offset"), "split.basic/twelve-parts", WRONG, "first-part-start", ""),
    "parts as one file": (in_later_parts("path.stat().st_size"), "split.basic", WRONG, "offset-through-set", ""),
    "offset as text": (offset_as("offset=str(start + offset)"), "gguf.basic", ADAPTER, "unexplained", "not a whole number"),
    "an endless offset": (offset_as("offset=2**20_000"), "gguf.basic", ADAPTER, "unexplained", "20,001 bits"),
    "offset as bool": (offset_as("relative_offset=bool(offset)"), "gguf.basic", ADAPTER, "unexplained", "False"),
    "names in a mapping": (gguf_as("dict(tensors)"), "gguf.name.duplicate", ACCEPTED, "", "'a' is described 2 times, but listed once"),
    "keys in a mapping": (gguf_as("tensors", "dict(metadata)"), "gguf.key.duplicate/apart", ACCEPTED, "", "'test.a'"),
    "parts in a mapping": (reader("(tensors, first.m", "(dict(tensors), first.m"), "split.duplicate-tensor", ACCEPTED, "", "'b'"),
    "JSON in a mapping": (reader("fields in members", "fields in dict(members).items()"), "st.name.dup-by-escape", ACCEPTED, "", "'a'"),
    "one copy twice": (gguf_as("[(name, dict(tensors)[name]) for name, _ in tensors]"), "gguf.name.duplicate", WRONG, "offset", ""),
    "one value twice": (gguf_as("tensors", "[(key, dict(metadata)[key]) for key, _ in metadata]"), "gguf.key.duplicate", WRONG, "metadata", "101"),
    "an invented repeat": (gguf_as("tensors + tensors[:1]"), "gguf.basic", WRONG, "names", "more than once: ['a']"),
    "an invented repeat past 2 GiB": (gguf_as("tensors + tensors[5:]"), "gguf.offset.beyond-2gib", WRONG, "names", "more than once"),
    "an invented repeat in a disputed file": (gguf_as("tensors + tensors[:1]"), "gguf.offset.gap", WRONG, "names", "more than once"),
    "an invented key": (gguf_as("tensors", "metadata * 2"), "gguf.basic", WRONG, "metadata-keys", "more than once"),
    "repeats from a full loader": (reader("header_only=True", "header_only=False", "None, offset", "bytes(4 * math.prod(shape)), offset"), "gguf.name.duplicate", ACCEPTED, "", "'a' F32 [8], 'a'"),
    "nothing listed": (gguf_as("[]"), "gguf.basic", WRONG, "names", "missing"),
    "no pairs": (gguf_as("[it for _, it in tensors]"), "gguf.basic", ADAPTER, "unexplained", "no (name, value) pair"),
    "unknown types dropped": (gguf_as("[it for it in tensors if it[1].dtype < 99]"), "gguf.type.id-9999", ACCEPTED, "", "not listed"),
    "type in 16 bits": (dtype_as("dtype % 2**16"), "gguf.type.id-9999/high-bits", ACCEPTED, "", "listed as F32"),
    "dtype by prefix": (dtype_as("dtype[:3]"), "st.dtype.unknown/suffix", ACCEPTED, "", "listed as F32"),
    "extent in 32 bits": (reader("extents[::-1]", "[it % 2**32 for it in extents[::-1]]"), "gguf.dims.wrap32", WRONG, "extent-in-32-bits", ""),
    "the next type": (dtype_as("dtype + 1"), "gguf.basic", WRONG, "dtype", "'F16', not F32"),
    "an unknown number": (dtype_as("dtype + 999"), "gguf.basic", WRONG, "unknown-type-number", "999"),
    "a bool for a type": (dtype_as("bool(dtype)"), "gguf.basic", ADAPTER, "unexplained", "is a bool"),
    "a number for safetensors": (dtype_as("0"), "st.basic", WRONG, "foreign-dtype-name", "only a GGUF loader"),
    "no dtype for a disputed file": (dtype_as("None if len(shape) == 5 else dtype"), "gguf.dims.five", WRONG, "malformed", "NoneType"),
    "another dtype for an odd one": (reader('dtype, shape = entry["dtype"],', 'dtype, shape = "I32" if type(entry["dtype"]) is tuple else "F32",'), "st.dtype.as-object", WRONG, "dtype", "I32"),
    "an odd shape accepted": (UNCHECKED, "st.shape.null", ACCEPTED, "", "no sequence of integers"),
    "an odd dtype accepted": (UNCHECKED, "st.dtype.number", ACCEPTED, "", ""),
    "range unchecked": (UNCHECKED, "st.shape.too-large", ACCEPTED, "", ""),
    "short reads": (reader("need(len(data := file.read(size)) == size)", "data = file.read(size).ljust(size, b'\\0')"), "gguf.cut.in-offset", ACCEPTED, "", ""),
}  # fmt: skip

ODD_FILES = ["st.dtype.as-object", "st.entry.as-array", "st.shape.integral-float"]
# Each passes these cases.
SOUND = {
    "relative": (RELATIVE, ["gguf.align.64", "st.offsets.key-order", "split.own-alignment", "shard.basic"]),
    "both forms": (offset_as("offset=start + offset, relative_offset=offset"), ["gguf.align.8", "st.basic"]),
    "no offsets": (offset_as("offset=None"), ["gguf.basic", "gguf.name.duplicate"]),
    "empty at zero": (offset_as("offset=(start + offset) * all(shape)"), ["st.shape.empty-shared", "gguf.dims.zero-later"]),
    "doubles": (offset_as("offset=float(start + offset)"), ["gguf.basic", "gguf.offset.beyond-4gib"]),
    "an IntEnum": (dtype_as("__import__('enum').IntEnum('Type', {'ANY': dtype}).ANY"), ["gguf.type.q4-k"]),
    "NumPy's integers": (dtype_as("__import__('numpy').uint32(dtype)"), ["gguf.type.bf16"]),
    "reversed": (gguf_as("tensors[::-1]", "metadata[::-1]"), ["gguf.name.duplicate/apart", "gguf.key.duplicate"]),
    "iterators": (gguf_as("iter(tensors)", "dict(metadata).items()"), ["gguf.basic", "gguf.lifetime.reload"]),
    "every part's keys": (reader("tensors += part.tensors", "tensors += part.tensors; first.metadata += part.metadata"), ["split.basic", "split.later-metadata"]),
    "passes fields on": (UNCHECKED, ODD_FILES),
}  # fmt: skip
WHOLE = {"sound": (reader(),), "rounds": (offset_as("offset=float(start + offset)"),)}
