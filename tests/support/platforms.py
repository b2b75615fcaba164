"""Marks for the tests that need what Windows or macOS lacks."""

import sys

import pytest

IS_WINDOWS = sys.platform == "win32"
# What a crash's message has after `os.abort()`.
ABORTED = "exited with" if IS_WINDOWS else "SIGABRT"


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


def only_on_linux(reason):
    return pytest.mark.skipif(sys.platform != "linux", reason=reason)
