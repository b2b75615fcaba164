import inspect
from dataclasses import dataclass, replace

import numpy as np
import pytest
from support.fingerprints import INPUTS, coarse, digest, draws, fingerprint, syntax, terms
from support.helpers import FILE_CASES, bytes_of
from support.paths import DATA

from tensorproof.generators.bench import inputs as bench_inputs
from tensorproof.generators.builders.gguf import Typed
from tensorproof.generators.builders.image import Image
from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.cases import FileCase, Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.codecs import distributions, edges
from tensorproof.generators.contents import tensor
from tensorproof.generators.decode.samples import DecodeCase, View
from tensorproof.generators.writers.views import STEPS
from tensorproof.reference.dtypes.plain import plain_values
from tensorproof.reference.dtypes.table import DTYPES

PINNED = DATA / "cases"
FILE_TERMS = "loader-terms"
PIN_FILES = sorted({case.family for case in CATALOGUE.values()} | {FILE_TERMS})


def pins(name):
    if name == FILE_TERMS:
        return {case.id: terms(case) for case in FILE_CASES}
    return {case.id: fingerprint(case) for case in CATALOGUE.values() if case.family == name}


@pytest.mark.parametrize("name", PIN_FILES)
def test_ids_verdicts_and_inputs_are_pinned(name):
    """An id is never renamed or removed. `python tests/generators/test_catalogue.py` pins new cases."""
    assert pins(name) == dict(line.split() for line in (PINNED / f"{name}.txt").read_text().splitlines())


def test_no_pinned_family_is_gone():
    assert sorted(path.stem for path in PINNED.glob("*.txt")) == PIN_FILES


def flipped(data):
    """With one bit of the last byte changed."""
    if isinstance(data, np.ndarray):
        return np.frombuffer(flipped(data.tobytes()), data.dtype).reshape(data.shape)
    if isinstance(data, bytes):
        return data[:-1] + bytes([data[-1] ^ 1])
    return replace(data, data=flipped(bytes(data.data)))


def with_last(mapping, change):
    *_, key = mapping
    return {**mapping, key: change(mapping[key])}


def setting(**fields):
    return lambda it: replace(it, **fields)


def changing(field, change):
    return lambda it: replace(it, **{field: change(getattr(it, field))})


def last_of(field, change):
    return changing(field, lambda it: with_last(it, change))


def result_of(field, change):
    return changing(field, lambda make: lambda *arguments: change(make(*arguments)))


def last_from(field, change):
    def changed(items):
        *others, last = items
        return [*others, change(last)]

    return result_of(field, changed)


def large_file(change):
    return result_of("make", lambda made: (last_of("files", change)(made[0]), made[1]))


def written(change):
    return last_from("jobs", last_of("tensors", change))


def unshared(job):
    return replace(job, tensors={name: changing("base", replace)(it) for name, it in job.tensors.items()})


