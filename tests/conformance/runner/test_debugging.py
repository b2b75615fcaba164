"""`--no-isolate` and `--pdb`."""

import pytest

KERNEL = """
    from tensorproof import reference

    def dequantize(dtype, data):
        rows = len(data)
        if dtype == "Q8_0" and data.size > 5000:
            raise IndexError("too many")
        if dtype == "Q5_0":
            breakpoint()
        return reference.dequantize(dtype, data) * (dtype != "Q4_0")
"""


def debug(project, typed, *arguments):
    project.write("mylib.py", KERNEL)
    return project.run("pytest", *arguments, typed=typed)


def test_pdb_stops_at_the_line_that_raised(project):
    run = debug(
        project,
        "p 'seen', dtype, data.size > 5000\nc\n",
        "--impl=mylib",
        "--case=decode.q8-0/scales",
        "--pdb",
    )
    assert '-> raise IndexError("too many")' in run.out
    assert (run.code, "('seen', 'Q8_0', True)" in run.out, "REFUSED VALID" in run.out) == (1, True, True)


def test_pdb_stops_where_a_call_with_a_wrong_result_enters_the_hook(project):
    run = debug(
        project, "n\nn\np 'seen', dtype, rows > 0\nq\n", "--impl=mylib", "--case=decode.q4-0", "--pdb"
    )
    assert run.out.index("WRONG VALUE  decode.q4-0") < run.out.index("dequantize()\n->")
    assert (run.code, "('seen', 'Q4_0', True)" in run.out) == (2, True), run.out


def test_pdb_does_not_stop_for_a_case_that_passes(project):
    run = debug(project, "", "--impl=mylib", "--case=decode.q4-1", "--pdb")
    assert (run.code, "(Pdb)" in run.out) == (0, False)


@pytest.mark.parametrize(("then", "code"), [("c\n" * 9, 0), ("q\n", 2)])
def test_a_breakpoint_in_the_hook_stops_and_quitting_is_no_refusal(project, then, code):
    run = debug(project, f"p 'seen', dtype\n{then}", "--impl=mylib", "--case=decode.q5-0", "--no-isolate")
    assert (run.code, "('seen', 'Q5_0')" in run.out, "unsupported" in run.out) == (code, True, False), run.out


def test_pdb_stops_inside_the_hook_of_a_parametrized_test(project):
    source = """
        import mylib, tensorproof

        @tensorproof.parametrize_with_checks(mylib, cases="decode.q8-0/scales", isolate=False)
        def test_kernel(check):
            check()
    """
    run = debug(project, "p 'seen', dtype\nc\n", project.write("test_kernel.py", source), "--pdb")
    assert (run.code, "('seen', 'Q8_0')" in run.out, "REFUSED VALID" in run.out) == (1, True, True), run.out


@pytest.mark.parametrize("more", [(), ("-n2",)])
def test_without_a_worker_the_cases_that_are_meant_to_crash_are_skipped_and_listed(project, more):
    source = """
        import os
        from tensorproof import reference

        def load_gguf(path):
            if int.from_bytes(path.read_bytes()[8:16], "little") > 2**30:
                os.abort()
            return reference.load_gguf(path)
    """
    cases = ("--case", "gguf.count.tensors-large", "gguf.count.tensors-plus-one")
    assert list(project.judge_source(source, *cases).outcomes.values()) == ["crash", "pass"]
    run = project.judge_source(source, *cases, "--no-isolate", *more)
    assert (run.code, list(run.outcomes.values())) == (0, ["skipped", "pass"])
    assert "there is no worker" in run.report["not_checked"][-1]
