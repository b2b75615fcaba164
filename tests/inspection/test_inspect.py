import re
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser

import gguf
import numpy as np
import pytest
import safetensors.numpy
from markdown_it import MarkdownIt
from scripts import real_files
from support.commands import inspected, run, saved, strict_json
from support.helpers import FILE_CASES, bytes_of
from support.models import quantized_llama
from support.platforms import IS_WINDOWS

from tensorproof import reference
from tensorproof.fixtures import Files
from tensorproof.generators.builders import gguf as gguf_builder
from tensorproof.generators.builders import safetensors as st_builder
from tensorproof.generators.builders.gguf import Typed
from tensorproof.generators.contents import tensor
from tensorproof.inspection.layers import meaning_of
from tensorproof.inspection.wording import rounded_count, rounded_size

AWKWARD = [
    "\x1b[31mred\x9b",
    "a|b\\|c",
    "<script>x</script>&amp;",
    "[a](b) *c* _d_ `e`",
    "<b>#.1.\n",
    "\u202ex",
]


class Page(HTMLParser):
    """What a browser would get from the Markdown."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name == "href"]

    def handle_data(self, data):
        self.texts.append(data)


def test_agrees_with_gguf_py_on_what_llama_quantize_wrote(tmp_path, llama_quantize):
    shown, verdict = real_files.check(quantized_llama(tmp_path, llama_quantize, "Q4_K_M"))
    assert (set(shown["totals"]["dtypes"]), verdict["warnings"]) == ({"F32", "Q4_K", "Q6_K"}, [])


def test_agrees_with_safetensors_on_what_it_wrote(tmp_path):
    arrays = {name: np.arange(1, 7).astype(name).reshape(2, 3) for name in ("u1", "f2", "i8", "c8")}
    safetensors.numpy.save_file({**arrays, "scalar": np.ones(())}, tmp_path / "m", {"k": "\u00e9"})
    assert real_files.check(tmp_path / "m")[0]["totals"]["elements"] == 25


@pytest.mark.parametrize(
    ("builder", "dtype", "bits"),
    [
        (st_builder, "F4", 4),
        (st_builder, "F6_E2M3", 6),
        (st_builder, "F64", 64),
        (gguf_builder, "Q4_K", 4.5),
        (gguf_builder, "Q6_K", 6.5625),
        (gguf_builder, "IQ1_S", 1.5625),
    ],
)
def test_sizes_are_exact(tmp_path, builder, dtype, bits):
    path = saved(tmp_path, builder.file_of(("w", dtype, (3, 256))).build())
    totals = inspected(path)["totals"]
    assert (totals["bytes"], totals["float32_bytes"]) == (96 * bits, 3072)
    assert (totals["bits_per_weight"], totals["saving"]) == (bits, 1 - bits / 32)
    assert re.search(rf"Bits per weight +{bits}\n", run("inspect", path).stdout)


def test_every_view_of_every_case_is_clean(tmp_path):
    for case in (it for it in FILE_CASES if it.id == it.rule):
        path = Files(tmp_path).case(case.id)
        for options in ((), ("--json-array",), ("--markdown",)):
            done = run("inspect", path, *options)
            assert (done.stdout + done.stderr).replace("\n", "").isprintable(), case.id
            if case.verdict != "either":
                # A loader passes over this file, but here it is a model of its own.
                has_bad_stray = case.id == "shard.stray-broken-file"
                assert done.exit_code == (case.verdict.is_invalid or has_bad_stray), case.id
            if options == ("--json-array",) and done.stdout:
                shown = strict_json(done.stdout)
                assert bool(shown["errors"] or shown["skipped"]) == done.exit_code


@pytest.mark.parametrize(("version", "byteorder"), [(1, "little"), (2, "big"), (3, "big")])
def test_typed_metadata_in_any_version_and_byte_order(tmp_path, version, byteorder):
    entries = {
        "wide": Typed("u64", 2**64 - 1),
        "odd": Typed("f32", [float("nan"), -float("inf"), 0.5]),
        "long": Typed("string", [f"t{index}" for index in range(50)]),
        "nested": Typed("array", [Typed("i8", list(range(20))), Typed("bool", [True])]),
        "none": Typed("u16", []),
    }
    path = saved(tmp_path, gguf_builder.GgufFile((), list(entries.items()), version, byteorder).build())
    shown, whole = inspected(path), inspected(path, "--json-array")["metadata"]
    assert (shown["version"], shown["byte_order"], shown["totals"]["saving"]) == (version, byteorder, None)
    short = shown["metadata"]
    assert short["wide"] == {"type": "u64", "value": 2**64 - 1}
    assert short["odd"]["value"] == [{"$float": "nan"}, {"$float": "-inf"}, 0.5]
    assert (short["long"]["length"], short["long"]["value"]) == (50, entries["long"].value[:8])
    assert (short["nested"]["value"], short["nested"]["shortened"]) == ([list(range(8)), [True]], True)
    assert (short["none"]["item_type"], short["none"]["shortened"]) == ("u16", False)
    assert [whole[key]["value"] for key in ("long", "nested")] == [
        entries["long"].plain,
        entries["nested"].plain,
    ]
    assert re.search(r'long +string\[50\] +\["t0", .*"t7", \.\.\.\]\n', run("inspect", path).stdout)


@pytest.mark.parametrize("builder", [st_builder, gguf_builder])
def test_names_stay_text(tmp_path, builder):
    data = builder.file_of(*((name, "F32", (8,)) for name in AWKWARD)).build()
    path = saved(tmp_path, data, "[i]" if IS_WINDOWS else "<i>|\x1b")
    spelled = [ascii(name)[1:-1].replace("\\\\", "\\") for name in AWKWARD]
    assert [it["name"] for it in inspected(path)["tensors"]] == AWKWARD
    assert [line.split("  ")[0] for line in run("inspect", path).stdout.splitlines()[-6:]] == spelled
    page = Page(run("inspect", path, "--markdown").stdout)
    assert set(spelled) <= set(page.texts)
    assert page.tags == {"h1", "h2", "h3", "p", "ul", "li", "a", "table", "thead", "tbody", "tr", "th", "td"}
    assert all(link.startswith("#") for link in page.links)


def test_markdown_groups_layers_in_numeric_order(tmp_path):
    names = ("blk.10.attn_q.weight", "token_embd.weight", "blk.2.attn_q.bias", "blk.2.ffn_up.weight")
    path = saved(tmp_path, gguf_builder.file_of(*((name, "F16", (1000, 2)) for name in names)).build())
    text = run("inspect", path, "--markdown").stdout
    assert re.findall("### (.*)", text) == ["Outside the layers", "blk.2", "blk.10"]
    assert "2 tensors, 4K elements, 7.81 KiB: 50.0% of the stored bytes." in text
    assert "| blk.2.attn_q.bias | Attention query, bias | F16 | [1000, 2] | 2,000 | 4,000 | 8,000 |" in text
    headings = re.findall("^###? (.*)", text, re.MULTILINE)[1:]
    assert Page(text).links == ["#" + it.lower().replace(".", "").replace(" ", "-") for it in headings]


def test_every_tensor_of_common_architectures_has_a_meaning():
    for architecture in (gguf.MODEL_ARCH.LLAMA, gguf.MODEL_ARCH.QWEN2MOE, gguf.MODEL_ARCH.MAMBA):
        for kind in gguf.MODEL_TENSORS[architecture]:
            assert meaning_of(gguf.TENSOR_NAMES[kind].format(bid=3, xid=1) + ".weight"), kind


def test_rounding():
    counts = {0: "0", 999: "999", 1000: "1K", 999_700: "1M", 134_515_008: "135M", 6_738_415_616: "6.7B"}
    counts |= {7_010_000_000: "7B", 9_960_000_000: "10B", 70_553_706_496: "71B", 10**16: "10000T"}
    assert {count: rounded_count(count) for count in counts} == counts
    assert [rounded_size(size) for size in (5, 2**20, 3 * 2**29)] == ["5 B", "1 MiB", "1.5 GiB"]


@pytest.mark.parametrize("options", [(), ("--json",), ("--markdown",)])
def test_no_tensors_keeps_the_totals(tmp_path, options):
    out = run(
        "inspect",
        saved(tmp_path, gguf_builder.file_of(("only", "F16", (777,))).build()),
        "--no-tensors",
        *options,
    )
    assert ("only" in out.stdout, "777" in out.stdout) == (False, True)


def test_a_cut_file_still_shows_its_header(tmp_path):
    done = run("inspect", saved(tmp_path, bytes_of("st.basic")[:-5]), "--json")
    assert (done.exit_code, "lacks 5 bytes" in done.stderr) == (1, True)
    assert [it["bytes"] for it in strict_json(done.stdout)["tensors"]] == [24, 16]


def test_wrong_calls_exit_2(tmp_path):
    one = saved(tmp_path, bytes_of("gguf.basic"), "a.gguf")
    for arguments, message in (
        ([tmp_path / "absent"], "No such file"),
        ([one, "--json", "--markdown"], "choose one"),
    ):
        done = run("inspect", *arguments)
        assert (done.exit_code, done.stdout, message in done.stderr) == (2, "", True)


def test_a_vocabulary_is_not_turned_into_objects(tmp_path):
    reference.save_gguf(tmp_path / "v", {"w": tensor("F32", (2**20,), "")}, {"tokens": ["token"] * 50_000})
    run("inspect", tmp_path / "v")
    tracemalloc.start()
    assert "string[50,000]" in run("inspect", tmp_path / "v").stdout
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The least that a list of those strings would take.
    assert peak < sys.getsizeof([None] * 50_000) + 50_000 * sys.getsizeof("token")


def test_the_process_imports_nothing_heavy_and_survives_an_ascii_terminal(tmp_path):
    path = saved(tmp_path, gguf_builder.with_value("string", "\u91cd"))
    command = [sys.executable, "-X", "importtime", "-m", "tensorproof", "inspect", path]
    done = subprocess.run(
        command, capture_output=True, text=True, check=True, env={"PYTHONIOENCODING": "ascii"}
    )
    imported = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert imported & {"numpy", "pytest", "hypothesis", "gguf", "safetensors", "torch"} == {"numpy"}
    assert '"\\u91cd"' in done.stdout
