from pathlib import Path

import pytest

from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.rerun import rerun_command


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ({}, "pytest --impl=mylib --case st.basic"),
        ({"command": "tensorproof check"}, "tensorproof check --impl=mylib --case st.basic"),
        ({"impl": "exec:./a {file}"}, "pytest '--impl=exec:./a {file}' --case st.basic"),
        ({"case_id": "-p x"}, "pytest --impl=mylib '--case=-p x'"),
        ({"file": Path("a b.gguf")}, "pytest --impl=mylib '--file=a b.gguf'"),
        ({"hooks": ["a", "b"]}, "pytest --impl=mylib --hook=a --hook=b --case st.basic"),
        (
            {"outcome": Outcome.LENIENT, "seconds": 30.0},
            "pytest --impl=mylib --case st.basic --pedantic --case-timeout=30",
        ),
        (
            {"profile": "ci", "seed": "0"},
            "pytest --impl=mylib --case st.basic --hypothesis-profile=ci --hypothesis-seed=0",
        ),
    ],
)
def test_the_command_has_what_the_case_needs(given, line):
    assert rerun_command(**{"impl": "mylib", "case_id": "st.basic", "outcome": Outcome.CRASH} | given) == line
