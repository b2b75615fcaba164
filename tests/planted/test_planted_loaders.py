"""Each fault is one edit of a sound loader, and must be caught by the case named beside it."""

import pytest
from support.helpers import failures, findings, is_quick
from support.paths import SUBJECTS
from support.platforms import ABORTED

from tensorproof.conformance.session.message import detail_of

ST_TENSOR = "Tensor(dtype, shape, data[begin:end])"
GGUF_BYTES = "reader.file[start + offset : start + offset + size]"
RETURN = "    return Checkpoint(tensors, metadata)"
POOL = """    for name, it in tensors.items():
        it.data, data = POOL.setdefault((name, len(it.data)), bytearray(it.data)), it.data
        it.data[:] = data
"""

SAFETENSORS_FAULTS = [
    ("st.len.high-bits", "accepted-invalid", '"<Q", file[:8]', '"<I", file[:4]', ""),
    ("st.len.past-eof", "lenient", "need(length <= len(file) - 8)", "", ""),
    ("st.file.cut-one-byte", "accepted-invalid", "need(end <= len(data))", "", "'a' F32 [2, 3]"),
    ("st.sweep.cut/data", "accepted-invalid", "end <= len(data)", "end <= len(data) or len(data) == 7", "1 of"),
    ("st.file.trailing-bytes", "lenient", "need(covered >= len(data))", "", ""),
    ("st.offsets.overlap", "lenient", "begin == covered", "begin <= covered", ""),
    ("st.sweep.header-length", "refused-valid", "file[8 + length :]", "file[8 + length + -length % 8 :]", "56 of 64"),
    ("st.entry.dup-field", "accepted-invalid", "need(len(dict(pairs)) == len(pairs))", "", "I32"),
    ("st.name.utf8", "wrong-value", '.decode("utf-8")', '.decode("latin-1")', "missing"),
    ("st.json.bad-utf8", "accepted-invalid", '.decode("utf-8")', '.decode("utf-8", "replace")', ""),
    ("st.name.no-normalising", "wrong-value", "tensors[name] =", "tensors[name.strip()] =", "missing"),
    ("st.name.long", "wrong-value", "tensors[name] =", "tensors[name[:4096]] =", "missing"),
    ("st.offsets.key-order", "refused-valid", 'key=lambda item: item[1]["data_offsets"]', "key=lambda _: 0", ""),
    ("st.offsets.many", "refused-valid", 'item[1]["data_offsets"])', 'str(item[1]["data_offsets"]))', ""),
    ("st.shape.wrap-count", "accepted-invalid", "math.prod(shape) *", "math.prod(shape) % 2**64 *", ""),
    ("st.shape.two-negatives", "accepted-invalid", " and item >= 0", "", ""),
    ("st.shape.too-small", "accepted-invalid", "] == 8 * (end", "] <= 8 * (end", ""),
    ("st.shape.scalar", "wrong-value", "Tensor(dtype, shape,", "Tensor(dtype, shape or [1],", "pads_rank"),
    ("st.shape.empty-inner", "wrong-value", "tensors[name] =", "if end > begin: tensors[name] =", "missing"),
    ("st.dtype.bf16", "wrong-value", "Tensor(dtype,", "Tensor(dtype.replace('BF', 'F'),", "not BF16"),
    ("st.dtype.f8-e4m3", "wrong-value", "Tensor(dtype,", "Tensor(dtype.replace('F8_E4M3', 'U8'),", "raw_bytes"),
    ("st.basic/megabytes", "wrong-value", "data[begin:end]", "data[begin:end][: 2**20].ljust(end - begin, b'\\0')", "the rest are zero"),
    ("st.basic", "wrong-value", "data[begin:end]", "file[begin + length : end + length]", "file offset 112"),
    ("st.basic", "wrong-value", "data[begin:end]", "np.frombuffer(data[begin:end], 'u4').byteswap()", "opposite order"),
    ("st.shape.square", "wrong-value", ST_TENSOR, "np.frombuffer(data[begin:end], 'f4').reshape(shape, order='F')", "column-major"),
    ("st.value.special", "wrong-value", ST_TENSOR, "np.frombuffer(data[begin:end], 'f4').reshape(shape) + 0", "NaN payloads"),
    ("st.meta.strings", "wrong-value", "tensors, metadata)", "tensors, {k: v for k, v in metadata.items() if v})", "'empty'"),
    ("st.meta.large", "refused-valid", "length <= len(file) - 8", "length <= min(len(file) - 8, 2**20)", ""),
    ("st.lifetime.reload", "wrong-value", RETURN, POOL + RETURN, "used again"),
    ("st.lifetime.reload", "wrong-value", "tensors, metadata)", "tensors, POOL.clear() or POOL.update(metadata) or POOL)", "used again"),
    ("st.basic", "wrong-value", RETURN, "    path.write_bytes(file[:-1] + b'?')\n" + RETURN, "changed"),
    ("st.file.empty", "wrong-value", "    (length,)", "    file or path.unlink()\n    (length,)", "removed"),
    ("st.lifetime.replaced", "wrong-value", "file = path.read_bytes()", "file = POOL.setdefault(path, path.read_bytes())", "at this path before"),
    ("st.len.high-bits", "memory", "    need(length <=", "    bytearray(length % 2**40)\n    need(length <=", ""),
    ("st.len.high-bits", "memory", "    need(length <=", "    np.empty(length % 2**40, 'u1')\n    need(length <=", ""),
    ("st.property.valid", "wrong-value", "tensors[name] =", "tensors[name.replace('\\u2028', '')] =", ""),
    ("st.property.damaged", "accepted-invalid", "need(end <= len(data))", "", ""),
]  # fmt: skip

GGUF_FAULTS = [
    ("gguf.version.4", "accepted-invalid", 'reader.number("I") in (2, 3)', 'reader.number("I") >= 2', ""),
    ("gguf.version.2", "refused-valid", "in (2, 3)", "== 3", ""),
    ("gguf.cut.in-last-string", "accepted-invalid", "need(self.at + size <= len(self.file))", "", ""),
    ("gguf.cut.one-byte", "accepted-invalid", "size <= len(reader.file))", "size <= len(reader.file) + 31)", ""),
    ("gguf.count.no-tensors-unpadded", "refused-valid", "    for name, extents, (", "    need(start <= len(reader.file))\n    for name, extents, (", ""),
    ("gguf.align.64", "wrong-value", "-reader.at % alignment", "-reader.at % 32", "lie at file offset"),
    ("gguf.align.exact", "refused-valid", "-reader.at % alignment", "alignment - reader.at % alignment", ""),
    ("gguf.sweep.alignment", "wrong-value", "-reader.at % alignment", "-reader.at % min(alignment, 4096)", "8192"),
    ("gguf.offset.high-bits", "accepted-invalid", "        need(name not", "        offset %= 2**32\n        need(name not", ""),
    ("gguf.offset.reordered", "wrong-value", "        need(name not", "        offset = sum(len(it.data) for it in tensors.values())\n        need(name not", ""),
    ("gguf.offset.past-eof/first", "accepted-invalid", "size <= len(reader.file))", "size <= len(reader.file) or name != described[-1][0])", ""),
    ("gguf.offset.unaligned/half", "lenient", "offset % alignment", "offset % min(alignment, 32)", ""),
    ("gguf.block.spans-rows/q4-k", "accepted-invalid", "% block ==", "% min(block, 32) ==", ""),
    ("gguf.dims.order", "wrong-value", "extents[::-1]", "extents", "reverse order"),
    ("gguf.block.spans-rows", "accepted-invalid", "extents[:1]", "extents", ""),
    ("gguf.type.q8-1", "wrong-value", "32, 36", "32, 40", "240 bytes of Q8_1, not 216"),
    ("gguf.type.q4-k", "wrong-value", GGUF_BYTES, GGUF_BYTES + "[:-1] + b'\\0'", "byte 143 (nibbles)"),
    ("gguf.type.id-9999", "accepted-invalid", 'TYPES[reader.number("I")]', 'TYPES.get(reader.number("I"), TYPES[0])', ""),
    ("gguf.name.duplicate", "accepted-invalid", "need(name not in tensors)", "", ""),
    ("gguf.key.duplicate", "accepted-invalid", " and key not in metadata", "", ""),
    ("gguf.value.u64", "wrong-value", '10: "Q"', '10: "q"', "got -1"),
    ("gguf.value.u64", "wrong-value", "self.number(SCALARS[kind])", "self.number(SCALARS[kind]) * (1.0 if kind == 10 else 1)", ""),
    ("gguf.value.bool", "wrong-value", "if?", "ifB", "want False, got 0"),
    ("gguf.value.f64", "wrong-value", "self.number(SCALARS[kind])", "self.number(SCALARS[kind]) if kind != 12 else np.float32(self.number('d'))", ""),
    ("gguf.string.bom", "wrong-value", '"utf-8"', '"utf-8-sig"', "character 0"),
    ("gguf.string.nul", "advisory", '.decode("utf-8")', '.decode("utf-8").partition("\\0")[0]', ""),
    ("gguf.array.long", "wrong-value", "in range(count)]", "in range(count)][:1024]", "1,024 items, not 20,000"),
    ("gguf.array.single", "wrong-value", "return [self.value(kind) for", "return self.value(kind) if count == 1 else [self.value(kind) for", ""),
    ("gguf.array.len-large", "memory", "            need(kind <= 12 and", "            b'x' * count\n            need(kind <= 12 and", ""),
    ("gguf.value.u8", "adapter-error", "self.number(SCALARS[kind])", "{self.number(SCALARS[kind])}", "is a set"),
    ("gguf.property.mutated", "crash", "def need(condition):", "def need(condition):\n    condition or os.abort()", ABORTED),
]  # fmt: skip


