"""The subject's codecs by name, and their claims as plain data that can leave the worker."""

from collections.abc import Mapping
from dataclasses import dataclass

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.base.names import fit_for_ids, records_of
from tensorproof.reference.codecs.codec import Codec, magnitudes
from tensorproof.reference.text import brief, suggestion


@dataclass(frozen=True)
class Claims:
    """`largest`, `floor` and `tensor_floor` are None where nothing is declared.

    `second_moment` is a codec's name, and `tensor_floor` the share that `tensor_scale` was given.
    """

    name: str
    block: int | None
    signed: bool
    bound: float | None
    bound_kind: str
    floor: float | None
    largest: float | None
    stochastic: bool
    declares_lengths: bool
    reports_size: bool
    saves: bool
    second_moment: str | None
    has_tensor_scale: bool
    tensor_floor: float | None


def describe(subject: Subject) -> dict[str, Claims] | SetupError:
    try:
        codecs = codecs_of(subject)
    except SetupError as error:
        return SetupError(str(error))
    return {name: _claims(name, codecs, subject.hooks["CODECS"]) for name in codecs}


def codecs_of(subject: Subject) -> dict[str, Codec]:
    """By the names that case ids use. A second moment that `CODECS` does not list is added."""
    listed = subject.hooks["CODECS"]
    codecs = records_of("CODECS", listed, Codec, "Codec(encode=..., decode=...)")
    for name, codec in listed.items():
        if isinstance(second := codec.second_moment, str) and second not in listed:
            raise SetupError(
                f"the second_moment of {brief(name)} is {brief(second)}, which CODECS lacks."
                + suggestion(second, listed)
            )
    for name, codec in list(codecs.items()):
        if isinstance(second := codec.second_moment, Codec) and not _name_of(second, codecs):
            codecs[fit_for_ids(f"{name}.second-moment", codecs, "codec")] = second
    return codecs


def _name_of(codec: Codec | None, codecs: Mapping[str, Codec]) -> str | None:
    return next((name for name, it in codecs.items() if it is codec), None)


def _claims(name: str, codecs: Mapping[str, Codec], listed: Mapping[str, Codec]) -> Claims:
    codec, second = codecs[name], codecs[name].second_moment
    smallest, largest = magnitudes(codec) or (0, None)
    return Claims(
        name=name,
        block=int(codec.block) if codec.block else None,
        signed=bool(codec.signed),
        bound=None if codec.bound is None else float(codec.bound),
        bound_kind=str(codec.bound_kind),
        floor=smallest or None if codec.floor is None else max(float(codec.floor), smallest),
        largest=largest,
        stochastic=bool(codec.stochastic),
        declares_lengths=codec.lengths is not None,
        reports_size=codec.nbytes is not None,
        saves=codec.save is not None,
        second_moment=_name_of(listed.get(second) if isinstance(second, str) else second, codecs),
        has_tensor_scale=bool(codec.tensor_scale),
        tensor_floor=None if codec.tensor_scale in (True, False) else float(codec.tensor_scale),
    )
