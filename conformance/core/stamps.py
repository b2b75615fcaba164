"""Telling whether files were written to, without reading them."""

from pathlib import Path


def stamps(*paths: Path) -> dict[Path, object]:
    """A stamp for each of these files, and for each file under these folders."""
    files = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]
    return {file: _stamp(file) for file in files if not file.is_dir()}


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns
