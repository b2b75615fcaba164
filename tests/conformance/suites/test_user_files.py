import pytest
from support.helpers import bytes_of
from support.models import quantized_llama

LAZY = """
    import weakref
    from collections.abc import Mapping
    import numpy as np
    from tensorproof import reference

    class Tensors(Mapping):
        def __init__(self, path):
            self.stored, self.last = reference.load_safetensors(path).tensors, lambda: None
            self.big = path.stat().st_size > 10**6
        def __iter__(self): return iter(self.stored)
        def __len__(self): return len(self.stored)
        def __getitem__(self, name):
            assert not self.big or self.last() is None, "two tensors were held at once"
            array = np.frombuffer(self.stored[name].data, "f4").reshape(self.stored[name].shape).copy()
            self.last = weakref.ref(array)
            {fault}
            return array

    def load_safetensors(path): return Tensors(path)
"""


def model(project, case_id, name="model.bin"):
    (path := project.path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(bytes_of(case_id))
    return f"--file={name}"


def test_files_replace_the_generated_cases_and_are_told_by_content(project):
    files = [model(project, "gguf.endian.big"), model(project, "st.meta.strings", "other/model.bin")]
    run = project.judge("reference", *files)
    assert (run.code, run.having("pass")) == (
        0,
        {"file/model.bin", "file/model.bin/decode", "file/model.bin-2"},
    )


def test_tensors_are_fetched_one_at_a_time(project):
    run = project.judge_source(LAZY.format(fault=""), model(project, "st.basic/megabytes"))
    assert (run.code, run.cases["file/model.bin"]["detail"]) == (0, "3 tensors compared")


def test_one_wrong_element_is_found(project):
    run = project.judge_source(
        LAZY.format(fault="array.flat[1_060_000:1_060_001] = 1"), model(project, "st.basic/megabytes")
    )
    assert (run.code, run.outcomes) == (1, {"file/model.bin": "wrong-value"})
    assert "element [1026, 142]" in run.out
    assert "pytest --impl=mylib --file=model.bin" in run.out


@pytest.mark.parametrize(
    ("case_id", "outcome"),
    [("gguf.type.q6-k", "unsupported"), ("gguf.endian.big", "unsupported"), ("gguf.string.nul", "pass")],
)
def test_what_a_sound_loader_may_do_is_no_failure(project, case_id, outcome):
    assert project.judge("sound_gguf", model(project, case_id)).outcomes == {"file/model.bin": outcome}


@pytest.mark.parametrize(
    ("body", "outcome"),
    [("raise ValueError", "refused-valid"), ("path.write_bytes(path.read_bytes() + b'x')", "wrong-value")],
)
def test_refusing_or_changing_the_file_fails(project, body, outcome):
    run = project.judge_source(f"def load_gguf(path): {body}", model(project, "gguf.basic"))
    assert (run.code, run.outcomes) == (1, {"file/model.bin": outcome})


def test_files_that_cannot_be_judged_are_wrong_calls(project):
    for arguments, message in (
        (
            [model(project, "st.file.cut-one-byte", "cut")],
            "lacks 1 byte of tensor data (rule st.file.cut-one-byte",
        ),
        ([model(project, "gguf.basic")], "needs the hook load_gguf"),
        (["--file=absent"], "No such file"),
        ([model(project, "st.basic", "good"), "--report=good"], "would overwrite"),
    ):
        run = project.judge("safetensors", *arguments)
        assert (run.code, message in run.err) == (4, True)


@pytest.mark.usefixtures("libggml")
def test_a_file_that_llama_quantize_wrote(project, llama_quantize):
    path = quantized_llama(project.path, llama_quantize, "Q4_K_M")
    for impl in ("gguf", "ggml"):
        assert project.judge(impl, "--file", path).cases["file/Q4_K_M.gguf"]["detail"] == "8 tensors compared"
