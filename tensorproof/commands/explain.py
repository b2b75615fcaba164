"""The catalogue as text, for `tensorproof list` and `tensorproof explain`."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from tensorproof.generators.cases import Case, FileCase
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.loaders.duties import Duty, duty_of
from tensorproof.generators.spelling import as_in_ids
from tensorproof.inspection.downloads import NO_WEIGHTS, UNFINISHED
from tensorproof.inspection.scan import RULES
from tensorproof.reference.text import suggestion

_OF_VALIDATE = {
    "file.extension": "The file is valid, but has the other format's extension.",
    UNFINISHED: "A folder holds a download that has not finished.",
    NO_WEIGHTS: "A component of a diffusers pipeline has its config, but no weights.",
    **{
        rule: f"With --data: a tensor holds some {what}, which the formats allow."
        for rule, what in RULES.items()
    },
}


def matching(pattern: str) -> list[Case]:
    pattern = as_in_ids(pattern)
    return [case for case in CATALOGUE.values() if pattern in case.id or fnmatchcase(case.id, pattern)]


def case_rows(cases: Sequence[Case]) -> Iterator[str]:
    width = max(len(case.id) for case in cases)
    return (f"{case.id:<{width}}  {case.verdict:<17}  {case.summary}" for case in cases)


def explanation(typed: str) -> str:
    """Raises `LookupError` for a name that is neither a rule nor a case."""
    name = as_in_ids(typed)
    if name in _OF_VALIDATE:
        return f"{name}: {_OF_VALIDATE[name]} Only `tensorproof validate` checks this."
    cases = [case for case in CATALOGUE.values() if name in (case.rule, case.id)]
    # A codec's own name follows the rule in its ids.
    cases = cases or [
        it for it in CATALOGUE.values() if it.id == name.partition("/")[0] and it.is_for_each_name
    ]
    if not cases:
        raise LookupError(
            f"no rule is called {typed!r}.{suggestion(name, CATALOGUE)} See `tensorproof list`."
        )
    return "\n\n".join("\n".join(_explain(case)) for case in cases)


def _explain(case: Case) -> Iterator[str]:
    yield f"{case.id}: {case.summary}"
    yield f"  verdict    {case.verdict}. {case.demands[case.verdict]}"
    yield f"  authority  {case.authority}"
    if case.twin:
        yield f"  twin       {case.twin} must succeed, or a refusal shows nothing"
    if isinstance(case, FileCase) and (duty := duty_of(case)) not in (Duty.SAME, Duty.REFUSE):
        yield f"  exempt     a reader that declares header_only {duty}"
    if isinstance(case, FileCase) and case.warns_only:
        yield "  advisory   a different reading does not fail the run"
    yield f"  run        pytest --impl=NAME --case {case.id}"
