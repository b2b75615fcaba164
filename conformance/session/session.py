"""One run of the suite: which cases it has, what each of them means, and its verdict. No pytest is needed."""

import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Finding, Outcome, Result
from tensorproof.conformance.session import outputs
from tensorproof.conformance.session.commits import commit_of
from tensorproof.conformance.session.groups import Group
from tensorproof.conformance.session.hardware import hardware
from tensorproof.conformance.session.judge import Judge, preparing_for
from tensorproof.conformance.session.known.reading import read_known_failures
from tensorproof.conformance.session.known.records import UPDATE, KnownFailures
from tensorproof.conformance.session.known.updating import Update
from tensorproof.conformance.session.message import failure_message
from tensorproof.conformance.session.options import DEFAULT_SECONDS, Options
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.report import Run
from tensorproof.conformance.session.rerun import rerun_call, rerun_command
from tensorproof.conformance.session.selection import (
    is_glob,
    marker_filter,
    matching,
    near,
    no_such_case,
    unnamed_markers,
)
from tensorproof.conformance.session.state import save_input, state_folder
from tensorproof.conformance.session.verdict import NOTHING_CHECKED, checked_nothing, problems_of
from tensorproof.conformance.suites.base.checker import Context
from tensorproof.conformance.suites.base.presence import require_device
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE, area_of
from tensorproof.generators.user_model.cases import UserCase
from tensorproof.reference.text import counted, printable

if TYPE_CHECKING:
    from tensorproof.conformance.suites.base.search import Depth

DEFAULT_EXAMPLES = 100
_WITHOUT_A_WORKER = "crashes, hangs and the limits of memory, since there is no worker"


