"""Make the reports, the scoreboard and the findings again: `python results/make.py [NAME...]`.

Each library is judged in an empty folder. Its old report stays unless the new run is complete.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tensorproof.conformance.subjects.adapters.registry import BUILT_IN
from tensorproof.reference.storage.atomic import write_atomically

RESULTS = Path(__file__).resolve().parent
REPORTS = RESULTS / "reports"
# Subjects that are not built in: the report's name, then the library's name and its adapter.
ADAPTERS = {
    "huggingface-gguf-js": ("@huggingface/gguf", "examples/node/adapter.toml"),
    "huggingface-hub-js": ("@huggingface/hub", "results/subjects/huggingface-hub.toml"),
    "hyllama": ("hyllama", "results/subjects/hyllama.toml"),
    "torch-optimi": ("torch-optimi", "results/subjects/torch_optimi.py"),
}
NODE = [name for name, (_, adapter) in ADAPTERS.items() if adapter.endswith(".toml")]
# `tox -e vulkan` sets up its device, so it is made only when it is named.
VULKAN = "ggml-vulkan"
# bitsandbytes takes another path on such a processor, so this too is made only when it is named.
AVX512 = "bitsandbytes-avx512"
# The report's name, and the value of --impl.
IMPLS = {name: name for name in BUILT_IN if name != "cupy"}
IMPLS |= {name: adapter for name, (_, adapter) in ADAPTERS.items()}
IMPLS |= {AVX512: "bitsandbytes", VULKAN: "ggml"}
# For the runs whose value of --impl does not name the subject.
LABELS = {name: library for name, (library, _) in ADAPTERS.items()} | {AVX512: "AVX-512", VULKAN: "Vulkan"}
# What would take minutes is left out, and the report says so.
NARROWED = {
    # It compiles a kernel for each shape.
    "tinygrad": "not shapes",
    # Only its products differ from ggml's own.
    VULKAN: "matmul",
}
_TENSORPROOF = [sys.executable, "-m", "tensorproof"]
# The longest runs start first, so that none is left to run alone at the end.
_SLOWEST = ["diffusers", "tinygrad", "reference", "torchao", "mlx", "transformers", "gguf", "ggml"]
_SETTINGS = {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "PYTEST_ADDOPTS": ""}


class Incomplete(Exception):
    """The run gave no report that is fit to commit."""


def run(command: list[str], folder: Path, codes: tuple[int, ...] = (0,)) -> bytes:
    # The hash seed decides which copy some loaders take of a name that two shards hold.
    settings = os.environ | _SETTINGS | {"PYTHONHASHSEED": "0"}
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True)
    if done.returncode not in codes:
        raise Incomplete((done.stderr.strip() or done.stdout.strip()).decode(errors="replace")[-600:])
    return done.stdout


def install(name: str, folder: Path) -> None:
    """Copy the adapter, so that the report names it as a clone has it."""
    home = Path(IMPLS[name]).parent
    shutil.copytree(RESULTS.parent / home, folder / home, ignore=shutil.ignore_patterns("node_modules"))
    if name in NODE:
        run(["npm", "install", "--no-audit", "--no-fund"], folder / home)


def has_avx512() -> bool:
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def judge(name: str, folder: Path) -> Path:
    backend = os.environ.get("TENSORPROOF_GGML_BACKEND", "CPU")
    if IMPLS[name] == "ggml" and backend.lower().startswith("vulkan") != (name == VULKAN):
        raise Incomplete(f"TENSORPROOF_GGML_BACKEND is {backend}")
    if IMPLS[name] == "bitsandbytes" and has_avx512() != (name == AVX512):
        raise Incomplete(f"this processor {'has' if has_avx512() else 'lacks'} AVX-512")
    if name in ADAPTERS:
        install(name, folder)
    report = folder / f"{name}.json"
    # One shader can take over a minute to compile.
    seconds = 300 if name == VULKAN else 30
    options = [f"--impl={IMPLS[name]}", f"--report={report.name}", f"--case-timeout={seconds}"]
    if name in LABELS:
        options.append(f"--label={LABELS[name]}")
    run([*_TENSORPROOF, "check", *options, "-k", NARROWED.get(name, "")], folder, codes=(0, 1))
    return report


def keep(report: Path) -> str:
    """Write the compact copy, and return its counts."""
    members = json.loads(report.read_bytes())
    if not members["complete"] or members["problems"]:
        raise Incomplete("; ".join(members["problems"]) or "the run ended early")
    run([*_TENSORPROOF, "report", report.name, f"--compact={REPORTS}"], report.parent)
    return ", ".join(f"{count} {outcome}" for outcome, count in sorted(members["outcomes"].items()))


def remake(name: str) -> bool:
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as folder:
            counts = keep(judge(name, Path(folder)))
    except (Incomplete, OSError) as error:
        print(f"{name} keeps its old report: {error}", file=sys.stderr, flush=True)
        return False
    print(f"{name}: {counts} ({time.monotonic() - start:.0f} s)", flush=True)
    return True


def write_scoreboard() -> None:
    # The first report of a library gets its plain name.
    paths = [
        *sorted(REPORTS.glob("*.json"), key=lambda path: path.stem),
        *sorted(RESULTS.glob("benchmarks/*.json")),
    ]
    names = [str(path.relative_to(RESULTS)) for path in paths]
    markdown = run([*_TENSORPROOF, "report", *names, "--side-by-side", "--html=scoreboard.html"], RESULTS)
    write_atomically(RESULTS / "README.md", b"<!-- Made by `tox -e results`. -->\n\n" + markdown)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"of {', '.join(IMPLS)}; default: all but the last two"
    )
    parser.add_argument(
        "--scoreboard-only", action="store_true", help="run nothing; use the reports as they are"
    )
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count() or 1, 4), help="runs at a time")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in IMPLS]:
        parser.error(f"{unknown[0]!r} is none of {', '.join(IMPLS)}")
    usual = [name for name in (*_SLOWEST, *IMPLS) if name not in (AVX512, VULKAN)]
    names = [] if options.scoreboard_only else dict.fromkeys(options.names or usual)
    with ThreadPoolExecutor(max(options.jobs, 1)) as pool:
        made = list(pool.map(remake, names))
    try:
        write_scoreboard()
        if not options.scoreboard_only:
            print(run([sys.executable, "findings.py"], RESULTS).decode(), end="")
    except Incomplete as error:
        sys.exit(f"the pages were not made: {error}")
    return 0 if all(made) else 1


if __name__ == "__main__":
    sys.exit(main())
