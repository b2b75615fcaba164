"""One edit each of a sound subject: the subject, a case that must catch it, its outcome and a hint."""

from functools import partial

from switch import edited

sets, writers = partial(edited, "sound_sets"), partial(edited, "sound_writers")
HOMES = "sorted(set(homes.values()))"
SHARD = "{name: shard[name] for name in homes if homes[name] == home}"
LISTING = (HOMES, 'sorted(it.name for it in folder.glob("*.safetensors"))', SHARD, "shard")
INDEXED = "reshape(tensor.shape)[index]"
IN_PLACE = ('f"{path}.tmp"', "path")
LAZILY = ('little.tobytes("C")', 'np.ascontiguousarray(tensor).reshape(-1).view("u1")')


def reindexed(expression):
    return sets(INDEXED, f"reshape(tensor.shape)[tuple({expression} for it, n in zip(index, tensor.shape))]")


SOUND = {"sets": (sets(),), "writers": (writers(),)}
FAULTS = {
    "lists_the_folder": (sets(*LISTING), "shard.stray-file", "wrong-value", "not in the file: ['stale']"),
    "lists_the_folder_and_misses_a_shard": (sets(*LISTING), "shard.missing-shard", "accepted-invalid", "without"),
    "reads_only_the_first_shard": (sets(HOMES, f"{HOMES}[:1]"), "shard.basic", "wrong-value", "2 tensors missing"),
    "guesses_shard_names": (sets("folder / home", 'folder / re.match(r"model-.*", home)[0]'), "shard.free-names", "refused-valid", ""),
    "follows_parent_paths": (sets('need(".." not in PurePosixPath(home).parts)', "pass"), "shard.parent-path", "accepted-invalid", ""),
    "follows_absolute_paths": (sets('need(not home.startswith("/"))', "pass"), "shard.absolute-path", "accepted-invalid", ""),
    "refuses_the_hub_cache": (sets('need(not home.startswith("/"))', "need((folder / home).resolve().parent == folder.resolve())"), "shard.symlinks", "refused-valid", ""),
    "rewrites_the_index": (sets("    tensors = {}\n", '    tensors = {}\n    index.write_text("{}")\n'), "shard.basic", "wrong-value", "changed"),
    "reads_only_the_first_part": (sets("    need(metadata[", "    return first\n    need(metadata["), "split.basic", "wrong-value", "missing: ['c']"),
    "replaces_the_first_match_in_the_name": (sets("path.with_name(name)", 'path.with_name(path.name.replace("00001", "00002", 1))'), "split.prefix-with-pattern", "refused-valid", ""),
    "numbers_parts_with_one_digit": (sets("{number + 1:05}", "0000{number + 1}"), "split.basic/twelve-parts", "refused-valid", ""),
    "later_metadata_wins": (sets("        tensors |= part.tensors", "        tensors |= part.tensors\n        metadata |= part.metadata"), "split.later-metadata", "wrong-value", "want 'whole', got 'later'"),
    "ignores_the_total": (sets('== metadata["split.tensors.count"]', ""), "split.total-mismatch", "accepted-invalid", ""),
    "offset_in_32_bits": (sets("start, size = begin,", "start, size = begin % 2**32,"), "st.offsets.beyond-4gib", "wrong-value", "32 bits"),
    "offset_in_31_bits": (sets("start, size = begin,", "start, size = begin % 2**31,"), "st.offsets.beyond-2gib", "wrong-value", "32 bits"),
    "size_in_32_bits": (sets("begin, end - begin", "begin, (end - begin) % 2**32"), "st.shape.over-4gib", "wrong-value", "size was cut to 32 bits"),
    "one_short_read": (sets("begin, end - begin", "begin, min(end - begin, 0x7FFFF000)"), "st.shape.over-2gib", "wrong-value", "2,147,479,552 bytes"),
    "slice_ignores_the_step": (reindexed("slice(it.start, it.stop) if type(it) is slice else it"), "slice.stepped", "wrong-value", "the step is ignored"),
    "slice_keeps_an_integer_axis": (reindexed("it if type(it) is slice else slice(it, it + 1)"), "slice.integer", "wrong-value", "an integer keeps its axis"),
    "slice_takes_0_for_no_stop": (reindexed("slice(it.start, it.stop or None, it.step)"), "slice.empty", "wrong-value", "a stop of 0"),
    "slice_clamps_negative_ends": (reindexed("slice(max(it.start or 0, 0), it.stop)"), "slice.negative", "wrong-value", "vector[-4:]"),
    "slice_does_not_reverse": (reindexed("sorted(range(n)[it]) if it.step else it"), "slice.reversed", "wrong-value", "vector[::-1]"),
    "slice_wraps_an_integer": (reindexed("it if type(it) is slice else it % n"), "slice.out-of-range", "accepted-invalid", "vector[5]"),
    "slice_cuts_only_rows": (sets("[index]", "[index[:1]]"), "slice.range", "wrong-value", "only the first axis"),
    "writes_memory_order": (writers('tobytes("C")', 'tobytes("A")'), "writer.st.view.column-major", "wrong-value", "column-major"),
    "writes_from_the_address": (writers("    little =", "    tensor = np.lib.stride_tricks.as_strided(tensor, strides=np.empty(tensor.shape, tensor.dtype).strides)\n    little ="), "writer.gguf.view.stepped", "wrong-value", "stored as it lies"),
    "writes_big_endian_bytes": (writers('tensor.astype(tensor.dtype.newbyteorder("<"))', "tensor"), "writer.st.view.big-endian", "wrong-value", "opposite order"),
    "swaps_the_callers_array": (writers("    return Tensor(NAMES", "    tensor.dtype.isnative or tensor.byteswap(inplace=True)\n    return Tensor(NAMES"), "writer.st.view.big-endian", "wrong-value", "changed the caller's"),
    "scalar_gains_an_axis": (writers("list(tensor.shape)", "list(np.ascontiguousarray(tensor).shape)"), "writer.st.shape.scalar", "wrong-value", "the shape is [1]"),
    "drops_tied_tensors": (writers("        it = stored(tensor)\n        header[name]", "        if any(other is tensor for key, other in tensors.items() if key in header):\n            continue\n        it = stored(tensor)\n        header[name]"), "writer.st.tied", "wrong-value", "missing"),
    "drops_empty_tensors": (writers("        header[name] =", "        if not it.data:\n            continue\n        header[name] ="), "writer.st.shape.empty", "wrong-value", "missing"),
    "bf16_labelled_f16": (writers('"bfloat16": "BF16"', '"bfloat16": "F16"'), "writer.st.dtype.bf16", "wrong-value", "stored as F16, not BF16"),
    "stores_blocks_as_floats": (writers("        return tensor\n", '        from tensorproof.reference import dequantize\n        tensor = dequantize(tensor.dtype, tensor.data).reshape(tensor.shape)\n'), "writer.gguf.dtype.q4-0", "wrong-value", "stored as F32, not Q4_0"),
    "takes_the_reserved_name": (writers('"__metadata__" in tensors', "False"), "writer.st.name.reserved", "wrong-value", "cannot be read"),
    "counts_characters": (writers("length = len(text.encode())", "length = len(text)"), "writer.st.name.unicode", "wrong-value", "cannot be read"),
    "pads_with_nul": (writers('b" " * (', 'b"\\0" * ('), "writer.st.padding", "wrong-value", "st.json.nul-padding"),
    "loses_metadata": (writers('{"__metadata__": metadata} if metadata else {}', "{}"), "writer.st.meta.strings", "wrong-value", "metadata keys missing"),
    "does_not_truncate": (writers(*IN_PLACE, '"wb"', '"r+b" if path.exists() else "wb"'), "writer.st.over-longer", "wrong-value", "trailing"),
    "truncates_what_is_mapped": (writers(*IN_PLACE, *LAZILY), "writer.st.over-mapped", "wrong-value", "rewritten in place"),
    "rewrites_what_it_has_mapped": (writers(*IN_PLACE, "def put(", "from tensorproof.reference import load_safetensors\ndef put("), "writer.st.over-loaded", "wrong-value", "changed the caller's"),
    "pads_a_whole_alignment": (writers("bytes(-len(header) % alignment)", "bytes(alignment - len(header) % alignment)"), "writer.gguf.padding", "wrong-value", "elements differ"),
    "ignores_the_declared_alignment": (writers('int(metadata.get("general.alignment", 32))', "32"), "writer.gguf.padding/alignment", "wrong-value", "an alignment of"),
    "writes_extents_unreversed": (writers("it.shape[::-1]", "it.shape"), "writer.gguf.basic", "wrong-value", "reverse order"),
    "cuts_long_names": (writers("string(name) +", "string(name[:63]) +"), "writer.gguf.name.long/alike", "wrong-value", "cannot be read"),
    "widens_metadata": (writers("    kind = KINDS", '    value = value.astype("i4") if value.dtype == "u1" else value\n    kind = KINDS'), "writer.gguf.value.u8", "wrong-value", "stored as i32, not as u8"),
    "narrows_f64_metadata": (writers("    kind = KINDS", '    value = value.astype("f4") if value.dtype == "f8" else value\n    kind = KINDS'), "writer.gguf.value.f64", "wrong-value", "test.value0"),
}  # fmt: skip
