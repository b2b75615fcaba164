"""The pytest plugin of the suite's own run. It collects cases in place of test files."""

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from tensorproof.conformance.core.lasting import lasting
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.runner import benchmarks
from tensorproof.conformance.runner.endings import ending_as_on_ctrl_c, trouble_in
from tensorproof.conformance.runner.items import UNTRIED, CaseItem
from tensorproof.conformance.runner.options import (
    add_options,
    check_own_outputs,
    read_options,
    register_profiles,
)
from tensorproof.conformance.runner.recorder import Recorder
from tensorproof.conformance.runner.status import show_progress
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.worker.interpreters import INTERPRETERS
from tensorproof.generators.suites import MARKERS
from tensorproof.reference.text import printable

_SESSION = pytest.StashKey[Session]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser.getgroup("tensorproof").addoption)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    for name, marker in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {marker.description}")
    if config.option.help or config.option.markers or config.option.version:
        return
    is_main = not hasattr(config, "workerinput")
    if not is_main:
        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(ending_as_on_ctrl_c())
    benchmarks.apply_options(config)
    try:
        register_profiles(config)
        with lasting():
            session = config.stash[_SESSION] = Session(read_options(config))
        config.add_cleanup(session.close)
        # A run without a worker has left it idle.
        INTERPRETERS.end_spare()
        if is_main:
            check_own_outputs(config, session)
    except SetupError as error:
        message = Redactor(config.option.impl or "").without_secrets(str(error))
        raise pytest.UsageError(printable(message)) from None
    except OSError as error:
        pytest.exit(trouble_in(error), returncode=pytest.ExitCode.INTERRUPTED)
    # The suite has no test files. The summary says so if any were named.
    config.args = []
    show_progress(config, shares_terminal=session.worker.local is not None)
    if is_main:
        config.pluginmanager.register(Recorder(session, config))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    session = node.config.stash[_SESSION]
    node.workerinput["search_path"] = list(session.options.search_path)
    # So that this process removes what a worker that is killed leaves behind.
    node.workerinput["temporary_folder"] = str(session.worker.scratch)
    # Under xdist this process runs no case.
    session.worker.discard()


@pytest.hookimpl(wrapper=True)
def pytest_collection() -> Generator[None, object, object]:
    with lasting():
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector: pytest.Collector) -> pytest.CollectReport:
    session = collector.config.stash[_SESSION]
    items = [
        CaseItem.from_parent(
            collector, name=case.id, nodeid=f"{case.marker}::{case.id}", case=case, suite_run=session
        )
        for case in session.cases
    ]
    for item in items:
        benchmarks.prepare(item)
    return pytest.CollectReport(collector.nodeid, "passed", None, [*items])


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[CaseItem]) -> None:
    """This runs after -m and -k, since telling whether a case applies can take a call of the subject."""
    try:
        selected = config.stash[_SESSION].select(
            item.case for item in items if not benchmarks.is_skipped(item)
        )
    except OSError as error:
        pytest.exit(trouble_in(error), returncode=pytest.ExitCode.INTERRUPTED)
    ids = {case.id for case in selected}
    if idle := [item for item in items if item.case.id not in ids]:
        config.hook.pytest_deselected(items=idle)
        items[:] = [item for item in items if item.case.id in ids]
    # xdist's workers each run only some of the cases, and have taken the other cores.
    if not hasattr(config, "workerinput"):
        config.stash[_SESSION].plan(selected)
    benchmarks.connect(config, config.stash[_SESSION], items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and isinstance(item, CaseItem):
        item.complete(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_report_teststatus(report: pytest.TestReport) -> Generator[None, Any, Any]:
    """A narrow subject's few dots would be lost among hundreds of `s`. The summary counts those cases."""
    status = yield
    return (status[0], "", status[2]) if status and getattr(report, UNTRIED, False) else status
