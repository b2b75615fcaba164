import shutil
import subprocess
import sys
import zipfile

import pytest
from support.paths import ROOT

FOLDERS = ("reference", "generators", "conformance")


@pytest.mark.parametrize("has_links", [True, False])
def test_the_wheel_built_from_the_sdist_holds_every_source_file_under_one_name(tmp_path, has_links):
    """A zip archive, or a clone on Windows, has no symbolic links."""
    skipped = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__", "node_modules")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=skipped)
    for folder in () if has_links else FOLDERS:
        (source / "tensorproof" / folder).unlink()
    files = [path for folder in FOLDERS for path in (source / folder).rglob("*") if path.is_file()]
    want = {f"tensorproof/{path.relative_to(source)}" for path in files}
    parts = [path for path in (source / "tensorproof").iterdir() if not path.is_symlink()]
    front = [*parts, *(path for part in parts for path in part.rglob("*"))]
    want |= {str(path.relative_to(source)) for path in front if path.is_file()}
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    with zipfile.ZipFile(next((source / "dist").glob("*.whl"))) as wheel:
        assert sorted(name for name in wheel.namelist() if ".dist-info/" not in name) == sorted(want)
