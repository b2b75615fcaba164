"""`tensorproof.parametrize_with_checks` inside other people's pytest runs."""

import re
import textwrap

import pytest

HEAD = """
import os, pytest, tensorproof
from tensorproof import parametrize_with_checks, reference

def kernel(**faults):
    def dequantize(dtype, data):
        with open("pids.txt", "a") as file:
            print(os.getpid(), file=file)
        return faults.get(dtype, lambda values: values)(reference.dequantize(dtype, data))
    return dequantize

def zeros(values):
    return 0 * values

def refuse(values):
    raise KeyError("no such dtype")
"""
FEW = '["decode.q4-0", "decode.q5-0", "decode.q8-0", "decode.q8-0/bits"]'


def run(project, source, *arguments):
    """The run, and how each item ended, by its id."""
    project.write("test_kernel.py", HEAD + textwrap.dedent(source))
    done = project.run("pytest", "-v", "--strict-markers", "-W", "error", *arguments)
    lines = [line for line in done.out.splitlines() if "%]" in line]
    return done, {re.search(r"::\w+\[?([^] ]*)", line)[1]: re.search(r"[A-Z]{5,}", line)[0] for line in lines}


def decorated(subject, keywords=f"cases={FEW}", body="check()"):
    return f"@parametrize_with_checks({subject}, {keywords})\ndef test_kernel(check):\n    {body}\n"


def workers(project):
    return set((project.path / "pids.txt").read_text().split())


def test_each_case_is_an_item_and_all_share_one_worker(project):
    done, ends = run(project, decorated("kernel()", 'cases="decode.q8-0*"'))
    assert (done.code, set(ends.values()), len(workers(project))) == (0, {"PASSED"}, 1), done.out
    assert {"decode.q8-0", "decode.q8-0/bits", "decode.q8-0/scales", "verdict"} < ends.keys()


@pytest.mark.parametrize("more", [(), ("-n2",)])
def test_items_fail_skip_and_pass_as_their_cases_do(project, more):
    done, ends = run(project, decorated("kernel(Q4_0=zeros, Q5_0=refuse)"), *more)
    assert ends == {
        "decode.q4-0": "FAILED",
        "decode.q5-0": "SKIPPED",
        "decode.q8-0": "PASSED",
        "decode.q8-0/bits": "PASSED",
        "verdict": "PASSED",
    }
    assert (done.code, "WRONG VALUE  decode.q4-0" in done.out) == (1, True)


def test_a_known_failure_is_an_expected_one_until_it_is_mended(project):
    project.write("known.txt", "wrong-value decode.q4-0\n")
    keywords = f"cases={FEW}, known_failures='known.txt'"
    done, ends = run(project, decorated("kernel(Q4_0=zeros)", keywords))
    assert (done.code, ends["decode.q4-0"]) == (0, "XFAIL")
    assert run(project, decorated("kernel()", keywords))[1]["decode.q4-0"] == "FAILED"


@pytest.mark.parametrize("more", [(), ("-n2",), ("-k", "verdict")])
def test_a_subject_that_refuses_everything_fails_the_verdict(project, more):
    done, ends = run(project, decorated("kernel(Q4_0=refuse, Q5_0=refuse, Q8_0=refuse)"), *more)
    assert (done.code, ends["verdict"], "checked nothing" in done.out) == (1, "FAILED", True)


def test_deselecting_a_failing_basic_case_does_not_hide_it(project):
    done, ends = run(project, decorated("kernel(Q8_0=lambda values: os.abort())"), "-k", "bits")
    assert (done.code, ends, "decode.q8-0 blocks" in done.out) == (1, {"decode.q8-0/bits": "FAILED"}, True)


def test_a_test_that_forgets_to_check_fails(project):
    done, ends = run(project, decorated("kernel()", body="pass"))
    assert (set(ends.values()), "never called check()" in done.out) == ({"FAILED"}, True)


def test_a_subject_that_cannot_be_loaded_fails_one_item_and_stops_no_other_test(project):
    done, ends = run(project, decorated("'no_such_module'") + "def test_other(): pass")
    assert (ends, "no built-in adapter" in done.out) == ({"verdict": "FAILED", "": "PASSED"}, True)


@pytest.mark.parametrize("isolate", [True, False])
def test_a_subject_may_come_from_a_fixture(project, isolate):
    source = f"""
        @pytest.fixture(params=["sound", "zeros"])
        def subject(request):
            return kernel() if request.param == "sound" else kernel(Q8_0=zeros)

        @parametrize_with_checks(cases=["decode.q8-0", "decode.q4-0/b*"], isolate={isolate})
        def test_kernel(check, subject):
            check(subject)
    """
    done, ends = run(project, source)
    assert [name for name, end in ends.items() if end != "PASSED"] == ["zeros-decode.q8-0"], done.out
    assert len(ends) == 6
    # One for each subject, and a fresh one that confirms the failure.
    assert len(workers(project)) == (3 if isolate else 1)


