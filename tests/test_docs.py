"""The docs' Python examples are right, their links lead somewhere, and the generated pages are fresh.

An example with tests is run by pytest, and an adapter is judged by the suite. Any other needs a check here.
"""

import ast
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
from numpy.testing import assert_array_equal
from support.commands import run
from support.docs import PAGES, PLAYED, blocks, pinned
from support.helpers import failures, findings
from support.paths import ROOT

from tensorproof import fixtures, reference
from tensorproof.conformance.subjects.adapters.registry import BUILT_IN
from tensorproof.generators import cases
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.loaders.safetensors import lengths
from tensorproof.generators.packed import random_layer
from tensorproof.reference.codecs import StateStore
from tensorproof.reference.dtypes.blocks import define
from tensorproof.reference.dtypes.table import DTYPES

# The rules on which an adapter with this hook is judged. It must pass the basic case of the first.
RULES_OF_HOOK = {
    "load_safetensors": ("st.basic", "st.dtype.bf16"),
    "save_safetensors": ("writer.st.basic",),
    "load_gguf": ("gguf.basic", "gguf.type.q4-k", "gguf.endian.big", "gguf.sweep.cut/no-tensors"),
    "slice_safetensors": ("slice.basic",),
    "dequantize": ("decode.q8-0",),
    "dequantize_packed": ("packed.fp8-channel-ct",),
    "quantize": ("quantize.q8-0",),
    "quantize_packed": ("export.fp8-channel-ct",),
    "linear": ("matmul.q8-0",),
    "CODECS": ("codec.basic", "codec.bound"),
    "OPTIMIZERS": ("optimizer.basic", "optimizer.lossless"),
}
# By page, and by a phrase that only this example has there.
CHECKS = {}


def checks(page, phrase):
    return lambda check: CHECKS.setdefault((page, phrase), check)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_fresh():
    done = subprocess.run(
        [sys.executable, ROOT / "docs" / "generate", "--check"], capture_output=True, text=True
    )
    assert done.returncode == 0, f"{done.stderr}Run: python docs/generate"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))], ids=lambda it: it.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def hooks_in_source(module):
    """Read without importing it, which would need the library."""
    source = ROOT / module.removeprefix("tensorproof.").replace(".", "/")
    text = (source / "__init__.py" if source.is_dir() else source.with_suffix(".py")).read_text()
    tree = ast.parse(text)
    imported = {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
    return (names_in(text, ast.Store) | (imported if "__all__" in text else set())) & pinned("hook")


def test_the_table_of_built_in_subjects_has_each_with_its_hooks():
    table = (ROOT / "docs" / "adapters.md").read_text().partition("## Built-in subjects")[2]
    listed = {}
    for names, hooks in re.findall(r"^\| (`.*?) \|.*?\| (.*?) \|", table, re.M):
        named = set(re.findall(r"`(\w+)`", hooks))
        if hooks.startswith("All but"):
            named = pinned("hook") - named
        listed |= dict.fromkeys(re.findall(r"`(.*?)`", names), named)
    real = {name: hooks_in_source(adapter.module) for name, adapter in BUILT_IN.items()}
    real["reference"] = {hook for hook in pinned("hook") if hasattr(reference, hook)}
    assert listed == real


def test_no_example_hides_behind_another_fence():
    known = {"```", "```python", "```sh", "```json", "```text", "```toml", "```yaml"}
    for page in PAGES:
        fences = set(re.findall(r"^ *(?:```|~~~).*", page.read_text(), re.M))
        assert fences <= known | ({"```diff"} if page.stem == PLAYED else set()), page


@pytest.mark.parametrize("block", [block for block in blocks("python") if block.page != PLAYED], ids=str)
def test_a_python_example_is_right(block, project, monkeypatch, request):
    monkeypatch.chdir(project.path)
    own = [check for (page, phrase), check in CHECKS.items() if page == block.page and phrase in block.text]
    if "def test_" in block.text:
        check_tests(block.text, project)
    elif own:
        own[0](block.text, request.getfixturevalue)
    elif names_in(block.text, ast.Store) & pinned("hook"):
        check_adapter(block.text)
    else:
        pytest.fail(f"nothing checks {block}: give it a test function, or add a check with @checks")


@pytest.mark.parametrize(("page", "phrase"), CHECKS)
def test_each_check_has_one_example(page, phrase):
    assert sum(block.page == page and phrase in block.text for block in blocks("python")) == 1


def check_tests(source, project):
    del project.env["PYTHONPATH"]
    done = project.run("pytest", project.write("test_example.py", source))
    assert done.code == 0, done.out
    assert re.search(r"\b\d+ passed", done.out.splitlines()[-1]), done.out


def check_adapter(source):
    hooks = names_in(source, ast.Store) & pinned("hook")
    functions = {node.name for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)}
    assert functions - hooks - names_in(source, ast.Load) == set(), "neither a hook nor called by one"
    assert hooks <= RULES_OF_HOOK.keys()
    found = judged(source, [rule for hook in hooks for rule in RULES_OF_HOOK[hook]])
    assert not failures(found)
    for hook in hooks:
        rule = RULES_OF_HOOK[hook][0]
        assert any(case_id.partition("/")[0] == rule for case_id in passed(found)), hook


