"""The entry point that every pytest run on the machine loads.

It registers no option, since the project may have an `--impl` of its own. If `--impl` is given and
nobody else knows it, pytest runs again on the suite, without the project's settings and conftests.
"""

from collections.abc import Generator

import pytest

_CLAIMED = pytest.StashKey[list[str]]()


def _knows_impl(parser: pytest.Parser) -> bool:
    try:
        return "--impl" not in parser.parse_known_and_unknown_args(["--impl", "name"])[1]
    except pytest.UsageError as error:
        # Either the project's own --impl takes other values, or another of its options is required.
        return "--impl" in str(error)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    yield
    if any(argument.partition("=")[0] == "--impl" for argument in args) and not _knows_impl(parser):
        early_config.stash[_CLAIMED] = list(args)
        # This ends the outer parse at once, even if the project has required options. No help is shown.
        args[:] = ["--help"]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _CLAIMED not in config.stash:
        return None
    from tensorproof.conformance.runner.launch import find_impl, run_suite

    return run_suite(config.invocation_params.args, find_impl(config.stash[_CLAIMED]), command="pytest")
