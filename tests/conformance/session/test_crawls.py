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


def test_passes_of_other_hooks_are_taken_from_the_second_worker_and_its_failures_are_not(project):
    """This decoder is wrong for Q8_0 while a crawl goes on."""
    decoder = """
    from tensorproof.reference import dequantize as decode

    def dequantize(dtype, data):
        is_beside = os.path.exists("log") and "large 480" not in open("log").read()
        note(f"{dtype} {'beside' if is_beside else 'alone'}")
        return decode(dtype, data) * (1 + (is_beside and dtype == "Q8_0"))
    """
    wait = "while len(held) > 30 and 'Q8_0' not in others(): time.sleep(0.02)"
    (project.path / "large").write_bytes(CATALOGUE[CASES[0]].make())
    (project.path / "max").write_bytes(b"none")
    source = CRAWLER.format(most={"large": 1000}, meanwhile=wait) + decoder
    run = project.judge_source(source, "--case", CASES[0], "decode.q4-0", "decode.q8-0", "--case-timeout=60")
    assert run.outcomes == {CASES[0]: "memory", "decode.q4-0": "pass", "decode.q8-0": "pass"}
    calls = {line for line in (project.path / "log").read_text().splitlines() if line.startswith("Q")}
    assert calls == {"Q4_0 beside", "Q8_0 beside", "Q8_0 alone"}
