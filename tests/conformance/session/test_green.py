"""Broken code, and a check that did not happen, never exit 0."""

import pytest
from support.helpers import bytes_of
from support.packed_tools import altered, judged, outcomes, then
from support.programs import need_program

from tensorproof import fixtures, reference

LOADER = "from tensorproof import reference\nload_gguf = reference.load_gguf\n"
SLIPS = {
    "load_safetensors": ("path", "st.dtype.bf16", "b'BF16' in path.read_bytes()"),
    "slice_safetensors": ("path, name, index", "slice.basic", "True"),
    "save_safetensors": ("path, tensors, metadata", "writer.st.dtype.f16", "True"),
    "dequantize": ("dtype, data", "decode.q4-0/empty", "not data.size"),
    "quantize": ("dtype, values", "quantize.bf16", "True"),
    "dequantize_packed": ("tensors, config", "packed.awq-int4", "True"),
}


def test_a_name_error_on_valid_input_is_the_adapters_in_every_suite(project):
    source = "from tensorproof import Codec, reference\n" + "".join(
        f"def {hook}({parameters}):\n    return misspelt if {when} else reference.{hook}({parameters})\n"
        for hook, (parameters, _, when) in SLIPS.items()
    )
    source += "CODECS = {'odd': Codec(lambda it: misspelt if it.size % 2 else it.copy(), lambda it: it)}\n"
    case_ids = [case_id for _, case_id, _ in SLIPS.values()] + ["codec.length.odd/odd"]
    run = project.judge_source(source, "--case", *case_ids)
    assert (run.code, run.outcomes) == (1, dict.fromkeys(case_ids, "adapter-error"))
    case = run.cases["decode.q4-0/empty"]
    assert case["raised"] == {"type": "NameError", "message": "name 'misspelt' is not defined"}
    assert (case["hook"], case["dtype"], case["place"]) == (
        "dequantize",
        "Q4_0",
        "in dequantize, mylib.py, line 9",
    )
    assert run.cases["packed.awq-int4"]["scheme"] == "awq-int4"


@pytest.mark.parametrize("error", ["AttributeError", "KeyError", "UnboundLocalError"])
def test_other_exceptions_stay_refusals(error):
    assert outcomes(judged(altered(*then(f"raise {error}")), ["awq-int4"])) == {"awq-int4": "unsupported"}


def test_the_summary_shows_each_distinct_refusal_once(project):
    source = """
        from tensorproof import reference
        def dequantize(dtype, data):
            if dtype == "Q4_1": return {"scale": 1}["scael"]
            return {"Q4_0": reference.dequantize}[dtype](dtype, data)
    """
    project.env["COLUMNS"] = "200"
    run = project.judge_source(source, "--case", *(f"decode.{it}" for it in ("q4-0", "q4-1", "q5-0", "q8-0")))
    assert (run.code, [line for line in run.out.splitlines() if "KeyError" in line]) == (
        0,
        [
            "refused by dequantize (1): KeyError: 'scael' (in dequantize, mylib.py, line 4)",
            "refused by dequantize (2): KeyError: 'Q5_0' (in dequantize, mylib.py, line 5)",
        ],
    )