def names_in(source, context):
    """The names that the source reads, or those that it defines."""
    nodes = list(ast.walk(ast.parse(source)))
    names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}
    functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    return names | functions if context is ast.Store else names


def judged(source, rules_or_ids):
    Path("adapter.py").write_text(source)
    return findings(
        str(Path("adapter.py").absolute()),
        lambda case: {case.id, case.rule} & {*rules_or_ids} and case.marker != "large",
    )


def passed(found):
    return {case_id for case_id, finding in found.items() if finding.outcome == "pass"}


def executed(source, **given):
    """The example's names, and in `shown` the result of each bare call, as a prompt would show it."""
    tree, names = ast.parse(source), {"shown": [], **given}
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            node.value = ast.Call(ast.Name("_show", ast.Load()), [node.value], [])
    names["_show"] = names["shown"].append
    exec(compile(ast.fix_missing_locations(tree), "example", "exec"), names)
    return SimpleNamespace(**names)


@checks("adapters", "DECLARES = ")
def declarations(source, _):
    imports, for_all, by_hook = map(ast.unparse, ast.parse(source).body)
    subject = f"""{imports}
from tensorproof import Tensor, reference
from tensorproof.reference import dequantize

def load_gguf(path):
    tensors = reference.load_gguf(path).tensors.items()
    return {{name: Tensor(tensor.dtype, (1, *tensor.shape), tensor.data) for name, tensor in tensors}}
"""
    tried = ("gguf.basic", "decode.f16", "decode.bf16", "decode.i8")
    # Only the first narrows the decoder, and only the second excuses the loader's leading 1.
    assert passed(judged(subject + for_all, tried)) & {*tried} == {"decode.f16", "decode.bf16"}
    assert passed(judged(subject + by_hook, tried)) >= {*tried}


@checks("architecture", "@block_format")
def block_formula(source, fixture):
    fixture("monkeypatch").setattr(define, "BLOCK_DTYPES", defined := [])
    formula = executed(source).q4_x
    terms = formula(SimpleNamespace(scale=np.float32([[2]]), nibbles=np.uint8([[0xF0, 0x78] * 8])))
    assert (terms.scale.tolist(), terms.codes.tolist()) == ([[2]], [[-7, 8, 1, 0] * 8])
    assert [(dtype.bits, dtype.elements, dtype.zero_point) for dtype in defined] == [(18 * 8, 32, 7)]


@checks("architecture", "@rejects")
def rule_of_the_catalogue(source, fixture):
    fixture("monkeypatch").setattr(cases, "REGISTERED", registered := {})
    executed(source, **vars(lengths))
    (case,) = registered.values()
    real = CATALOGUE[case.id]
    assert (replace(case, make=real.make), case.make()) == (real, real.make())


@checks("codecs", "StateStore")
def state_store(source, fixture):
    capsys = fixture("capsys")
    store = executed(source).store
    # dynamic8 has a byte an element, 16 scales and a table of 256. bf16 has two bytes an element.
    sizes = {"dynamic8": 4096 + 4 * 16 + 4 * 256, "bf16": 2 * 4096}
    assert {codec: usage.nbytes for codec, usage in store.breakdown().items()} == sizes
    total = sum(sizes.values())
    assert capsys.readouterr().out == f"{total} {8 * 4096 / total} {store.breakdown()}\n"
    loaded = StateStore.load("moments.safetensors")
    np.testing.assert_equal(dict(loaded), dict.fromkeys(["layer.m", "layer.v"], np.ones((64, 64))))


@checks("gpu", "my_kernel")
def kernel_adapter(source, fixture):
    fixture("monkeypatch").syspath_prepend(fixture("emulation"))
    tried = ("decode.q4-0", "decode.q4-0/unaligned", "device.stream/q4-0", "device.graph/q4-0")
    Path("adapter.py").write_text(source)
    found = findings(str(Path("adapter.py").absolute()), lambda case: case.id in tried)
    outcomes = {case_id: (finding.outcome, finding.execution) for case_id, finding in found.items()}
    assert outcomes == dict.fromkeys(tried, ("pass", "emulated"))


