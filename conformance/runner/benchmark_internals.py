"""The private names of pytest-benchmark, which has no public way to take rounds that were timed elsewhere.

Only a run with benchmarks imports this, so only such a run can break when they change.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from types import SimpleNamespace
from typing import Any

import pytest

from tensorproof.conformance.suites.bench.plan import Plan, Samples

_TESTED_WITH = "5.3.1"


class BenchmarkSession:
    """Raises `UsageError` at once for a name that is gone, so that no timing is wasted."""

    def __init__(self, config: pytest.Config) -> None:
        with _as_tested():
            from pytest_benchmark.fixture import BenchmarkFixture

            self._session = config._benchmarksession  # type: ignore[attr-defined]
            self._fixture_type = BenchmarkFixture
            self._make_stats = BenchmarkFixture._make_stats
            self._save_cprofile = BenchmarkFixture._save_cprofile
            self.plan = _plan(self._session, config)

    def publish(self, item: pytest.Item, group: str, extras: Mapping[str, object], samples: Samples) -> None:
        """Do what the `benchmark` fixture does."""
        with _as_tested():
            fixture = self._fixture_type(
                item,
                add_stats=self._session.benchmarks.append,
                logger=self._session.logger,
                warner=item.warn,
                disabled=False,
                group=group,
                **self._session.options,
            )
            fixture.extra_info |= extras
            stats = self._make_stats(fixture, samples.iterations)
            for seconds in samples.rounds:
                stats.update(seconds * samples.iterations)
            if samples.profile:
                self._save_cprofile(
                    fixture, SimpleNamespace(create_stats=lambda: None, stats=samples.profile)
                )


def _plan(session: Any, config: pytest.Config) -> Plan:
    options = session.options
    return Plan(
        min_rounds=options["min_rounds"],
        min_time=float(options["min_time"]),
        max_time=float(options["max_time"]),
        precision=float(options.get("precision") or 0),
        confidence=float(options.get("confidence") or 0),
        warmup_iterations=options["warmup_iterations"] if options["warmup"] else 0,
        disable_gc=options["disable_gc"],
        timer=config.option.benchmark_timer,
        cprofile_loops=(options["cprofile_loops"] or 1) if options["cprofile"] else 0,
        disabled=session.disabled,
    )


@contextmanager
def _as_tested() -> Iterator[None]:
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        raise pytest.UsageError(
            f"-m bench does not work with pytest-benchmark {metadata.version('pytest-benchmark')}"
            f" ({type(error).__name__}: {error}); all other cases do."
            f" Run: pip install pytest-benchmark=={_TESTED_WITH}"
        ) from None
