import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import psutil
import pytest
from safetensors import SafetensorError, safe_open
from support.helpers import findings
from support.platforms import not_on_windows, only_on_linux

from tensorproof.conformance.suites.loaders import large
from tensorproof.generators.catalogue import CATALOGUE


def anonymous_bytes(process):
    total = 0
    for it in [process, *process.children(recursive=True)]:
        try:
            usage = it.memory_info()
        except psutil.Error:
            continue
        total += usage.rss - usage.shared
    return total


@only_on_linux("reads a process's shared memory")
def test_the_reference_passes_in_little_memory_and_leaves_nothing(project):
    (scratch := project.path / "scratch").mkdir()
    command = [sys.executable, "-m", "pytest", "--impl=reference", "-m", "large", "--pedantic"]
    environment = project.env | {"TMPDIR": str(scratch)}
    run, peak = psutil.Popen(command, cwd=project.path, env=environment, stdout=subprocess.PIPE, text=True), 0
    while run.poll() is None:
        try:
            peak = max(peak, anonymous_bytes(run))
            run.wait(0.01)
        except psutil.Error:
            continue
    output = run.communicate()[0]
    print(f"peak of the suite and its worker together: {peak >> 20} MiB")
    assert "17 passed" in output, output
    assert 0 < peak < 300 * 2**20
    assert not list(scratch.iterdir())


def test_large_cases_run_only_when_named(project):
    run = project.judge("safetensors", "-m", "not property", "-k", "gib or st.file.empty")
    assert list(run.cases) == ["st.file.empty"]


@not_on_windows("no sparse files")
@pytest.mark.parametrize("case_id", ["st.offsets.beyond-4gib", "gguf.offset.beyond-4gib", "st.len.at-limit"])
def test_the_official_readers_find_the_marks(tmp_path, case_id):
    tree, tensors = CATALOGUE[case_id].make()
    path = tree.write(tmp_path)
    small = {name: it.marks[0] for name, it in tensors.items() if len(it.marks) == 1}
    if case_id.startswith("gguf"):
        found = {it.name: it.data.tobytes() for it in gguf.GGUFReader(path).tensors if it.name in small}
    else:
        with safe_open(path, "np") as file:
            found = {name: file.get_tensor(name).tobytes() for name in small}
    assert found == small
    assert "limit" in case_id or 512 * path.stat().st_blocks < 2**21 < 2**32 < path.stat().st_size
    path.unlink()


def test_the_official_reader_refuses_the_header_over_the_limit():
    with tempfile.TemporaryDirectory() as folder, pytest.raises(SafetensorError, match="too large"):
        safe_open(CATALOGUE["st.len.over-limit"].make()[0].write(Path(folder)), "np")


def test_a_file_system_without_huge_files_gives_a_clear_skip():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**30, limits[1]))
    try:
        (finding,) = findings("reference", lambda case: case.id == "st.offsets.beyond-4gib").values()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (finding.outcome, "sparse file" in finding.headline) == ("skipped", True)


def test_a_file_system_without_holes_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tensorproof.generators.builders.tree._write_sparse",
        lambda path, it: path.write_bytes(b"x" * it.size),
    )
    with pytest.raises(OSError, match="holes"):
        large._check_holes(tmp_path)
