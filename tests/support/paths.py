"""Where the tests find things."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
DATA = TESTS / "data"
SUBJECTS = TESTS / "subjects"
SURFACE = DATA / "surface.txt"
# The folder that holds the stand-in CuPy.
STAND_IN = str(TESTS / "emulation")
