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


def started_anew(example):
    """The example's adapter with exec: in place of serve:."""
    text = (example / "adapter.toml").read_text()
    assert '"serve:' in text
    (example / "exec.toml").write_text(text.replace('"serve:', '"exec:'))
    return str(example / "exec.toml")
