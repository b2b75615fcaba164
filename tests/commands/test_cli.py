import pytest

from tensorproof.generators.catalogue import CATALOGUE


def test_init_writes_an_adapter_that_passes_and_never_overwrites(project):
    assert project.run("tensorproof", "init").code == 0
    run = project.run(
        "tensorproof", "check", "--impl=tensorproof_adapter.py", "--report=report.json", "-k", "cut"
    )
    assert (run.code, set(run.outcomes.values())) == (0, {"pass"})
    path = project.write("tensorproof_adapter.py", "mine")
    assert (project.run("tensorproof", "init").code, path.read_text()) == (2, "mine")


def test_check_exits_1_on_a_finding_and_ignores_a_broken_conftest(project):
    project.write("conftest.py", "raise RuntimeError")
    project.write("mylib.py", "def load_gguf(path): return {}")
    run = project.run("tensorproof", "check", "--impl", "mylib", "--case", "gguf.basic")
    assert (run.code, "tensorproof check --impl=mylib --case gguf.basic" in run.out) == (1, True)


def test_list_gives_every_id(project):
    assert [line.split()[0] for line in project.run("tensorproof", "list").out.splitlines()] == list(
        CATALOGUE
    )
    assert len(project.run("tensorproof", "list", "gguf.magic.*").out.splitlines()) == 3
    assert "safetensors-torch-bytes" in project.run("tensorproof", "list", "--impls").out.split()


def test_explain_gives_verdict_authority_twin_and_variants(project):
    out = project.run("tensorproof", "explain", "st.file.cut-one-byte").out
    for part in (
        "The last byte",
        "reject.",
        "README of huggingface/safetensors",
        "st.basic must",
        "cut-one-byte/u8",
    ):
        assert part in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "st.file.cut-one-bite"], "Did you mean st.file.cut-one-byte"),
        (["list", "zzz"], "no case matches"),
        (["check"], "--impl=NAME"),
        (["check", "--impl=nope"], "no built-in adapter"),
        (["check", "--impl=reference", "--case=st.basik"], "Did you mean st.basic"),
        (["check", "--impl=reference", "--case=st.basic", "gguf.basic"], "--case A B"),
        (["check", "--impl=reference", "--report=."], "cannot write"),
        (["check", "--impl=reference", "--update-known-failures"], "needs --known-failures"),
        (["check", "--impl=reference", "--case-timeout=0"], "positive number"),
        (["check", "--impl=reference", "--hypothesis-profile=nope"], "'nightly'"),
    ],
)
def test_wrong_calls_exit_2_with_a_message(project, arguments, message):
    run = project.run("tensorproof", *arguments)
    assert (run.code, run.out, message in run.err, "Traceback" in run.err) == (2, "", True, False)
