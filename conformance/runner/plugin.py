"""The pytest plugin of the suite's own run. It collects cases in place of test files."""

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.runner.endings import ending_as_on_ctrl_c, trouble_in
from tensorproof.conformance.runner.items import CaseItem
from tensorproof.conformance.runner.options import (
    add_options,
    check_own_outputs,
    read_options,
    register_profiles,
)
from tensorproof.conformance.runner.recorder import Recorder
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.session import Suite
from tensorproof.generators.suites import MARKERS
from tensorproof.reference.text import printable

pytest_plugins = ["tensorproof.conformance.runner.benchmarks"]
_SUITE = pytest.StashKey[Suite]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("tensorproof").addoption)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    for name, marker in MARKERS.items():
        config.addinivalue_line(
            "markers", f"{name}: {marker.meaning}" + "; only when named" * marker.is_on_request
        )
    if config.option.help or config.option.markers or config.option.version:
        return
    is_main = not hasattr(config, "workerinput")
    if not is_main:
        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(ending_as_on_ctrl_c())
    try:
        register_profiles(config)
        suite = config.stash[_SUITE] = Suite(read_options(config))
        config.add_cleanup(suite.worker.close)
        if is_main:
            check_own_outputs(config, suite)
    except SetupError as error:
        message = Redactor(config.option.impl or "").without_secrets(str(error))
        raise pytest.UsageError(printable(message)) from None
    except OSError as error:
        pytest.exit(trouble_in(error), returncode=pytest.ExitCode.INTERRUPTED)
    # The suite has no test files, so paths from habit mean nothing.
    config.args = []
    if is_main:
        config.pluginmanager.register(Recorder(suite, config))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    suite = node.config.stash[_SUITE]
    node.workerinput["search_path"] = list(suite.options.search_path)
    # So that this process removes what a worker that is killed leaves behind.
    node.workerinput["temporary_folder"] = str(suite.worker.scratch)
    # Under xdist this process runs no case.
    suite.worker.discard()


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: pytest.Collector) -> pytest.CollectReport:
    suite = collector.config.stash[_SUITE]
    items: list[pytest.Item | pytest.Collector] = [
        CaseItem.from_parent(
            collector, name=case.id, nodeid=f"{case.marker}::{case.id}", case=case, suite=suite
        )
        for case in suite.cases
    ]
    return pytest.CollectReport(collector.nodeid, "passed", None, items)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[CaseItem]) -> None:
    """This runs after the selection, since telling whether a case applies can take a call of the subject."""
    suite = config.stash[_SUITE]
    unnamed = suite.unnamed_markers(config.option.markexpr)
    if suite.options.cases:
        return
    try:
        idle = {item for item in items if item.case.marker in unnamed or not suite.lists(item.case)}
    except OSError as error:
        pytest.exit(trouble_in(error), returncode=pytest.ExitCode.INTERRUPTED)
    if idle:
        config.hook.pytest_deselected(items=list(idle))
        items[:] = [item for item in items if item not in idle]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and isinstance(item, CaseItem):
        item.complete(report)
    return report