CHANGES = {
    "file bytes": ("st.basic", result_of("make", flipped)),
    "verdict": ("decode.q4-0/random", setting(verdict=Verdict.EITHER)),
    "twin": ("decode.q4-0/random", setting(twin="decode.q8-0")),
    "decode bytes": ("decode.q4-0/shapes", last_from("make", changing("array", flipped))),
    "decode shape": ("decode.q4-0", last_from("make", changing("array", lambda it: it.reshape(2, -1)))),
    "decode view": ("decode.q4-0/strided", last_from("make", setting(view=View(out="padded rows")))),
    "decode offset": ("decode.q4-0/unaligned", last_from("make", setting(view=View(offset=16)))),
    "quantize values": ("quantize.q4-0", last_from("make", changing("array", flipped))),
    "quantize demand": ("quantize.q4-0", setting(demand="finite")),
    "device rows": ("device.rows/q4-0", last_from("make", changing("array", flipped))),
    "device tiles": ("device.rows/q4-0", setting(tiles=2)),
    "packed tensor": ("packed.fp8-tensor", last_from("make", last_of("tensors", flipped))),
    "packed config": ("packed.fp8-tensor", last_from("make", last_of("config", lambda _: "other"))),
    "matmul shape": ("matmul.q4-0/long", last_from("sweep", setting(inputs=32))),
    "matmul weights": ("matmul.q4-0", setting(source=CATALOGUE["matmul.iq4-nl"].source)),
    "slice file": ("slice.basic", setting(dtype="I32")),
    "slice request": ("slice.basic", last_from("requests", lambda _: ("matrix", (slice(3, 4, 1),)))),
    "writer tensor": ("writer.st.basic", written(changing("base", flipped))),
    "writer view": ("writer.st.basic", written(setting(view="column-major"))),
    "writer sharing": ("writer.st.tied", last_from("jobs", unshared)),
    "writer metadata": ("writer.st.meta.empty", last_from("jobs", setting(metadata=None))),
    "writer type": ("writer.gguf.value.u8", last_from("jobs", last_of("metadata", setting(type="u16")))),
    "writer filler": ("writer.st.meta.over-limit", last_from("jobs", setting(filler=1))),
    "writer situation": ("writer.st.over-longer", setting(situation="fresh")),
    "large size": ("st.offsets.beyond-2gib", large_file(changing("size", lambda it: it + 1))),
    "large piece": ("st.offsets.beyond-2gib", large_file(last_of("pieces", flipped))),
    "codec groups": ("codec.zeros", setting(groups=("zeros",))),
    "bench tensor": ("bench.load.gguf/q4-k", result_of("make", last_of("tensors", flipped))),
    "bench metadata": ("bench.open.gguf/vocabulary", result_of("make", last_of("metadata", sorted))),
    "bench output": ("bench.decode.q4-0/into-f16", setting(output="F32")),
}


@pytest.mark.parametrize(("case_id", "change"), CHANGES.values(), ids=CHANGES)
def test_a_changed_case_has_another_fingerprint(case_id, change):
    assert fingerprint(change(CATALOGUE[case_id])) != fingerprint(CATALOGUE[case_id])


def scaled(make):
    return lambda *arguments: make(*arguments) * np.float32(1.01)


def edited(old, new):
    return lambda getsource: lambda module: getsource(module).replace(old, new)


@pytest.mark.parametrize(
    ("case_id", "table", "key", "change"),
    [
        ("codec.zeros", edges.GROUPS, "zeros", lambda make: lambda block: list(make(block))[:-1]),
        ("codec.basic", vars(edges), "ordinary", scaled),
        ("codec.quality.error", distributions.SIGNED, "log_normal", scaled),
        ("bench.codec.encode", distributions.SQUARED, "squared_normal", scaled),
        ("bench.decode.q4-0", vars(bench_inputs), "tile", lambda make: lambda it: flipped(make(it))),
        ("writer.st.view.column-major", STEPS, "column-major", setting(numpy=np.copy)),
        ("writer.st.view.column-major", STEPS, "column-major", setting(torch=lambda it: it.clone())),
        ("st.property.valid", vars(inspect), "getsource", edited("max_size=5", "max_size=4")),
        ("st.property.mutated", vars(inspect), "getsource", edited('"1e400", ', "")),
        ("gguf.property.damaged", vars(inspect), "getsource", edited("[13, 255", "[14, 255")),
        ("codec.property", vars(inspect), "getsource", edited("(-33, 15)", "(-3, 15)")),
    ],
)
def test_a_changed_generator_gives_another_fingerprint(monkeypatch, case_id, table, key, change):
    before = fingerprint(CATALOGUE[case_id])
    monkeypatch.setitem(table, key, change(table[key]))
    assert fingerprint(CATALOGUE[case_id]) != before


def test_the_twin_of_a_file_case_is_pinned():
    case = next(it for it in FILE_CASES if it.twin)
    assert terms(replace(case, twin=None)) != terms(case)


def test_wording_is_not_pinned():
    case = CATALOGUE["decode.q4-0"]
    relabelled = last_from("make", setting(label="other"))(case)
    assert fingerprint(replace(relabelled, summary="Other.", authority="other")) == fingerprint(case)
    described = 'import a\ndef f(x: int) -> int:\n    """Text."""\n    return (x)  # Why.'
    assert syntax(described) == syntax("def f(x): return x")


