"""Checks that each how-to's first example gives the output that its page shows.

PYTHONPATH=tests python tests/scripts/play_how_tos.py [PAGE...]

These are whole runs, which take minutes together, so the tests play only the tutorial. It needs torch,
cc and g++, and the versions that tox.ini pins.
"""

import sys
import tempfile
from pathlib import Path

from support.lessons import Lesson, how_tos
from support.project import Project


def main(pages: list[str]) -> int:
    stale = 0
    for name, opening in how_tos().items():
        if pages and name.partition(".")[0] not in pages:
            continue
        with tempfile.TemporaryDirectory() as folder:
            try:
                Lesson(Project(Path(folder))).play(opening)
            except AssertionError as error:
                stale += 1
                print(f"{name}: {error}", flush=True)
            else:
                print(f"{name}: as shown", flush=True)
    return int(stale > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
