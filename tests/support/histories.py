"""Nightly reports with planted changes, and with noise between the nights."""

import math
import random
from datetime import date, timedelta
from pathlib import Path

from support.reports import report, timed

from tensorproof.scoreboard.reader import parse_report

PLANTED = "bench.decode.q4-k"


def night(number, *cases, **more):
    """The report of a night, counted from 1."""
    day = date(2026, 3, 1) + timedelta(days=number - 1)
    made = report(*cases, **{"label": f"night {number}", "finished": f"{day}T03:20:00+00:00"} | more)
    made["implementation"]["commit"] = f"{number:02x}" * 20
    return made


def nights(factors, noise=0.0, others=0, seed=0, is_skewed=False):
    """One benchmark takes these multiples of its time, and the others stay.

    `noise` is the standard deviation of each time between nights. The rounds of a night do not show it.
    """
    draw = random.Random(seed)

    def benchmark(case_id, factor):
        chance = draw.expovariate(1 / noise) if is_skewed else draw.gauss(0, noise)
        return timed(0.1 * factor * math.exp(chance), case_id=case_id)

    return [
        night(number, benchmark(PLANTED, factor), *(benchmark(f"bench.other/{n}", 1) for n in range(others)))
        for number, factor in enumerate(factors, start=1)
    ]


def parsed(documents):
    return [parse_report(Path(f"{index}.json"), document) for index, document in enumerate(documents)]