def edited(tmp_path, name, *edits):
    source = (SUBJECTS / f"{name}.py").read_text()
    for old, new in edits:
        assert old in source
        source = source.replace(old, new, 1)
    (path := tmp_path / "planted.py").write_text(f"import os\nimport numpy as np\nPOOL = {{}}\n{source}")
    return str(path)


@pytest.mark.parametrize("name", ["sound_safetensors", "sound_gguf"])
def test_the_sound_originals_pass(name):
    found = findings(name, select=lambda case: case.family == "loader" and is_quick(case))
    assert not failures(found)
    assert sum(finding.outcome == "pass" for finding in found.values()) > 150


@pytest.mark.parametrize(
    ("case_id", "outcome", "old", "new", "hint"),
    [pytest.param(*fault, id=fault[0]) for fault in SAFETENSORS_FAULTS + GGUF_FAULTS],
)
def test_a_planted_fault_is_caught(tmp_path, case_id, outcome, old, new, hint):
    impl = edited(tmp_path, "sound_gguf" if case_id.startswith("gguf") else "sound_safetensors", (old, new))
    finding = findings(impl, select=lambda case: case.id == case_id)[case_id]
    assert finding.outcome == outcome
    assert hint in detail_of(finding)


@pytest.mark.parametrize(
    ("name", "bounds", "data"),
    [
        ("sound_safetensors", "need(end <= len(data))", "data[begin:end]"),
        ("sound_gguf", "need(start + offset + size <= len(reader.file))", GGUF_BYTES),
    ],
)
def test_header_only_readers_are_exempt_only_if_they_say_so(tmp_path, name, bounds, data):
    declares = (
        "def need",
        "from tensorproof import Declares\nDECLARES = Declares(header_only=True)\ndef need",
    )
    declared = failures(
        findings(
            edited(tmp_path, name, (bounds, ""), (data, "None"), declares),
            lambda case: case.family == "loader" and is_quick(case),
        )
    )
    assert not declared
    silent = failures(findings(edited(tmp_path, name, (bounds, ""), (data, "None"))))
    assert {finding.outcome for finding in silent.values()} == {"accepted-invalid", "adapter-error"}
