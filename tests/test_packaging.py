import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from support.paths import ROOT

FOLDERS = ("reference", "generators", "conformance")


def build(folder, has_links):
    """The wheel that is built from the sdist, and the files that it must hold."""
    skipped = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__", "node_modules")
    source = shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=skipped)
    for name in () if has_links else FOLDERS:
        (source / "tensorproof" / name).unlink()
    files = [path for name in FOLDERS for path in (source / name).rglob("*") if path.is_file()]
    want = {f"tensorproof/{path.relative_to(source).as_posix()}" for path in files}
    parts = [path for path in (source / "tensorproof").iterdir() if not path.is_symlink()]
    front = [*parts, *(path for part in parts for path in part.rglob("*"))]
    want |= {path.relative_to(source).as_posix() for path in front if path.is_file()}
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    return next((source / "dist").glob("*.whl")), want


@pytest.mark.parametrize("has_links", [True, False])
def test_the_wheel_built_from_the_sdist_holds_every_source_file_under_one_name(tmp_path, has_links):
    """A zip archive, or a clone on Windows, has no symbolic links."""
    path, want = build(tmp_path, has_links)
    with zipfile.ZipFile(path) as wheel:
        assert sorted(name for name in wheel.namelist() if ".dist-info/" not in name) == sorted(want)


def test_another_project_judges_a_closure_of_its_fixture_and_coverage_sees_the_hook(
    project, tmp_path_factory
):
    site = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(build(tmp_path_factory.mktemp("built"), has_links=True)[0]) as wheel:
        wheel.extractall(site)
    project.env["PYTHONPATH"] = str(site)
    library = """
        import gguf

        def make_kernel(calls):
            def dequantize(dtype, data):
                calls.append(dtype)
                return gguf.dequantize(data, gguf.GGMLQuantizationType[dtype])
            return dequantize
    """
    source = f"""
        import pytest, tensorproof
        from mylib import make_kernel

        @pytest.fixture
        def kernel():
            return make_kernel(calls=[])

        @pytest.mark.parametrize("isolate", [True, False], ids=["apart", "here"])
        def test_kernel(kernel, isolate):
            assert tensorproof.__file__.startswith({str(site)!r})
            report = tensorproof.check(kernel, cases=["decode.q8-0", "decode.q4-k/bits"], isolate=isolate)
            assert report.ok, report
    """
    project.write("mylib.py", library)
    project.write("test_kernel.py", source)
    missed = {}
    for name in ("apart", "here"):
        run = project.run("coverage", "run", "--include=mylib.py", "-m", "pytest", "-k", name)
        assert (run.code, "1 passed" in run.out) == (0, True), run.out
        missed[name] = json.loads(project.run("coverage", "json", "-qo-").out)["files"]["mylib.py"][
            "missing_lines"
        ]
    assert missed == {"apart": [6, 7], "here": []}
