"""After a change to the cases, `python tests/generators/test_corpus.py` pins the corpus again."""

import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import gguf
import jsonschema
import numpy as np
import pytest
import safetensors
from support.commands import run, strict_json
from support.paths import ROOT

from tensorproof import Tensor, reference
from tensorproof.fixtures import write_corpus
from tensorproof.generators.cases import FileCase
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.decode.blocks import row_bits
from tensorproof.generators.export.corpus import FORMATS
from tensorproof.reference.dtypes.blocks.scales import scale_codes
from tensorproof.reference.dtypes.blocks.terms import terms_of
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import SCHEMES

PINNED = ROOT / "tests" / "data" / "corpus.txt"
STORED = ROOT / "tests" / "data" / "stored" / "manifest-1.json"


class Corpus:
    """Read as another project would: from the files alone."""

    def __init__(self, manifest):
        self.folder = manifest.parent
        self.manifest = strict_json(manifest.read_text("ascii"))
        self.cases = {case["id"]: case for case in self.manifest["cases"]}

    def samples(self, *formats):
        return [
            (case, it) for case in self.cases.values() if case["format"] in formats for it in case["samples"]
        ]

    def bytes(self, stored):
        return (self.folder / stored["file"]).read_bytes()

    def array(self, stored):
        return np.frombuffer(self.bytes(stored), DTYPES[stored["dtype"]].array).reshape(stored["shape"])

    def blocks(self, case_id):
        stored = self.cases[case_id]["samples"][0]["input"]
        return np.frombuffer(self.bytes(stored), np.uint8).reshape(-1, DTYPES[stored["dtype"]].bits // 8)

    def plain(self, value):
        match value:
            case {"$float": text}:
                return float(text)
            case {"$int": text}:
                return int(text)
            case {"$text": place}:
                return self.bytes(place)[place["offset"] :][: place["bytes"]].decode()
        return [self.plain(item) for item in value] if isinstance(value, list) else value

    def pins(self):
        """The records hold the hash of every file. Their prose may change."""
        digests = {format: hashlib.sha256() for format in FORMATS}
        for case in self.cases.values():
            digests[case["format"]].update(json.dumps({**case, "summary": "", "authority": ""}).encode())
        return "".join(f"{format} {digest.hexdigest()[:16]}\n" for format, digest in digests.items())


def references(value):
    if isinstance(value, dict) and isinstance(value.get("sha256"), str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from references(item)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return Corpus(write_corpus(tmp_path_factory.mktemp("corpus")))


def exported(folder, *options):
    assert run("generate", "corpus", folder, *options).exit_code == 0
    return Corpus(folder / "manifest.json")


def test_the_bytes_are_pinned(corpus):
    assert corpus.pins() == PINNED.read_text()


def test_every_file_is_listed_with_its_hash_and_all_fit_20_mb(corpus):
    files = {it.relative_to(corpus.folder).as_posix(): it for it in corpus.folder.rglob("*") if it.is_file()}
    assert sum(it.stat().st_size for it in files.values()) < 20_000_000
    assert len({name.lower() for name in files}) == len(files)
    del files["manifest.json"], files["manifest.schema.json"]
    hashes = {(name, hashlib.sha256(it.read_bytes()).hexdigest()) for name, it in files.items()}
    assert {(it["file"], it["sha256"]) for it in references(corpus.manifest)} == hashes


def test_this_manifest_and_a_stored_one_fit_the_schema(corpus):
    schema = json.loads((corpus.folder / corpus.manifest["$schema"]).read_text())
    validator = jsonschema.Draft202012Validator(schema)
    # Sweeps repeat one form, and the validator is slow.
    cases = [{**case, "samples": case["samples"][:1]} for case in corpus.cases.values()]
    validator.validate({**corpus.manifest, "cases": cases})
    stored = json.loads(STORED.read_text())
    validator.validate(stored)
    assert {case["format"] for case in stored["cases"]} == set(FORMATS)
    for case in stored["cases"]:
        assert not validator.is_valid({**stored, "cases": [{**case, "samples": [{"label": ""}]}]})


def test_every_rule_dtype_and_scheme_is_there(corpus):
    containers = [case for case in CATALOGUE.values() if isinstance(case, FileCase)]
    absent = {case.id for case in containers} - set(corpus.cases)
    assert absent <= {it["id"] for it in corpus.manifest["omitted"]}
    assert ([it for it in absent if "/" not in it], len(absent)) == (["shard.absolute-path"], 8)
    assert {it["input"]["dtype"] for _, it in corpus.samples("decode")} == set(DTYPES)
    assert {case["scheme"] for case, _ in corpus.samples("packed")} == set(SCHEMES)
    assert {case["twin"] for case in corpus.cases.values()} <= {None, *corpus.cases}


def test_the_official_libraries_read_what_is_expected(corpus):
    for case, sample in corpus.samples("safetensors", "gguf"):
        if (
            case["verdict"] != "accept"
            or case["hook"].endswith(("dir", "split"))
            or "array.long" in case["id"]
        ):
            continue
        path, expected = corpus.folder / sample["path"], sample["expected"]
        if case["format"] == "safetensors":
            found = safetensors.deserialize(path.read_bytes())
            tensors = {name: (it["dtype"], it["shape"], it["data"]) for name, it in found}
            metadata = safetensors.safe_open(path, "np").metadata() or {}
        else:
            reader = gguf.GGUFReader(path)
            tensors = {
                it.name: (it.tensor_type.name, it.shape.tolist()[::-1], it.data.tobytes())
                for it in reader.tensors
            }
            metadata = {
                key: it.contents() for key, it in reader.fields.items() if not key.startswith("GGUF.")
            }
        assert tensors == {
            name: (it["dtype"], it["shape"], corpus.bytes(it)) for name, it in expected["tensors"].items()
        }
        assert {key: repr(it) for key, it in metadata.items()} == {
            key: repr(corpus.plain(it)) for key, it in expected["metadata"].items()
        }, case["id"]


def test_validate_gives_each_set_of_files_its_verdict(corpus):
    for case, sample in corpus.samples("safetensors", "gguf"):
        if case["hook"].endswith(("dir", "split")):
            done = run("validate", corpus.folder / sample["path"], "--json")
            # The case is about the main model. A file beside it is a model of its own.
            verdict, *others = json.loads(done.stdout)["models"]
            assert all(other["valid"] for other in others) != (case["id"] == "shard.stray-broken-file")
            assert done.exit_code == (not all(model["valid"] for model in (verdict, *others)))
            assert verdict["valid"] != case["verdict"].startswith("reject"), case["id"]
            found = [it["rule"] for it in verdict["errors"] + verdict["warnings"]]
            assert found == [] if case["verdict"] == "accept" else case["rule"] in found, case["id"]


def test_gguf_py_decodes_the_vectors_to_their_values(corpus):
    known = {kind.name: kind for kind in gguf.quants._type_traits}
    samples = [it for _, it in corpus.samples("decode") if it["input"]["dtype"] in known]
    assert len(samples) > 80
    for sample in samples:
        rows = np.frombuffer(corpus.bytes(sample["input"]), np.uint8).reshape(sample["input"]["shape"][0], -1)
        with np.errstate(all="ignore"):
            got = gguf.dequantize(rows, known[sample["input"]["dtype"]])
        np.testing.assert_array_equal(got, corpus.array(sample["values"]), sample["input"]["dtype"])


def test_the_default_vectors_reach_every_codebook_row_and_the_boundary_scales(corpus):
    for dtype in (it for it in DTYPES.values() if it.is_block and row_bits(it)):
        rows = terms_of(dtype, corpus.blocks(f"decode.{dtype.slug}/codebook")).rows
        assert len(np.unique(rows)) == 2 ** len(row_bits(dtype)[0])
    for name, wanted in (("Q4_K", {0, 1, 0x3FF, 0x400, 0x7BFF, 0x8000, 0xFBFF}), ("MXFP4", {2, 127, 251})):
        blocks = corpus.blocks(f"decode.{DTYPES[name].slug}/scales")
        assert wanted <= set(scale_codes(blocks, DTYPES[name].scales[0]).tolist())


def test_packed_and_codec_vectors_need_nothing_but_their_files(corpus):
    for _, sample in corpus.samples("packed"):
        tensors = {
            name: Tensor(it["dtype"], it["shape"], corpus.bytes(it)) for name, it in sample["tensors"].items()
        }
        np.testing.assert_array_equal(
            reference.dequantize_packed(tensors, sample["config"]), corpus.array(sample["values"])
        )
    for case, sample in corpus.samples("codec"):
        state = {name: corpus.array(it) for name, it in sample["state"].items()}
        values = reference.CODECS[case["codec"]["name"]].decode(state)
        np.testing.assert_array_equal(values, corpus.array(sample["values"]))
        assert sample["values"]["shape"] == sample["input"]["shape"]


def test_the_rust_example_passes_from_the_corpus_alone_and_can_fail(rustc, corpus, tmp_path):
    subprocess.run(
        [rustc, "--edition=2021", ROOT / "examples/rust/corpus.rs", "-o", tmp_path / "test"], check=True
    )
    done = subprocess.run([tmp_path / "test", corpus.folder], capture_output=True, text=True, env={})
    assert (done.returncode, int(done.stdout.split()[0]) > len(corpus.samples("safetensors"))) == (0, True)
    small = exported(tmp_path / "small", "--dtype=F16", "--format=safetensors,decode")
    for case_id, sample in (
        ("st.dtype.f16", lambda it: it["files"][0]),
        ("decode.f16", lambda it: it["values"]),
    ):
        stored = sample(small.cases[case_id]["samples"][0])
        (small.folder / stored["file"]).write_bytes(small.bytes(stored)[:-1] + b"\x01")
    done = subprocess.run([tmp_path / "test", small.folder], capture_output=True, text=True)
    assert [line.split()[1] for line in done.stdout.splitlines()[:-1]] == ["st.dtype.f16", "decode.f16"]
    assert done.returncode == 1


def test_filters_choose_the_same_records_and_keep_the_twins(corpus, tmp_path):
    bad = exported(tmp_path / "a", "--format", "GGUF", "--verdict", "strict")
    assert {(it["format"], it["verdict"]) for it in bad.cases.values()} == {("gguf", "reject (strict)")}
    assert {it["id"] for it in bad.manifest["twins"]} == {it["twin"] for it in bad.cases.values()}
    few = exported(tmp_path / "b", "--dtype", "q4_k, Q6_K", "--dtype", "TQ1_0")
    assert {"gguf.type.q4-k", "decode.q6-k/random", "decode.tq1-0"} <= set(few.cases)
    assert all("q4-k" in it or "q6-k" in it or "tq1-0" in it for it in few.cases)
    assert all(case == corpus.cases[case_id] for case_id, case in (bad.cases | few.cases).items())


def test_a_file_system_without_links_gets_the_same_records(corpus, tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    copied = exported(tmp_path, "--format=safetensors", "--verdict=accept")
    assert copied.cases["shard.symlinks"] == corpus.cases["shard.symlinks"]
    assert [any(it.is_symlink() for it in each.folder.rglob("*")) for each in (corpus, copied)] == [
        True,
        False,
    ]


def test_full_has_every_scale(tmp_path):
    full = exported(tmp_path, "--full", "--format=decode", "--dtype=Q8_0")
    assert (full.manifest["omitted"], {it["abridged"] for it in full.cases.values()}) == ([], {False})
    assert (
        sum(it["values"]["shape"][0] * 16 for it in full.cases["decode.q8-0/scales"]["samples"])
        == 2**16 - 2**11
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--format=ggml", "unknown format"),
        ("--verdict=rejct", "Did you mean reject"),
        ("--dtype=Q4K", "Did you mean Q4_K"),
        ("--format=codec --verdict=reject", "no case matches"),
    ],
)
def test_wrong_filters_exit_2_and_write_nothing(tmp_path, options, message):
    done = run("generate", "corpus", tmp_path / "c", *options.split())
    assert (done.exit_code, message in done.stderr, os.listdir(tmp_path)) == (2, True, [])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        PINNED.write_text(Corpus(write_corpus(scratch)).pins())
