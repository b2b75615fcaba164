"""Loaders whose memory creeps: the verdicts of a lone worker, without waiting for each crawl twice."""

import pytest

from tensorproof.generators.catalogue import CATALOGUE

CASES = ("gguf.array.len-large", "gguf.array.len-wrap", "gguf.array.len-max")
# On the first and the last of these files it takes 8 MiB at a time, and notes how far it has got.
CRAWLER = """
    import os, time
    from tensorproof.reference import load_gguf as read

    def note(line):
        with open("log", "a") as log:
            print(line, file=log)

    def others():
        return {{line.split()[0] for line in open("log")}}

    def load_gguf(path):
        for name in ("large", "max"):
            if path.read_bytes() == open(name, "rb").read():
                held = []
                while len(held) * 8 < {most}[name]:
                    held.append(b"x" * 2**23)
                    note(f"{{name}} {{len(held) * 8}}")
                    time.sleep(0.04)
                    {meanwhile}
        return read(path)
"""
# A busy machine may start the second worker late.
AWAIT_COMPANY = "while len(held) > 30 and len(others()) < 2: time.sleep(0.02)"


def judged(project, most, meanwhile="", first=""):
    for name in most:
        (project.path / name).write_bytes(CATALOGUE[f"gguf.array.len-{name}"].make())
    source = f"\n    {first}{CRAWLER.format(most=most, meanwhile=meanwhile)}"
    run = project.judge_source(source, "--case", *CASES, "--case-timeout=60")
    verdicts = [(run.cases[case_id]["outcome"], run.cases[case_id]["confirmed"]) for case_id in CASES]
    return verdicts, (project.path / "log").read_text().splitlines()


def test_two_crawls_overlap_and_only_their_beginnings_are_repeated(project):
    verdicts, log = judged(project, {"large": 1000, "max": 1000}, AWAIT_COMPANY)
    assert verdicts == [("memory", True), ("pass", None), ("memory", True)]
    assert log.index("max 8") < log.index("large 480")
    assert [log.count(line) for line in ("large 8", "large 480", "max 8", "max 480")] == [2, 1, 2, 1]


@pytest.mark.parametrize("hungry", ["large", "max"])
def test_a_crawl_that_stays_under_the_limit_is_not_blamed(project, hungry):
    verdicts, _ = judged(project, {"large": 1000, "max": 1000, hungry: 160})
    assert [outcome for outcome, _ in verdicts] == [
        "pass" if hungry == "large" else "memory",
        "pass",
        "pass" if hungry == "max" else "memory",
    ]


def test_what_the_second_worker_does_to_the_first_does_not_count(project):
    """Each process of this loader stops if it finds that a later one has started."""
    first = "import os; open('owner', 'w').write(str(os.getpid()))"
    meanwhile = "if open('owner').read() != str(os.getpid()): os.abort()"
    verdicts, _ = judged(project, {"large": 400, "max": 8}, meanwhile, first)
    assert verdicts == [("pass", None)] * 3
