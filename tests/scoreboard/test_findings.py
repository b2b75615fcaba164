"""The count and the lists of docs/findings.md, and the adapters that no list of known failures covers."""

import json
import re
import shutil
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec

import pytest
from support.helpers import findings
from support.paths import ROOT

from tensorproof.scoreboard.reader import read_report

RESULTS = ROOT / "results"
REPORTS = RESULTS / "reports"
GGUF = ["gguf.basic", "gguf.type.q4-k", "gguf.key.header-names", "gguf.key.duplicate", "gguf.string.utf8"]
SAFETENSORS = ["st.basic", "st.dtype.bf16", "st.entry.dup-field", "st.file.cut-one-byte"]
# Of each hook a basic case, and some that fail.
SAMPLES = {
    "diffusers": [
        *GGUF,
        "gguf.array.single",
        "decode.q4-k",
        "matmul.q8-0/gaussian",
        "packed.nvfp4-modelopt",
        "export.nvfp4-modelopt/all-zero",
        "matmul.fp8-channel-modelopt/gaussian",
    ],
    "gguf-parser": GGUF,
    "runai-model-streamer": SAFETENSORS,
    "hyllama": GGUF,
    "huggingface-hub-js": [*SAFETENSORS, "shard.basic", "shard.missing-shard", "shard.no-weight-map"],
}
# In one process, which saves an import of torch for each library.
JUDGE = """
import json, sys
import tensorproof

# diffusers would import these if it found them, which takes seconds, and bitsandbytes might ask a hub.
sys.modules.update(dict.fromkeys(["bitsandbytes", "kernels", "torchao", "transformers"]))
outcomes = {}
for name, cases in json.loads(sys.argv[1]).items():
    results = tensorproof.check(name, cases=cases, isolate=False).results
    outcomes[name] = {result.id: result.outcome for result in results if result.id in cases}
print(json.dumps(outcomes))
"""


@pytest.fixture
def counting(monkeypatch):
    monkeypatch.syspath_prepend(RESULTS)
    return import_module("findings")


@pytest.fixture
def kinds_in(counting, tmp_path):
    """Copies two reports and the reproducers. Returns a function that gives the kind of each finding."""
    shutil.copytree(REPORTS / "reproducers", tmp_path / "reproducers")
    for name in ("safetensors", "safetensors-torch"):
        shutil.copy(REPORTS / f"{name}.json", tmp_path)
    return lambda: {
        finding.script.name.removeprefix("reproducers/"): finding.kind
        for finding in counting.findings_of(counting.read_reports(tmp_path))
    }


def test_the_readme_repeats_the_count(counting):
    (count,) = re.findall(r"^\*\*(tensorproof finds .*)\*\*$", counting.PAGE.read_text("utf-8"), re.M)
    assert count in re.sub(r"\[|]\(.*?\)", "", (ROOT / "README.md").read_text("utf-8"))


def test_the_page_is_fresh(counting):
    page, lists = counting.PAGE.read_text("utf-8"), counting.lists_of(counting.read_reports())
    assert [name for name in lists if f"<!-- findings:{name} -->" not in page] == []
    assert counting.with_lists(page, lists) == page, "Run: python results/findings.py"


def test_a_fault_counts_once_and_is_silent_only_if_its_result_can_be_read(kinds_in):
    assert kinds_in() == {
        "safetensors-torch/lazy_conjugate.py": "silent",
        "safetensors/empty_metadata.py": "unreadable",
        "safetensors/reserved_name.py": "unreadable",
        "safetensors/strided_views.py": "design",
    }


def test_a_failure_without_a_reproducer_is_never_counted(counting, kinds_in, tmp_path):
    (tmp_path / "reproducers" / "safetensors-torch" / "lazy_conjugate.py").unlink()
    with pytest.raises(counting.Unconfirmed, match=r"writer\.st\.view\.conjugated"):
        kinds_in()


def is_installed(name):
    return find_spec(name.replace("-", "_")) is not None


def reported(name):
    entries = read_report(REPORTS / f"{name}.json").entries
    return {case_id: entries[case_id].outcome for case_id in SAMPLES[name]}


def test_the_built_in_adapters_give_what_their_reports_say(tmp_path):
    names = [name for name in ("diffusers", "gguf-parser", "runai-model-streamer") if is_installed(name)]
    if not names:
        pytest.skip("none of the libraries is installed")
    command = [sys.executable, "-c", JUDGE, json.dumps({name: SAMPLES[name] for name in names})]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == {name: reported(name) for name in names}


@pytest.mark.parametrize("name", ["hyllama", "huggingface-hub-js"])
def test_a_served_adapter_gives_what_its_report_says(name, node_modules, tmp_path):
    shutil.copytree(
        RESULTS / "subjects", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules")
    )
    (tmp_path / "node_modules").symlink_to(node_modules)
    adapter = tmp_path / f"{name.removesuffix('-js')}.toml"
    found = findings(str(adapter), lambda case: case.id in SAMPLES[name])
    assert {case_id: finding.outcome for case_id, finding in found.items()} == reported(name)
