"""Loaders and writers that are right on small files: a subject, a case that catches it, its outcome, a hint."""

import json
import struct
from types import SimpleNamespace

import numpy as np

from tensorproof import Checkpoint, Unsupported, reference

VOCABULARY, SPLIT = "gguf.array.long/vocabulary", "split.basic/vocabulary"


def within(budget, hook):
    def load(path):
        if path.stat().st_size > budget:
            raise ValueError("the header ends early")
        return getattr(reference, hook)(path)

    return SimpleNamespace(**{hook: load})


def cut(metadata, length_of, kind):
    """`length_of` gives the number of items that are kept of an array of such items."""
    return {
        key: value[: length_of(len(value))] if np.iterable(value) and isinstance(value[0], kind) else value
        for key, value in metadata.items()
    }


def cutting(length_of, kind):
    def load_gguf(path):
        model = reference.load_gguf(path)
        return Checkpoint(model.tensors, cut(model.metadata, length_of, kind))

    def save_gguf(path, tensors, metadata):
        reference.save_gguf(path, tensors, cut(metadata, length_of, kind))

    return SimpleNamespace(load_gguf=load_gguf, save_gguf=save_gguf)


def save_few_strings(path, tensors, metadata):
    if any(isinstance(value, list) and len(value) > 2**17 for value in metadata.values()):
        raise ValueError("too many strings")
    reference.save_gguf(path, tensors, metadata)


def save_any_header(path, tensors, metadata):
    if tensors:
        reference.save_safetensors(path, tensors, metadata)
        return
    ((key, text),) = metadata.items()
    header = json.dumps({"__metadata__": {key: "@"}}).encode().replace(b"@", text.encode())
    path.write_bytes(struct.pack("<Q", len(header)) + header)


def save_what_fits(path, tensors, metadata):
    fitting = {key: text for key, text in (metadata or {}).items() if len(text) < 10**7}
    reference.save_safetensors(path, tensors, fitting)


def refusing_one_owner(hook, error):
    def owner(array):
        return owner(array.base) if isinstance(array.base, np.ndarray) else array

    def save(path, tensors, metadata):
        if len({id(owner(array)) for array in tensors.values()}) < len(tensors):
            raise error("some tensors share memory")
        getattr(reference, hook)(path, tensors, metadata)

    return SimpleNamespace(**{hook: save})


FAULTS = {
    "gguf_within_16_mib": (within(2**24, "load_gguf"), VOCABULARY, "refused-valid", "ends early"),
    "first_part_within_16_mib": (within(2**24, "load_gguf_split"), SPLIT, "refused-valid", "ends early"),
    "safetensors_within_16_mib": (within(2**24, "load_safetensors"), "st.meta.large/over-16mib", "refused-valid", "ends early"),
    "strings_capped_at_18_bits": (cutting(lambda count: min(count, 2**18), str), VOCABULARY, "wrong-value", "262,144 items, not 262,656"),
    "numbers_counted_in_17_bits": (cutting(lambda count: count % 2**17, int), VOCABULARY, "wrong-value", "only the start of the array"),
    "writes_a_count_of_16_bits": (cutting(lambda count: count % 2**16, np.int32), "writer.gguf.array.long/numbers", "wrong-value", "512 items"),
    "writes_few_strings": (SimpleNamespace(save_gguf=save_few_strings), "writer.gguf.array.long/vocabulary", "refused-valid", "too many"),
    "writes_a_header_over_the_limit": (SimpleNamespace(save_safetensors=save_any_header), "writer.st.meta.over-limit", "wrong-value", "the limit is 100,000,000"),
    "drops_what_is_over_the_limit": (SimpleNamespace(save_safetensors=save_what_fits), "writer.st.meta.over-limit", "wrong-value", "lacks metadata"),
    "safetensors_refuses_disjoint_views": (refusing_one_owner("save_safetensors", ValueError), "writer.st.tied/disjoint", "advisory", "share no byte"),
    "gguf_refuses_disjoint_views": (refusing_one_owner("save_gguf", RuntimeError), "writer.gguf.tied/disjoint", "advisory", "share memory"),
}  # fmt: skip

ALLOWED = {
    "refuses_overlap": (refusing_one_owner("save_safetensors", ValueError), "writer.st.tied/overlapping"),
    "knows_its_limit": (refusing_one_owner("save_safetensors", Unsupported), "writer.st.tied/disjoint"),
}