@pytest.mark.parametrize("parallel", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_a_hook_that_refuses_everything_fails_beside_one_that_works(project, parallel):
    idle = ["slice_safetensors", "save_gguf", "dequantize_into", "quantize", "dequantize_packed"]
    source = LOADER + "dequantize = reference.dequantize\n"
    source += "".join(f"def {hook}(*arguments): raise AttributeError('no such function')\n" for hook in idle)
    cases = [
        "gguf.basic",
        "slice.basic",
        "writer.gguf.basic",
        "decode.q4-0",
        "quantize.f16",
        "packed.awq-int4",
    ]
    run = project.judge_source(source, *parallel, "--case", *cases)
    assert (run.code, run.failed) == (1, set())
    assert [problem.split()[0] for problem in run.report["problems"]] == idle
    assert all("AttributeError: no such function" in problem for problem in run.report["problems"])


def test_a_hook_is_not_idle_because_only_what_it_lacks_was_selected(project):
    run = project.judge("gguf", "--case", "gguf.basic", "quantize.f8-e4m3")
    assert (run.code, run.outcomes["quantize.f8-e4m3"]) == (0, "unsupported")


def test_a_known_failure_of_a_basic_case_does_not_hide_behind_another_hook(project):
    project.write("known.txt", "refused-valid st.basic\n")
    source = LOADER + "def load_safetensors(path): raise ValueError"
    run = project.judge_source(source, "--known-failures=known.txt", "--case", "gguf.basic", "st.basic")
    assert (run.code, [problem.split()[0] for problem in run.report["problems"]]) == (1, ["load_safetensors"])


def test_a_selection_does_not_hide_the_failure_that_blocks_it(project):
    source = """
        from tensorproof import reference
        def dequantize(dtype, data): return misspelt if dtype == "Q5_0" else reference.dequantize(dtype, data)
    """
    cases = ["--case", "decode.q5-0/random", "decode.q8-0/random"]
    run = project.judge_source(source, *cases)
    assert (run.code, [problem.split()[0] for problem in run.report["problems"]]) == (1, ["decode.q5-0"])
    for update in (["--update-known-failures"], []):
        assert project.judge("mylib", "--known-failures=known.txt", *update, *cases).code == 0


@pytest.mark.parametrize(("result", "code"), [("{}", 5), ("reference.load_gguf(path)", 0)])
def test_a_file_of_only_a_vocabulary_needs_its_metadata_compared(project, result, code):
    reference.save_gguf(project.path / "vocabulary.gguf", {}, {"general.architecture": "a", "tokens": ["b"]})
    run = project.judge_source(LOADER + f"def load_gguf(path): return {result}", "--file=vocabulary.gguf")
    assert (run.code, "nothing of --file vocabulary.gguf was compared" in run.out) == (code, bool(code))


def test_one_unchecked_file_of_two_fails(project):
    (project.path / "good").write_bytes(bytes_of("gguf.basic"))
    (project.path / "lacking").write_bytes(bytes_of("gguf.type.q6-k"))
    run = project.judge("sound_gguf", "--file", "good", "lacking")
    assert (run.code, run.outcomes) == (1, {"file/good": "pass", "file/lacking": "unsupported"})
    assert [problem.partition(":")[0] for problem in run.report["problems"]] == [
        "nothing of --file lacking was compared"
    ]


@pytest.mark.parametrize(
    ("program", "code", "outcome"), [("true", 5, "unsupported"), ("false", 1, "refused-valid")]
)
def test_a_program_that_only_accepts_a_file_has_nothing_compared(project, program, code, outcome):
    need_program(program)
    (project.path / "model.gguf").write_bytes(bytes_of("gguf.basic"))
    run = project.judge(f"exec:{program} {{file}}", "--hook=load_gguf", "--file=model.gguf")
    assert (run.code, run.outcomes) == (code, {"file/model.gguf": outcome})
    assert ("nothing of --file model.gguf was compared" in run.out) == (outcome == "unsupported")


def test_packed_layers_without_their_config_fail_beside_a_loader_that_passes(project):
    fixtures.write_model(project.path / "model", scheme="awq-int4", layers=1)
    (project.path / "model/config.json").unlink()
    run = project.judge("reference", "--file=model")
    assert (run.code, run.outcomes["file/model"], run.outcomes["file/model/packed"]) == (1, "pass", "skipped")
    assert "quantization_config" in run.report["problems"][0]


@pytest.mark.parametrize(("program", "code"), [(["pytest"], 4), (["tensorproof", "check"], 2)])
def test_two_implementations_are_a_wrong_call(project, program, code):
    run = project.run(*program, "--impl=broken.py", "--impl", "reference", "--case=st.basic")
    assert (run.code, run.out, "--impl is given 2 times" in run.err) == (code, "", True)


def test_a_typed_implementation_overrides_the_configured_one(project):
    project.write("pytest.ini", "[pytest]\naddopts = --impl=absent.py")
    assert project.judge("reference", "--case=st.basic").code == 0


@pytest.mark.parametrize(
    "files",
    [
        {"conftest.py": "import absent\ndef pytest_addoption(parser): parser.addoption('--impl')"},
        {"conftest.py": "import absent\nfrom options import *"},
        {"conftest.py": "import absent\ndef pytest_addoption(parser): absent.add_options(parser)"},
        {"conftest.py": "import absent", "tests/conftest.py": "pytest_plugins = ['options']"},
        {"conftest.py": "def pytest_addoption(parser:"},
    ],
    ids=["own", "star", "handed-on", "later", "syntax"],
)
def test_a_broken_conftest_may_hold_the_projects_own_impl(project, files):
    for name, source in files.items():
        project.write(name, source)
    run = project.run("pytest", "--impl=reference", "-k", "st.basic")
    assert (run.code, "conftest.py" in run.err, "tensorproof check" in run.err) == (4, True, True)


def test_a_broken_conftest_with_other_options_does_not_stop_the_suite(project):
    project.write("conftest.py", "import absent\ndef pytest_addoption(parser): parser.addoption('--slow')")
    assert project.judge("reference", "--case=st.basic").code == 0


@pytest.mark.parametrize(
    "declared", ["", "from tensorproof import Declares\nDECLARES = Declares(dtypes={'F32'})"]
)
def test_a_decoder_that_is_added_to_the_template_is_tried_on_everything(project, declared):
    project.run("tensorproof", "init", "mylib.py")
    decoder = "def dequantize(dtype, data): return reference.dequantize(dtype, data) * (dtype == 'F32')"
    source = "\n".join([(project.path / "mylib.py").read_text(), declared, decoder])
    run = project.judge_source(source, "--case", "decode.f32", "decode.q4-0")
    assert (run.code, run.failed) == (1, {"decode.q4-0"})


def test_undeclared_is_not_called_lacking(project):
    source = "from tensorproof import Declares\nfrom tensorproof.reference import dequantize\n"
    run = project.judge_source(
        source + "DECLARES = Declares(dtypes={'Q4_0'})", "--case", "decode.q4-0", "decode.q8-0"
    )
    assert (run.code, "does not decode" in run.out) == (0, False)
    assert "not declared, so not tried to decode: Q8_0" in run.out
    assert "dequantize on what it does not declare" in run.report["not_checked"]


def test_a_lookalike_gets_its_own_arrays(project):
    pytest.importorskip("mlx.core")
    run = project.judge("safetensors.mlx", "--case", "writer.st.basic", "slice.dtype.f64")
    # mlx narrows float64, which NumPy's slices would hide.
    assert run.outcomes == {"writer.st.basic": "pass", "slice.dtype.f64": "wrong-value"}
    assert "save_safetensors is tested through safetensors.mlx.save_file on mlx arrays" in run.out
    assert run.report["implementation"]["picked"]["slice_safetensors"] == "safe_open with framework='mlx'"


def test_a_lookalike_with_an_array_type_of_its_own(project):
    source = """
        import numpy as np
        from safetensors import numpy as official
        class Box:
            def __init__(self, array): self.inside = np.array(array)
            def __array__(self, dtype=None, copy=None): return self.inside
        def load_file(path): return {name: Box(it) for name, it in official.load_file(path).items()}
        def save_file(tensors, path, metadata):
            official.save_file({name: -it.inside for name, it in tensors.items()}, path, metadata)
    """
    run = project.judge_source(source, "--case", "st.basic", "writer.st.basic")
    assert (run.code, run.outcomes) == (1, {"st.basic": "pass", "writer.st.basic": "wrong-value"})
