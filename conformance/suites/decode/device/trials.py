"""What the device cases ask of the worker, and what they get back."""

from dataclasses import dataclass

from tensorproof.conformance.arrays.device import Runtime, open_runtime
from tensorproof.conformance.core.results import Cause
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.decode.tasks import Call, Produced
from tensorproof.generators.decode.samples import Rows
from tensorproof.reference.declares import Declares


@dataclass(frozen=True)
class Trial:
    """`output` is the dtype of `out`, for the hook that takes one."""

    hook: str
    dtype: str
    rows: Rows
    declares: Declares
    output: str

    @property
    def runtime(self) -> Runtime:
        return open_runtime(self.declares.arrays)

    def call(self, subject: Subject) -> Call:
        return Call(subject, self.hook, self.dtype, self.rows, self.declares, self.output)


@dataclass(frozen=True)
class Observation:
    """What should be the values of the trial's rows, when they were seen, and the cause if they are not."""

    produced: Produced
    seen: str
    cause: Cause | None = None
