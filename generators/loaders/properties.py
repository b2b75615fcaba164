"""The cases that search through generated files. Their strategies are in `strategies`."""

from tensorproof.generators.builders.gguf import SPEC
from tensorproof.generators.builders.safetensors import FORMAT
from tensorproof.generators.cases import GGUF, SAFETENSORS, PropertyCase, Verdict, register

for _format, _authority in ((SAFETENSORS, FORMAT), (GGUF, SPEC)):
    for _name, _verdict, _summary in (
        ("valid", Verdict.ACCEPT, "Generated valid files, of the dtypes that the subject supports."),
        ("damaged", Verdict.REJECT, "Generated valid files, each with one field damaged beyond any reading."),
        (
            "mutated",
            Verdict.EITHER,
            "Generated files with any value in one field: no crash, hang or huge allocation.",
        ),
    ):
        _id, _twin = f"{_format.prefix}.property.{_name}", None if _verdict.is_valid else _format.basic
        register(PropertyCase(id=_id, verdict=_verdict, authority=_authority, summary=_summary, twin=_twin))
