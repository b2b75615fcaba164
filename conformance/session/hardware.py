"""The machine that a run's timings belong to."""

import platform
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from tensorproof.conformance.arrays.device import wants_device
from tensorproof.conformance.core.results import Result
from tensorproof.conformance.suites.base.presence import presence
from tensorproof.conformance.worker.handle import Worker


def hardware(worker: Worker, results: Sequence[Result]) -> dict[str, object]:
    """Members of the report's `environment`. A GPU is named only if some case ran on it."""
    facts: dict[str, object] = {
        "cpu": _cpu_name(),
        "cores": psutil.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
    }
    if any(result.finding.execution == "device" for result in results):
        cards = (presence(worker, it).card for it in worker.profile.hooks.values() if wants_device(it))
        facts["gpu"] = next((card.name for card in cards if card), "unnamed")
    return facts


def _cpu_name() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
        if found := re.search(r"^model name\s*:\s*(.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()
