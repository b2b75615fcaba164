"""Shortcuts that several test modules share."""

import sys
from contextlib import contextmanager
from pathlib import Path

from tensorproof.conformance.run import Options, Suite
from tensorproof.generators.cases import FileCase
from tensorproof.generators.catalogue import CATALOGUE

SUBJECTS = Path(__file__).with_name("subjects")
FILE_CASES = [case for case in CATALOGUE.values() if isinstance(case, FileCase)]


def bytes_of(case_id):
    return next(CATALOGUE[case_id].samples()).data


@contextmanager
def suite_for(impl, **options):
    """The suite without pytest around it, which saves a second for each subject."""
    suite = Suite(Options(impl, "pytest", [str(SUBJECTS), *sys.path], **options))
    suite.judge._is_news = lambda *_: False
    try:
        yield suite
    finally:
        suite.worker.close()


def findings(impl, select=lambda case: isinstance(case, FileCase), **options):
    with suite_for(impl, **options) as suite:
        return {case.id: suite.judge.judge(case)[0] for case in suite.cases if select(case)}


def failures(found):
    return {case_id: finding for case_id, finding in found.items() if finding.outcome.fails(pedantic=True)}