def test_without_a_subject_a_rule_for_codecs_judges_them_all(project):
    source = """
        @parametrize_with_checks(cases=["codec.bound"])
        def test_codecs(check):
            lost = tensorproof.Codec(lambda values: {"v": values}, lambda state: 0 * state["v"], bound=0.01)
            check({"CODECS": {"sound": reference.CODECS["int8"], "lost": lost}})
    """
    done, ends = run(project, source)
    assert (ends["codec.bound"], "codec.bound/lost" in done.out, "codec.bound/sound" in done.out) == (
        "FAILED",
        True,
        False,
    )


def test_the_worker_is_gone_before_the_next_test_and_was_not_kept_from_collection(project):
    alone = "def test_{}():\n    import psutil\n    assert not psutil.Process().children()\n"
    done, _ = run(project, alone.format("before") + decorated("kernel()") + alone.format("after"))
    assert (done.code, "7 passed" in done.out) == (0, True), done.out


def test_a_method_and_other_parameters_work(project):
    source = """
        class TestKernel:
            @pytest.mark.parametrize("threads", [1, 2])
            @parametrize_with_checks("gguf", cases="decode.q8-0")
            def test_kernel(self, threads, check, tmp_path):
                check()
    """
    project.write("test_kernel.py", HEAD + textwrap.dedent(source))
    assert "4 passed" in project.run("pytest").out


BACKEND = """
    FAST = []

    def dequantize(dtype, data):
        is_fast = FAST or os.environ.get("BACKEND") == "fast"
        return reference.dequantize(dtype, data) * (2 if is_fast else 1)
"""


@pytest.mark.parametrize("isolate", [True, False])
def test_each_value_of_another_parameter_is_really_judged(project, isolate):
    source = f"""
    @pytest.fixture(autouse=True, params=["slow", "fast"])
    def backend(request, monkeypatch):
        monkeypatch.setenv("BACKEND", request.param)

    @pytest.mark.parametrize("threads", range(5))
    @parametrize_with_checks(dequantize, cases="decode.q8-0", isolate={isolate})
    def test_kernel(check, threads):
        check()
    """
    _, ends = run(project, BACKEND + source)
    assert {name for name in ends if ends[name] != "PASSED"} == {f"fast-{n}-decode.q8-0" for n in range(5)}


@pytest.mark.parametrize("isolate", [True, False])
def test_the_subject_is_judged_as_it_is_at_each_call(project, isolate):
    source = f"""
    @parametrize_with_checks(dequantize, cases="decode.q8-0", isolate={isolate})
    def test_kernel(check):
        FAST.clear()
        check()
        FAST.append(True)
        check()
    """
    assert run(project, BACKEND + source)[1]["decode.q8-0"] == "FAILED"


def test_a_skip_does_not_hide_a_later_check(project):
    body = "check(kernel(Q8_0=refuse)); check(kernel(Q8_0=zeros))"
    assert run(project, decorated(None, 'cases="decode.q8-0"', body))[1]["decode.q8-0"] == "FAILED"


def test_a_case_that_the_fixtures_subject_has_no_hook_for_is_skipped(project):
    _, ends = run(project, decorated(None, 'cases=["decode.q8-0", "st.basic"]', "check(kernel())"))
    assert ends == {"decode.q8-0": "PASSED", "st.basic": "SKIPPED", "verdict": "PASSED"}


@pytest.mark.parametrize("isolate", [True, False])
def test_names_mean_what_they_did_before_a_fixture_changed_the_folder(project, isolate):
    project.write("adapter.py", "from tensorproof.reference import dequantize")
    project.write("known.txt", "")
    moving = "@pytest.fixture(autouse=True)\ndef move(monkeypatch, tmp_path): monkeypatch.chdir(tmp_path)\n"
    keywords = f"cases='decode.q8-0', known_failures='known.txt', isolate={isolate}"
    for test in (decorated("'adapter.py'", keywords), decorated(None, keywords, "check(kernel())")):
        done, _ = run(project, moving + test)
        assert (done.code, "2 passed" in done.out) == (0, True), done.out


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("@parametrize_with_checks('gguf')\n" + decorated("kernel()"), "twice"),
        ("@parametrize_with_checks\ndef test_kernel(check): check()", "with brackets"),
        (
            "import unittest\nclass Test(unittest.TestCase):\n"
            + textwrap.indent(decorated("'gguf'"), "    "),
            "elsewhere use tensorproof.check",
        ),
    ],
)
def test_a_misuse_is_named(project, source, message):
    project.write("test_kernel.py", HEAD + source)
    done = project.run("pytest")
    assert (done.code > 0, message in done.out) == (True, True), done.out


def test_a_wrong_call_shows_no_secret(project):
    project.env["TOKEN"] = "hunter2hunter2"
    source = """
        COMMAND = f"exec:./absent --token={os.environ['TOKEN']} {{file}}"

        def test_plain():
            tensorproof.check(COMMAND, hooks="load_gguf")

        @parametrize_with_checks(cases="gguf.basic", hooks="load_gguf")
        def test_later(check):
            check(COMMAND)

        @parametrize_with_checks(COMMAND, hooks="load_gguf")
        def test_given(check):
            check()
    """
    done, _ = run(project, source, "--tb=long", "--junitxml=junit.xml")
    assert ("4 failed" in done.out, "there is no program" in done.out) == (True, True)
    assert "hunter2" not in done.out + (project.path / "junit.xml").read_text()
