"""Judging codecs from a table, in a worker that many subjects share."""

import switch

from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.suites.base.search import Depth
from tensorproof.conformance.worker.handle import IMPORT_LIMITS
from tensorproof.generators.catalogue import CATALOGUE

RULES = [case.id for case in CATALOGUE.values() if case.family == "codec"]
LAWS = [rule for rule in RULES if not rule.startswith("codec.quality.")]
FIXED_LAWS = [rule for rule in LAWS if rule != "codec.property"]


def judged(worker, entry, rules, codecs=None, examples=10, seconds=60):
    """The findings by case id. `entry` is (module, table, name), and `codecs` narrows the adapter's."""
    worker.profile = worker.call(IMPORT_LIMITS, switch.become, *entry)
    judge = Judge(worker, seconds, lambda: Depth(examples, "0"), lambda *_: False)
    cases = judge.expand([CATALOGUE[rule] for rule in RULES])
    chosen = [it for it in cases if it.rule in rules and (codecs is None or it.codec in codecs)]
    return {case.id: judge.judge(case)[0] for case in chosen}


def having(found, *outcomes):
    return {case_id for case_id, finding in found.items() if finding.outcome in outcomes}