@checks("gpu", "import cupy")
def cuda_decoders(source, fixture):
    project, stored = fixture("project"), fixtures.tensor("Q4_K", (2, 512)).data
    np.save("blocks.npy", data := np.frombuffer(stored, np.uint8).reshape(2, -1))
    # The stand-in has only the names that tensorproof uses, and CuPy's dtypes are NumPy's.
    before = "import cupy, numpy\ncupy.float16, blocks = numpy.float16, numpy.load('blocks.npy')\n"
    project.write("example.py", f"{before}{source}numpy.savez('got', values.get(), halves.get())")
    project.env["PYTHONPATH"] = os.pathsep.join([fixture("emulation"), str(project.path)])
    project.env["EMULATION_CACHE"] = os.environ["EMULATION_CACHE"]
    done = project.run("example")
    assert done.code == 0, done.err
    want = gguf.dequantize(data, gguf.GGMLQuantizationType.Q4_K)
    with np.load("got.npz") as got:
        assert_array_equal(got["arr_0"], want, strict=True)
        assert_array_equal(got["arr_1"], want.astype(np.float16), strict=True)


@checks("packed", "cut_points")
def chunking(source, _):
    layer = random_layer("fp8-block", (192, 256))
    footprint, shared, points, piece, *chunks = executed(
        source, tensors=layer.tensors, config=layer.config
    ).shown
    assert (footprint.stored, footprint.decoded) == (192 * 256 + 2 * 2 * 4, 192 * 256 * 4)
    assert all(getattr(footprint, name) for name in re.findall(r" \.(\w+)", source))
    assert not shared
    assert f"# {points}\n" in source
    assert f"the {len(DTYPES)} dtypes" in source
    assert piece["weight"].tobytes() == layer.tensors["weight"].data[128 * 256 :]
    assert_array_equal(np.concatenate(chunks), layer.expected())


@checks("reference", "InvalidFile")
def reading(source, fixture):
    capsys, path = fixture("capsys"), fixtures.write_model("model.gguf", dtype="Q4_K")
    executed(source)
    assert capsys.readouterr().out.splitlines() == [
        f"{tensor.name} {tensor.tensor_type.name} {tuple(tensor.shape[::-1].tolist())} {tensor.n_bytes}"
        for tensor in gguf.GGUFReader(path).tensors
    ]
    path.write_bytes(b"GGML" + path.read_bytes()[4:])
    executed(source)
    assert re.fullmatch(r"gguf\.magic\.\S+ 0 .+\n", capsys.readouterr().out)


@checks("reference", "reference.dequantize(")
def decoding(source, _):
    tensors = gguf.GGUFReader(fixtures.write_model("model.gguf", dtype="Q4_K")).tensors
    (tensor,) = [tensor for tensor in tensors if tensor.name == "output.weight"]
    want, got = gguf.dequantize(tensor.data, tensor.tensor_type), executed(source)
    narrow = want.astype(ml_dtypes.float8_e4m3fn)
    assert_array_equal(got.values, want, strict=True)
    assert got.stored.tobytes() == narrow.tobytes()
    assert_array_equal(got.out, narrow.astype(np.float16), strict=True)


@checks("reference", "save_safetensors")
def writing(source, _):
    executed(source)
    want = np.ones((3, 2), np.float32)
    with safetensors.safe_open("out.safetensors", "np") as file:
        assert file.metadata() == {"format": "np"}
        assert_array_equal(file.get_tensor("a.weight"), want, strict=True)
    reader = gguf.GGUFReader("out.gguf")
    assert_array_equal(reader.tensors[0].data, want, strict=True)
    layers = reader.fields["test.layers"]
    assert (layers.contents(), layers.types) == (2, [gguf.GGUFValueType.UINT16])


@checks("reports", "Cases: ")
def reproducer(source, fixture):
    capsys = fixture("capsys")
    executed(source)
    _, size = ast.literal_eval(capsys.readouterr().out)
    assert f"for {size} bytes; ggml's has {DTYPES['Q8_1'].bits // 8}." in source
    for pattern in re.search("Cases: (.*)", source)[1].split():
        assert any(fnmatchcase(case_id, pattern) for case_id in CATALOGUE), pattern
    shutil.copy(ROOT / "results" / "reports" / "gguf.json", ".")
    fixture("project").write("reproducers/gguf/example.py", source)
    assert source.splitlines()[-1] in run("report", "gguf.json").stdout


def test_a_new_dtype_is_one_record_and_one_function(project):
    """The example joins a copy of the reference, and the suite and the docs take it up."""
    (example,) = [block.text for block in blocks("python") if "@block_format" in block.text]
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "tensorproof", project.path / "tensorproof", ignore=skipped)
    with (project.path / "tensorproof/reference/dtypes/blocks/simple.py").open("a") as file:
        file.write(f"\n\n{example}")
    project.env["PYTHONPATH"] = str(project.path)
    run = project.judge("reference", "-k", "q4-x and not quantize and not scales")
    assert set(run.outcomes.values()) == {"pass"}
    assert {"gguf.type.q4-x", "decode.q4-x/bits", "writer.gguf.dtype.q4-x"} <= run.cases.keys()
