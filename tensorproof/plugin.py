"""The entry point that every pytest run on the machine loads.

It registers no option, since the project may have an `--impl` of its own. If `--impl` is given and
nobody else knows it, pytest runs again on the suite, without the project's settings and conftests.

PYTEST_DONT_REWRITE
"""

import sys
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING, Any, cast

import pytest

if TYPE_CHECKING:
    from tensorproof.fixtures import Files

# The attribute by which `parametrize_with_checks` marks a test.
PARAMETRIZE = "tensorproof_parametrize"
_CLAIMED = pytest.StashKey[list[str]]()


class _WithoutRewriting:
    """Finds our modules before pytest's importer does.

    That one rewrites the assertions of every plugin's package, which takes longer than to run most cases.
    """

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("tensorproof.") else None


def _spare_our_modules(config: pytest.Config) -> None:
    sys.meta_path.insert(0, finder := _WithoutRewriting())
    config.add_cleanup(lambda: _stop_asking(finder))


def _stop_asking(finder: object) -> None:
    sys.meta_path[:] = [other for other in sys.meta_path if other is not finder]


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
    _spare_our_modules(early_config)
    asked = any(argument.partition("=")[0] == "--impl" for argument in args)
    try:
        yield
    except Exception as error:
        # The suite needs no conftest, so one that lacks a dependency must not stop it.
        if not asked or _knows_impl(parser):
            raise
        from tensorproof.host_options import may_define_impl

        if may_define_impl(early_config, args, error):
            print(
                "tensorproof: --impl may be this project's own; `tensorproof check` runs the suite",
                file=sys.stderr,
            )
            raise
        print(f"tensorproof: going on without this project's conftest: {error}", file=sys.stderr)
    if asked and not _knows_impl(parser):
        early_config.stash[_CLAIMED] = list(args)
        # This ends the outer parse at once, even if the project has required options. No help is shown.
        args[:] = ["--help"]


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _CLAIMED not in config.stash:
        return None
    # No test will be imported now, and pytest's importer slows down every other import.
    _stop_asking(config.pluginmanager.rewrite_hook)
    from tensorproof.conformance.runner.launch import own_options, run_suite, values_of

    # The outer run still holds standard input, which a debugger needs.
    if capturing := config.pluginmanager.getplugin("capturemanager"):
        capturing.stop_global_capturing()
    typed = list(config.invocation_params.args)
    # A project that configures --impl means the suite's other options there too.
    configured = config.stash[_CLAIMED][: -len(typed) or None]
    return run_suite(typed, "pytest", own_options(configured) if values_of("--impl", configured) else ()).code


# Last, so that the items of one value of any other parameter follow each other.
@pytest.hookimpl(trylast=True)
def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if parametrize := getattr(metafunc.function, PARAMETRIZE, None):
        parametrize(metafunc)


def pytest_runtest_setup(item: pytest.Item) -> None:
    if (
        isinstance(item, pytest.Function)
        and hasattr(item.function, PARAMETRIZE)
        and hasattr(item, "callspec")
    ):
        cast(Any, item.callspec.params["check"]).begin(item)


@pytest.fixture(scope="session")
def tensorproof_files(tmp_path_factory: pytest.TempPathFactory) -> "Files":
    """Writes a model, with `.model(**options)`, or a case's input and what to expect, with `.case(id)`."""
    from tensorproof.fixtures import Files

    return Files(tmp_path_factory.mktemp("tensorproof"))
