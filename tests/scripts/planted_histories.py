"""How often `compare` catches a creep or a step in a planted history, and how often it blames equal nights.

PYTHONPATH=tests python tests/scripts/planted_histories.py [HISTORIES]
"""

import sys

from support.histories import PLANTED, nights, parsed

from tensorproof.scoreboard.changes import TIME, compare_reports

BENCHMARKS = 50
NOISES = {f"noise {noise:.0%}": {"noise": noise} for noise in (0.01, 0.02, 0.03, 0.05)}
NOISES["skewed 5%"] = {"noise": 0.05, "is_skewed": True}
# The multiples of one benchmark's time, and the night of the step, if there is one.
HISTORIES = {
    "10 equal nights": ([1] * 10, None),
    "60 equal nights": ([1] * 60, None),
    "5 nights, each 6% slower than the last": ([1.06**night for night in range(5)], None),
    "30 nights, each 1% slower than the last": ([1.01**night for night in range(30)], None),
    "10 nights, 20% slower from the 7th": ([1] * 6 + [1.2] * 4, 7),
    "10 nights, 20% slower in the last": ([1] * 9 + [1.2], 10),
}


def cell(factors, step, noise, count):
    failed = named = 0
    for seed in range(count):
        history = nights(factors, others=BENCHMARKS - 1, seed=seed, **noise)
        changes = compare_reports(parsed(history), threshold=0.1)
        move = changes.moves.get((PLANTED, TIME))
        failed += changes.regressed if len(set(factors)) == 1 else move is not None
        named += move is not None and move.is_step and move.run.label == f"night {step}"
    return f"{failed} ({named})" if step else str(failed)


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 100
    print(f"| Of {count} histories, so many fail | {' | '.join(NOISES)} |")
    print(f"|---|{'--:|' * len(NOISES)}")
    for title, (factors, step) in HISTORIES.items():
        print(f"| {title} | {' | '.join(cell(factors, step, noise, count) for noise in NOISES.values())} |")


if __name__ == "__main__":
    main()
