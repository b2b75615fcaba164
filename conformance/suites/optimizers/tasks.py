"""The worker's entries. The suite's own process imports this too, so torch is imported only inside them."""

from importlib import import_module
from typing import Any

from tensorproof.conformance.arrays.device import first_line, runtime_for
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.base.names import records_of
from tensorproof.conformance.suites.base.stops import Stop
from tensorproof.conformance.suites.optimizers.traces import Refused
from tensorproof.reference.declares import Declares
from tensorproof.reference.optimizers.record import Optimizer
from tensorproof.reference.text import plain_text


def optimizers_of(subject: Subject) -> dict[str, Optimizer]:
    return records_of("OPTIMIZERS", subject.hooks["OPTIMIZERS"], Optimizer, "Optimizer(make, rule=...)")


def describe(subject: Subject) -> dict[str, str | None] | SetupError:
    """The rule of each optimizer."""
    try:
        return {name: it.rule and plain_text(it.rule) for name, it in optimizers_of(subject).items()}
    except SetupError as error:
        return SetupError(str(error))


def why_no_torch(subject: Subject) -> str:
    try:
        import_module("torch")
    except (ImportError, OSError) as error:
        return f"torch is not ready ({first_line(error)}). Run: pip install 'tensorproof[torch]'"
    return ""


def host_of(subject: Subject, declares: Declares, name: str) -> Any:
    from tensorproof.conformance.suites.optimizers.hosted import Hosted

    return Hosted(optimizers_of(subject)[name], getattr(runtime_for(declares), "device", "cpu"))


def run(subject: Subject, declares: Declares, name: str, method: str, *arguments: Any) -> Any:
    """Call a method of `Hosted`."""
    hosted = host_of(subject, declares, name)
    try:
        with hosted.borrowed_process():
            return getattr(hosted, method)(*arguments)
    except (Stop, Refused) as ending:
        return ending
