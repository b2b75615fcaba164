"""Interpreters that are started before they are needed."""

import os
import sys

import psutil
import pytest

from tensorproof.conformance.worker.interpreters import Supply


@pytest.fixture
def new_children():
    before = set(psutil.Process().children())
    return lambda: {child.pid for child in set(psutil.Process().children()) - before}


def pid_of_next(supply, search_path=sys.path):
    interpreter = supply.take(search_path, os.getcwd())
    interpreter.end()
    interpreter.child.process.stdout.close()
    return interpreter.child.process.pid


def test_only_a_run_that_has_replaced_a_worker_keeps_a_spare(new_children):
    with (supply := Supply()).ahead():
        assert new_children() == {pid_of_next(supply)}
        assert not new_children()
        pid_of_next(supply)
        assert new_children() == {pid_of_next(supply)}
        assert len(new_children()) == 1
    assert not new_children()
    pid_of_next(supply)
    assert not new_children()


@pytest.mark.parametrize("change", ["variable", "folder", "path", "death"])
def test_a_spare_that_differs_from_a_fresh_one_is_not_used(change, new_children, monkeypatch, tmp_path):
    with (supply := Supply()).ahead():
        (spare,) = new_children()
        if change == "variable":
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
        elif change == "folder":
            monkeypatch.chdir(tmp_path)
        elif change == "death":
            psutil.Process(spare).kill()
            psutil.Process(spare).wait()
        assert pid_of_next(supply, [*sys.path, "more"] if change == "path" else sys.path) != spare
        assert not new_children()
