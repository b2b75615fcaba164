"""Shortcuts that several test modules share."""

import signal
import sys

from support.paths import SUBJECTS

from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.session.options import Options
from tensorproof.conformance.session.session import Session
from tensorproof.conformance.worker.handle import IMPORT_LIMITS
from tensorproof.generators.cases import FileCase
from tensorproof.generators.catalogue import CATALOGUE

FILE_CASES = [case for case in CATALOGUE.values() if isinstance(case, FileCase)]


def bytes_of(case_id):
    return next(CATALOGUE[case_id].samples()).data


def suite_for(impl, **options):
    """The suite without pytest around it, which saves a second for each subject."""
    return Session(Options(impl=impl, search_path=[str(SUBJECTS), *sys.path], confirm=False, **options))


def is_quick(case):
    """A header of real size costs a second or two. The reference and some real libraries are given those."""
    return not getattr(case, "is_real_size", False)


def findings(impl, select=lambda case: isinstance(case, FileCase) and is_quick(case), **options):
    """`select` is offered every case, also those that run only when their marker is named."""
    with suite_for(impl, markers="large or bench or not large", **options) as suite:
        found = {case.id: suite.judge.judge(case)[0] for case in suite.cases if select(case)}
    assert found, "no case was selected"
    return found


def heed_ctrl_c():
    """For `preexec_fn`: a test run in the background would pass on an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def failures(found):
    return {case_id: finding for case_id, finding in found.items() if finding.outcome.fails(pedantic=True)}


def findings_of_entry(worker, entry, case_ids):
    """Judge one subject from a table, as (module, table, name), in the shared `switchable` worker."""
    import switch

    worker.profile = worker.call(IMPORT_LIMITS, switch.become, *entry)
    worker.warm.clear()
    judge = Judge(worker, 30, None, lambda *_: False)
    return {case_id: judge.judge(CATALOGUE[case_id])[0] for case_id in case_ids}
