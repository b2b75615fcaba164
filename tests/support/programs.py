"""The programs that some tests need, and that a machine may lack."""

import os
import shutil

import pytest


def missing(reason):
    """CI installs every oracle, so there an absent one is a failure."""
    (pytest.fail if os.environ.get("TENSORPROOF_REQUIRE_ORACLES") else pytest.skip)(reason)


def need_program(name):
    """The path of a program that a test starts, or that a library starts for it."""
    return shutil.which(name) or missing(f"no {name}")