def test_values_that_look_alike_have_other_digests():
    values = [
        None,
        0,
        False,
        0.0,
        -0.0,
        "0",
        b"0",
        [],
        {},
        [[]],
        ["a", "b"],
        ["ab"],
        Typed("u8", 0),
        ["u8", 0],
    ]
    assert len({digest(it) for it in values}) == len(values)
    with pytest.raises(TypeError, match="a set has no stable bytes"):
        digest([{"a", "b"}])


def test_the_pinned_draws_leave_room_for_another_logarithm():
    for values in draws().values():
        assert np.array_equal(coarse(values * (1 - 2**-18)), coarse(values * (1 + 2**-18)))


def test_a_new_type_of_case_has_no_fingerprint():
    @dataclass(frozen=True, kw_only=True)
    class Novel(DecodeCase):
        more: bytes = b""

    assert {type(case) for case in CATALOGUE.values()} == {FileCase, *INPUTS}
    case = Novel(id="novel", verdict=Verdict.ACCEPT, authority="", summary="", dtype=DTYPES["F32"], make=list)
    with pytest.raises(TypeError, match="add the inputs of a Novel"):
        fingerprint(case)


def test_every_case_that_may_be_refused_has_a_valid_twin_of_its_format():
    for case in FILE_CASES:
        assert case.summary.endswith("."), case.id
        if not case.verdict.is_valid:
            twin = CATALOGUE[case.twin]
            assert (twin.verdict.is_valid, twin.format) == (True, case.format), case.id
            assert bytes_of(case.id) != bytes_of(twin.id), case.id


def test_every_case_that_may_load_says_what_it_holds():
    for case in FILE_CASES:
        if not case.verdict.is_invalid:
            assert all(isinstance(sample.data, Image | Tree) for sample in case.samples()), case.id
        if case.verdict is Verdict.ACCEPT:
            assert not bytes_of(case.id).expected.partial, case.id


@pytest.mark.parametrize("case_id", ["st.basic", "st.meta.strings", "gguf.basic/keys", "gguf.version.1"])
def test_fields_tile_the_file(case_id):
    image = bytes_of(case_id)
    assert [byte for span in image.fields.values() for byte in span] == list(range(len(image)))


def test_cut_sweeps_cover_every_byte():
    for rule, whole in (("st.sweep.cut", "st.basic"), ("gguf.sweep.cut", "gguf.basic/keys")):
        sizes = [len(it.data) for part in ("header", "data") for it in CATALOGUE[f"{rule}/{part}"].samples()]
        assert sizes == list(range(len(bytes_of(whole))))


@pytest.mark.parametrize(
    ("case_id", "field"), [("st.sweep.header-length", "data"), ("gguf.sweep.header-length", "padding")]
)
def test_header_sweeps_cover_every_remainder(case_id, field):
    assert {it.data.fields[field].start % 64 for it in CATALOGUE[case_id].samples()} == set(range(64))


@pytest.mark.parametrize("alignment", ["1", "8", "24", "64", "4096", "u64"])
def test_declared_alignments_move_the_data(alignment):
    fields = bytes_of(f"gguf.align.{alignment}").fields
    assert fields["data"].start != fields["padding"].start + -fields["padding"].start % 32


@pytest.mark.parametrize("dtype", [it for it in DTYPES.values() if it.kind != "bool"], ids=lambda it: it.name)
def test_contents_are_non_zero_and_differ_by_position_and_tensor(dtype):
    first, second = (tensor(dtype.name, (2, 4 * dtype.elements), label).data for label in "ab")
    assert first != second
    data = np.frombuffer(first, np.uint8)
    if dtype.is_block:
        assert len(np.unique(data.reshape(8, -1), axis=0)) == 8
    else:
        values = plain_values(dtype, data)
        assert len(set(values.tolist())) == 8
        assert np.all(values != 0)
        assert np.all(np.isfinite(values))


if __name__ == "__main__":
    for name in PIN_FILES:
        (PINNED / f"{name}.txt").write_text("".join(f"{case} {pin}\n" for case, pin in pins(name).items()))
