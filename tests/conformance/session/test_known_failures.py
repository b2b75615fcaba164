import pytest

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.known.reading import read_known_failures

FAULTY = """
    import os
    from tensorproof import reference
    def load_safetensors(path):
        loaded = reference.load_safetensors(path)
        if any(len(it.shape) == 8 for it in loaded.tensors.values()):
            open("aborts", "a").write("x")
            os.abort()
        return {name: it for name, it in loaded.tensors.items() if it.shape}
"""
SOME = ["-k", "st.shape", "--known-failures=known.txt"]
RIGHT = "wrong-value st.shape.scalar\ntimeout st.shape.rank8*\n"


@pytest.mark.parametrize(
    ("text", "failed", "problem"),
    [
        (RIGHT, set(), None),
        (RIGHT + "crash gguf.basic", set(), None),
        ("crash st.shape.rank8", {"st.shape.scalar"}, None),
        (RIGHT + "wrong-value st.shape.ones", {"st.shape.ones"}, None),
        (RIGHT.replace("wrong-value", "crash"), {"st.shape.scalar"}, None),
        (RIGHT + "crash st.shape.scaler", set(), "line 3: 'st.shape.scaler' matches no case. Did you mean"),
    ],
)
def test_known_failures_are_strict(project, text, failed, problem):
    project.write("known.txt", text)
    run = project.judge_source(FAULTY, *SOME)
    assert (run.failed, run.code) == (failed, int(bool(failed or problem)))
    assert [problem in it for it in run.report["problems"]] == [True] * bool(problem)
    assert (run.outcomes["st.shape.rank8"], run.cases["st.shape.rank8"]["known"]) == ("crash", True)
    assert (project.path / "aborts").read_text() == "x", "a known failure is not confirmed again"


@pytest.mark.parametrize("parallel", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_updating_keeps_comments_and_cases_that_did_not_run(project, parallel):
    before = "# ours\ncrash gguf.basic  # other\n"
    before += "crash st.shape.rank*  # deep\nwrong-value st.shape.ones\ncrash gone\n"
    path = project.write("known.txt", before)
    assert project.judge_source(FAULTY, *SOME, "--update-known-failures", *parallel).code == 0
    assert path.read_text().startswith(
        "# ours\ncrash gguf.basic  # other\ncrash st.shape.rank8  # deep\n"
        "wrong-value st.shape.scalar names\n\n"
    )
    assert project.judge("mylib", *SOME, *parallel).code == 0


def test_only_updating_creates_the_file(project):
    assert "--update-known-failures creates it" in project.judge_source(FAULTY, *SOME).err
    project.judge("mylib", *SOME, "--update-known-failures")
    assert (project.path / "known.txt").read_text().splitlines()[1:4] == [
        "wrong-value st.shape.scalar names",
        "crash st.shape.rank8",
        "",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(tmp_path, encoding, newline):
    lines = [
        "Crash\tst.basic  # caf\u00e9",
        "",
        "  lenient \u00a0st.json.*  " if encoding != "cp1252" else "lenient st.json.*",
    ]
    (path := tmp_path / "known.txt").write_bytes(newline.join(lines).encode(encoding))
    known = read_known_failures(path, may_be_absent=False)
    listed = [line.outcome for case_id in ("st.basic", "st.json.bom") for line in known.listing(case_id)]
    assert listed == [Outcome.CRASH, Outcome.LENIENT]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        *(("utf-16", f"Crash\tst.basic  # caf\u00e9{newline}") for newline in ("\n", "\r\n", "\r")),
        ("utf-16", ""),
        ("utf-16-le", "# only a comment"),
        ("utf-16-be", "crash st.basic"),
    ],
)
def test_utf_16_is_refused_by_name(tmp_path, encoding, text):
    (path := tmp_path / "known.txt").write_bytes(text.encode(encoding))
    with pytest.raises(SetupError, match=r"known\.txt: .*UTF-16.* Save it as UTF-8"):
        read_known_failures(path, may_be_absent=True)


def test_an_update_leaves_a_utf_16_file_alone(project):
    (path := project.path / "known.txt").write_bytes(saved := RIGHT.encode("utf-16"))
    run = project.judge_source(FAULTY, *SOME, "--update-known-failures")
    assert (run.code, "Save it as UTF-8" in run.err, path.read_bytes()) == (4, True, saved)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("st.basic", "line 2: want an outcome"),
        ("wrong_value st.basic", "Did you mean wrong-value"),
        ("pass x", "no failing"),
        ("version 3", "reads versions 1 to 2"),
        ("works load_ggfu gguf.basic", "Did you mean load_gguf"),
        ("works load_gguf gguf.{basic, key.empty}", "without spaces"),
        ("works load_gguf gguf.{basic", "do not pair"),
        ("works load_gguf " + "{a,b}" * 40, "too many cases"),
    ],
)
def test_bad_lines_are_named(tmp_path, line, message):
    (path := tmp_path / "known.txt").write_text(f"# note\n{line}\n")
    with pytest.raises(SetupError, match=message):
        read_known_failures(path, may_be_absent=False)


def test_listing_a_broken_adapter_as_known_does_not_make_the_run_green(project):
    chosen = ["--known-failures=known.txt", "--case", "st.basic", "st.file.empty"]
    first = project.judge_source("def load_safetensors(path): len()", *chosen, "--update-known-failures")
    assert "in load_safetensors, mylib.py, line 1" in first.cases["st.basic"]["detail"]
    run = project.judge("mylib", *chosen)
    assert (run.code, run.report["problems"]) == (5, ["this run checked nothing"])
