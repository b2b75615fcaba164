"""One run of the suite: which cases it has, and what each of them means for the run."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome, Result
from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.session.known.reading import read_known_failures
from tensorproof.conformance.session.known.records import KnownFailures
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.state import save_input, state_folder
from tensorproof.conformance.suites.user_model.files import file_cases, files_of
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE, area_of
from tensorproof.generators.suites import MARKERS
from tensorproof.generators.user_model.cases import FILE_RULE, UserCase
from tensorproof.reference.text import suggestion

if TYPE_CHECKING:
    from tensorproof.conformance.suites.base.search import Depth

DEFAULT_SECONDS = 10
DEFAULT_EXAMPLES = 100
_ON_REQUEST = [name for name, marker in MARKERS.items() if marker.is_on_request]


@dataclass(frozen=True)
class Options:
    """`profile` and `seed` are those of Hypothesis. `command` is how the user started the run."""

    impl: str
    command: str
    search_path: Sequence[str]
    hooks: Sequence[str] = ()
    cases: Sequence[str] = ()
    files: Sequence[Path] = ()
    pedantic: bool = False
    known_failures: Path | None = None
    update_known_failures: bool = False
    seconds: float = DEFAULT_SECONDS
    require_device: bool = False
    profile: str | None = None
    seed: str | None = None
    # Where the worker's scratch folder is made; None is the system's choice.
    temporary_folder: str | None = None


def _user_path(case: Case) -> Path | None:
    return case.path if isinstance(case, UserCase) else None


class Suite:
    """Raises `SetupError` for anything that the user must put right before a case can run.

    An `OSError`, then or later, is this machine's trouble, such as a full disk. It ends the run.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.redactor = Redactor(options.impl, [*options.files, options.known_failures])
        self.known = KnownFailures()
        if options.known_failures:
            self.known = read_known_failures(
                options.known_failures, may_be_absent=options.update_known_failures
            )
        elif options.update_known_failures:
            raise SetupError("--update-known-failures needs --known-failures FILE")
        if options.files and options.cases:
            raise SetupError("--file takes the place of the generated cases, so it cannot go with --case")
        self.worker = Worker(
            options.impl, options.search_path, options.seconds, options.hooks, options.temporary_folder
        )
        for words in self.worker.profile.commands:
            self.redactor.hide(words)
        self.judge = Judge(self.worker, options.seconds, self._depth, self._is_news)
        try:
            if options.require_device:
                from tensorproof.conformance.suites.base.presence import require_device

                require_device(self.worker)
            self.file_cases = file_cases(options.files, self.worker.profile.hooks)
            self.cases = self._select(list(self.file_cases.values()))
        except BaseException:
            self.worker.close()
            raise

    def run(self, case: Case) -> Result:
        finding, confirmed = self._judge(case)
        pedantic = self.options.pedantic
        news = None if self.options.update_known_failures else self.known.news(case.id, finding, pedantic)
        finding = news or finding
        if confirmed is False:
            finding = finding.adding(note="unconfirmed: it did not recur in a fresh worker")
        return Result(
            id=case.id,
            rule=case.rule,
            area=area_of(case.id),
            dtype=case.dtype_name,
            scheme=case.scheme_name,
            finding=finding.without_input(),
            fails=news is not None,
            known=news is None and (finding.outcome.fails(pedantic) or self.known.knows(case.id, finding)),
            confirmed=confirmed,
            input=self._save(case, finding) if finding.outcome.is_remarkable else None,
        )

    def again(self, case: Case, outcome: Outcome) -> str:
        """The command that runs this case alone."""
        options = self.options
        words = [f"--impl={self.redactor.impl}", *(f"--hook={hook}" for hook in options.hooks)]
        words += [f"--file={path}"] if (path := _user_path(case)) else ["--case", case.id]
        words += ["--pedantic"] if outcome is Outcome.LENIENT else []
        words += [f"--case-timeout={options.seconds:g}"] if options.seconds != DEFAULT_SECONDS else []
        if "property" in case.markers:
            chosen = {"profile": options.profile, "seed": options.seed}
            words += [f"--hypothesis-{name}={value}" for name, value in chosen.items() if value]
        return f"{options.command} {shlex.join(words)}"

    def lists(self, case: Case) -> bool:
        """Whether a selected case is run. One that used to work is, so that its loss shows."""
        return bool(self.known.worked(case.id)) or self.judge.checker(case).applies(case)

    def unselected_blockers(self, results: Sequence[Result]) -> dict[str, Finding]:
        """The findings, by id, of the cases that blocked some of these, and are not among them."""
        ran = {result.id for result in results}
        blockers = dict.fromkeys(part.blocked_by for result in results for part in result.finding.parts)
        finding_of = self.judge.context.finding_of
        return {
            case_id: finding_of(case_id)
            for case_id in blockers
            if case_id in self.judge.cases and case_id not in ran
        }

    def inputs(self) -> list[Path]:
        """The files of the user's models and of the subject."""
        models = [file for path in self.options.files for file in files_of(path)]
        return [*models, *map(Path, self.worker.profile.sources)]

    def missing_hooks(self) -> list[str]:
        """What this run cannot check, for want of a hook."""
        absent = [hook for hook in HOOKS if hook not in self.worker.profile.hooks]
        return [f"{', '.join(absent)} (not defined)"] if absent else []

    def unnamed_markers(self, expression: str) -> list[str]:
        """The markers of this run's cases that run only when `-m` names them, and that it does not."""
        present = set() if self.options.cases else {case.marker for case in self.cases}
        return [
            name for name in _ON_REQUEST if name in present and name not in re.findall(r"\w+", expression)
        ]

    def _judge(self, case: Case) -> tuple[Finding, bool | None]:
        if (hooks := self.known.worked(case.id)) and not self.judge.checker(case).applies(case):
            headline = "the case no longer applies to the subject"
            return Finding(Outcome.UNSUPPORTED, headline, hook=hooks[0]), None
        return self.judge.judge(case)

    def _select(self, files: Sequence[Sequence[Case]]) -> list[Case]:
        """Each file, and each case that is named, must have something for the subject's hooks."""
        hooks = self.worker.profile.hooks.keys()
        cases = self.judge.expand([case for case in CATALOGUE.values() if hooks & case.hooks])
        asked: dict[str, Case] = {}
        for group in [*files, *([self._named(case_id)] for case_id in self.options.cases)]:
            usable = [case for case in group if hooks & case.hooks]
            if not usable:
                lack = f"the hook {group[0].hooks[0]}, which {self.options.impl} lacks"
                raise SetupError(f"{group[0].id} needs {lack}")
            for case in usable:
                is_expanded = case.id not in CATALOGUE and case.rule != FILE_RULE
                asked |= {it.id: it for it in ([case] if is_expanded else self.judge.expand([case]))}
        return list(asked.values()) or cases

    def _named(self, case_id: str) -> Case:
        if case_id not in self.judge.cases:
            hint = suggestion(case_id, self.judge.cases)
            raise SetupError(f"no case is called {case_id!r}.{hint} See `tensorproof list`.")
        return self.judge.cases[case_id]

    def _is_news(self, case_id: str, finding: Finding) -> bool:
        return finding.outcome.fails(self.options.pedantic) and not self.known.knows(case_id, finding)

    def _depth(self) -> "Depth":
        import hypothesis.configuration

        from tensorproof.conformance.suites.base.search import Depth

        hypothesis.configuration.set_hypothesis_home_dir(state_folder(self.options.impl) / ".hypothesis")
        profile = self.options.profile
        examples = hypothesis.settings.get_profile(profile).max_examples if profile else DEFAULT_EXAMPLES
        return Depth(examples, self.options.seed or "0")

    def _save(self, case: Case, finding: Finding) -> str | None:
        if own := _user_path(case):
            return str(own)
        return save_input(self.options.impl, case, finding.input)