class Session:
    """A caller takes `select` of `cases`, gives each to `run`, and the results to `conclude`.

    Raises `SetupError` for anything that the user must put right before a case can run.
    An `OSError`, then or later, is this machine's trouble, such as a full disk. It ends the run.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.redactor = Redactor(options.impl, [*options.files, options.known_failures])
        self.known = _known_failures(options)
        if options.files and options.cases:
            raise SetupError("--file takes the place of the generated cases, so it cannot go with --case")
        # No other import may run while this process pickles or imports the subject.
        is_free = options.isolate and not options.is_guest and not options.files
        with ExitStack() as on_failure:
            with preparing_for(options.cases) if is_free else nullcontext():
                self.worker = self._new_worker(options.temporary_folder)
                on_failure.callback(self.close)
            for words in self.worker.profile.commands:
                self.redactor.hide(words)
            # Now, since the user may commit while the run goes on.
            self.commit = (
                commit_of(options.impl, self.worker.profile) if options.commit is None else options.commit
            )
            self.judge = Judge(self.worker, options.seconds, self._depth, self._may_confirm)
            if options.require_device:
                require_device(self.worker)
            if options.update_known_failures:
                self._check_known_failures_path()
            self.file_cases = self._file_cases() if options.files else {}
            # The cases that were asked for by their own ids. They run whether or not they apply.
            self._named: set[str] = set()
            self._offered_markers: set[str] = set()
            self.cases = self._candidates()
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.worker.close()
        if words := dict.fromkeys("\n".join(self.worker.last_words).splitlines()):
            lines = ["tensorproof: a sanitizer reported this when a server ended:", *words]
            print(
                *(printable(self.redactor.without_secrets(line)) for line in lines),
                sep="\n  ",
                file=sys.stderr,
            )

    def select(self, cases: Iterable[Case]) -> list[Case]:
        """Those of `self.cases` that are run. Narrow them first: telling can take a call of the subject."""
        return [case for case in cases if case.id in self._named or self.applies(case)]

    def plan(self, cases: Sequence[Case]) -> None:
        """Say that this process alone will run these, so that a second worker may look ahead at them."""
        self.judge.allow_scouts(self._second_worker, cases)

    def applies(self, case: Case) -> bool:
        """A case that used to work is run in any event, so that its loss shows."""
        with _quiet_numpy():
            return bool(self.known.worked(case.id)) or self.judge.checker(case).applies(case)

    def run(self, case: Case) -> Result:
        with _quiet_numpy():
            finding, confirmed = self._judge(case)
        pedantic = self.options.pedantic
        news = None if self.options.update_known_failures else self.known.news(case.id, finding, pedantic)
        finding = news or finding
        if confirmed is False:
            finding = finding.adding(note="unconfirmed: it did not recur in a fresh worker")
        is_saved = finding.outcome.is_remarkable and (news is not None or not self.options.is_guest)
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
            input=self._save(case, finding) if is_saved else None,
        )

    def conclude(
        self, results: Sequence[Result], selected: int, unchecked: Iterable[str], is_broken_off: bool = False
    ) -> Run:
        """Give the verdict on the results of so many cases, which other processes may have run.

        `unchecked` is what `Session.unchecked` said there. This may call the subject.
        """
        with _quiet_numpy():
            problems = problems_of(self, results, is_complete=len(results) == selected)
        if not is_broken_off and not any(result.fails for result in results) and checked_nothing(results):
            problems.append(NOTHING_CHECKED)
        return self.describe(results, selected, unchecked, problems)

    def describe(
        self, results: Sequence[Result], selected: int, unchecked: Iterable[str], problems: Sequence[str]
    ) -> Run:
        return Run(
            redactor=self.redactor,
            profile=self.worker.profile,
            results=results,
            selected=selected,
            pedantic=self.options.pedantic,
            selection=self.options.selection,
            label=self.options.label,
            commit=self.commit,
            omissions=[*unchecked, *self._left_out()],
            problems=problems,
            notes=self.judge.notes(results),
            hardware=hardware(self.worker, results),
            again={
                result.id: self._again(result)
                for result in results
                if result.fails or result.outcome.is_remarkable
            },
        )

    def unchecked(self) -> list[str]:
        """What the cases so far could not check."""
        return self.judge.unchecked()

    def message(self, result: Result) -> str:
        """A failure as a bug report. It may hold secrets and paths, which `redactor` takes out."""
        return failure_message(self.judge.cases[result.id], result, self._again(result))

    def reason(self, result: Result) -> str:
        """One public line on a case that is skipped, or fails as it is known to."""
        return printable(self.redactor.public(f"{result.outcome}: {result.finding.headline}"))

    def example_of(self, group: Group) -> str:
        """With paths in full, since the terminal is this machine's."""
        message = self.message(group.example)
        if others := len(group.failures) - 1:
            message += f"\n  and     {counted(others, 'more failure')} of this group"
        return self.redactor.without_secrets(message)

    def update_of(self, run: Run) -> Update:
        """The new known-failure file. It lists the failures of unselected cases that block selected ones."""
        blockers = self.unselected_blockers(run.results) if run.complete else {}
        return Update(
            known=self.known,
            findings=blockers | {result.id: result.finding for result in run.results},
            hooks=self.worker.profile.hooks,
            catalogue=self.judge.cases,
            pedantic=self.options.pedantic,
        )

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
        sources = list(map(Path, self.worker.profile.sources))
        if not self.options.files:
            return sources
        from tensorproof.conformance.suites.user_model.files import files_of

        return [*(file for path in self.options.files for file in files_of(path)), *sources]

    def _new_worker(self, temporary_folder: str | None) -> Worker:
        options = self.options
        return Worker(
            options.impl,
            options.search_path,
            options.seconds,
            options.hooks,
            temporary_folder,
            adapter=options.adapter,
            isolate=options.isolate,
        )

    @contextmanager
    def _second_worker(self) -> Iterator[Context]:
        with closing(self._new_worker(str(self.worker.scratch))) as worker:
            yield Judge(worker, self.options.seconds, self._depth, may_confirm=lambda *_: False).context

    def _file_cases(self) -> dict[Path, list[Case]]:
        # Its readers are of no use to any other run.
        from tensorproof.conformance.suites.user_model.files import file_cases

        return file_cases(self.options.files, self.worker.profile.hooks)

    def _again(self, result: Result) -> str:
        """What runs this case alone."""
        options, case = self.options, self.judge.cases[result.id]
        seconds = None if options.seconds == DEFAULT_SECONDS else options.seconds
        if options.command is None:
            return rerun_call(case_id=case.id, outcome=result.outcome, hooks=options.hooks, seconds=seconds)
        is_search = "property" in case.markers
        return rerun_command(
            command=options.command,
            impl=self.redactor.impl,
            hooks=options.hooks,
            case_id=case.id,
            file=case.path if isinstance(case, UserCase) else None,
            outcome=result.outcome,
            seconds=seconds,
            profile=options.profile if is_search else None,
            seed=options.seed if is_search else None,
        )

    def _left_out(self) -> Iterator[str]:
        for flag, text in {"-m": self.options.markers, "-k": self.options.keyword}.items():
            if text:
                yield f"the cases outside {flag} {text!r}"
        present = self._offered_markers
        if unnamed := [f"-m {name}" for name in unnamed_markers(self.options.markers) if name in present]:
            yield f"{' and '.join(unnamed)} (run only when named)"
        if self.worker.local:
            yield _WITHOUT_A_WORKER

    def _judge(self, case: Case) -> tuple[Finding, bool | None]:
        if (hooks := self.known.worked(case.id)) and not self.judge.checker(case).applies(case):
            headline = "the case no longer applies to the subject"
            return Finding(Outcome.UNSUPPORTED, headline, hook=hooks[0]), None
        return self.judge.judge(case)

    def _candidates(self) -> list[Case]:
        """The cases that were asked for, or else all that the subject has a hook for, as far as -m has them.

        Only their suites are loaded, since one case should not wait for thousands of others.
        """
        if self.options.known_failures:
            self._expand_names()
        asked = [case for group in self.file_cases.values() for case in self._usable(group)]
        asked += [case for text in self.options.cases for case in self._meant_by(text)]
        offered = list({case.id: case for case in asked}.values()) or self._with_a_hook(CATALOGUE.values())
        self._offered_markers = {case.marker for case in offered if case.id not in self._named}
        passes = marker_filter(self.options.markers)
        wanted = [case for case in self._on_hand(offered) if passes(case.markers)]
        if any(case.is_for_each_name for case in wanted):
            self._expand_names()
        cases = self.judge.expand(wanted)
        self._check_declarations({hook for case in cases for hook in case.hooks})
        return cases

    def _check_declarations(self, used: Collection[str]) -> None:
        """A hook's own checker refuses wrong ones, also if only benchmarks or a --file will use the hook."""
        for hook in self.worker.profile.hooks:
            if hook in used and (basic := next(self.judge.basics(hook), None)):
                self.judge.checker(basic)

    def _on_hand(self, cases: Iterable[Case]) -> list[Case]:
        """Without those that run only when they or their marker are named, and are not."""
        unnamed = unnamed_markers(self.options.markers)
        return [case for case in cases if case.id in self._named or case.marker not in unnamed]

    def _with_a_hook(self, cases: Iterable[Case]) -> list[Case]:
        hooks = self.worker.profile.hooks.keys()
        return [case for case in cases if not hooks.isdisjoint(case.hooks)]

    def _expand_names(self) -> None:
        """Make the cases of each codec and optimizer known by their ids, selected or not."""
        if any(not HOOKS[hook].parameters for hook in self.worker.profile.hooks):
            self._with_names(self._with_a_hook(CATALOGUE.values()))

    def _with_names(self, cases: Iterable[Case]) -> list[Case]:
        return [
            each
            for case in cases
            for each in (self.judge.expand([case]) if case.is_for_each_name else [case])
        ]

    def _meant_by(self, text: str) -> list[Case]:
        if not is_glob(text) and text not in self.judge.cases:
            self._expand_names()
        if text in self.judge.cases:
            cases = self._usable([self.judge.cases[text]])
            self._named.update(case.id for case in cases)
            return cases
        if not is_glob(text):
            raise no_such_case(text, self.judge.cases)
        if cases := matching(text, self._with_names(self._with_a_hook(near(text)))):
            return cases
        raise SetupError(
            f"{text!r} matches no case for the hooks of {self.options.impl}. See `tensorproof list`."
        )

    def _usable(self, group: Sequence[Case]) -> list[Case]:
        """Each file, and each case that is named, must have something for the subject's hooks."""
        if usable := self._with_a_hook(group):
            return self.judge.expand(usable)
        raise SetupError(f"{group[0].id} needs the hook {group[0].hooks[0]}, which {self.options.impl} lacks")

    def _check_known_failures_path(self) -> None:
        assert self.options.known_failures
        # Its contents were read as known failures.
        updated = outputs.Output("--known-failures", self.options.known_failures, is_own=lambda _: True)
        try:
            outputs.check_outputs([updated], self.inputs(), force=False)
        except outputs.OutputError as error:
            raise SetupError(str(error)) from None

    def _may_confirm(self, case_id: str, finding: Finding) -> bool:
        if self.worker.local or not self.options.confirm:
            return False
        return finding.outcome.fails(self.options.pedantic) and not self.known.knows(case_id, finding)

    def _depth(self) -> "Depth":
        import hypothesis.configuration

        from tensorproof.conformance.suites.base.search import Depth

        if not self.options.is_guest:
            hypothesis.configuration.set_hypothesis_home_dir(state_folder(self.options.impl) / ".hypothesis")
        profile = self.options.profile
        examples = hypothesis.settings.get_profile(profile).max_examples if profile else DEFAULT_EXAMPLES
        return Depth(examples, self.options.seed or "0")

    def _save(self, case: Case, finding: Finding) -> str | None:
        if isinstance(case, UserCase):
            return str(case.path)
        return save_input(state_folder(self.options.impl, self.options.caller), case, finding.input)


def _known_failures(options: Options) -> KnownFailures:
    if options.known_failures:
        return read_known_failures(options.known_failures, may_be_absent=options.update_known_failures)
    if options.update_known_failures:
        raise SetupError(f"{UPDATE} needs --known-failures FILE")
    return KnownFailures()


def _quiet_numpy() -> np.errstate:
    """The inputs overflow on purpose, and a host may have made an error of that."""
    return np.errstate(all="ignore")
