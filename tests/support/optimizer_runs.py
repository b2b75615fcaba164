"""Judging optimizers in this process, where torch is imported only once."""

import tensorproof


def judged(optimizers, *cases, **hooks):
    """The results by case id, without "optimizer."."""
    report = tensorproof.check({"OPTIMIZERS": optimizers, **hooks}, cases=cases or None, isolate=False)
    return {result.id.removeprefix("optimizer."): result for result in report.results}


def having(found, *outcomes):
    return {case_id.partition("/")[0] for case_id, result in found.items() if result.outcome in outcomes}


def wait_in(subject, file):
    """A worker's task, whose stack shows that file."""
    exec(compile("import time; time.sleep(0.8)", file, "exec"))
    return "done"
