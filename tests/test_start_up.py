"""What a start costs, told by what it imports. Times are for tests/scripts/bench_release.py."""

import json

import pytest

from tensorproof import Declares, check, reference
from tensorproof.generators.catalogue import CATALOGUE

# Notes at the end of a run what its process has loaded, and by which kind of loader.
WITNESS = """
    import json, sys

    def pytest_unconfigure():
        loaders = {name: type(module.__spec__ and module.__spec__.loader).__name__
                   for name, module in list(sys.modules.items()) if hasattr(module, "__spec__")}
        json.dump(loaders, open("loaded.json", "w"))
"""
SUITES_OF_NO_USE = ("packed", "matmul", "codecs", "optimizers", "writers", "bench")
OF_NO_USE = (
    *("hypothesis.", "jsonschema.", "rich.", "jinja2.", "typer.", "ml_dtypes."),
    *(f"tensorproof.generators.{suite}." for suite in SUITES_OF_NO_USE),
    *(f"tensorproof.conformance.suites.{suite}." for suite in (*SUITES_OF_NO_USE, "user_model")),
    *(f"tensorproof.reference.{package}." for package in ("codecs", "optimizers", "cuda")),
)


def loaded_by(project, *arguments):
    project.write("witness.py", WITNESS)
    project.env["PYTHONPATH"] = str(project.path)
    run = project.run("pytest", "-p", "witness", *arguments)
    assert run.code == 0, run.out
    return json.loads((project.path / "loaded.json").read_text())


def of_no_use(modules):
    return [name for name in modules if f"{name}.".startswith(OF_NO_USE)]


def rewritten(loaders):
    return {
        name for name, loader in loaders.items() if name.startswith("tensorproof.") and "Rewrit" in loader
    }


@pytest.mark.parametrize(
    ("impl", "case"), [("safetensors", "st.basic"), ("gguf", "decode.q4-0"), ("reference", "st.json.b*")]
)
def test_one_case_loads_only_its_own_suite(project, impl, case):
    loaders = loaded_by(project, f"--impl={impl}", f"--case={case}")
    assert "tensorproof.conformance.suites.loaders.loader" in loaders
    assert of_no_use(loaders) == []
    assert rewritten(loaders) <= {"tensorproof.plugin"}


def test_the_worker_starts_before_anything_heavy_is_imported(project):
    project.write("early.py", "import sys, tensorproof.conformance.runner.launch; print(*sys.modules)")
    project.env["PYTHONPATH"] = str(project.path)
    modules = project.run("early").out.split()
    assert ("tensorproof.conformance.worker.interpreters" in modules, "numpy" in modules) == (True, False)


def test_the_worker_loads_no_catalogue(project):
    source = """
        import json, sys
        from tensorproof.reference import load_safetensors as read

        def load_safetensors(path):
            json.dump(list(sys.modules), open("loaded.json", "w"))
            return read(path)
    """
    assert project.judge_source(source, "--case=st.basic").code == 0
    modules = json.loads((project.path / "loaded.json").read_text())
    assert of_no_use(modules) == []
    assert {"pytest", "tensorproof.generators.catalogue"}.isdisjoint(modules)


def test_a_run_of_other_tests_loads_only_the_entry_point(project):
    loaders = loaded_by(project, project.write("test_it.py", "def test_it(): pass"))
    assert {name for name in loaders if name.startswith("tensorproof")} == {
        "tensorproof",
        "tensorproof.plugin",
    }
    assert "numpy" not in loaders


def test_pytest_rewrites_nothing_of_ours_that_a_test_imports(project):
    loaders = loaded_by(
        project, project.write("test_it.py", "from tensorproof import check\ndef test(): pass")
    )
    assert "tensorproof.checking" in loaders
    assert rewritten(loaders) <= {"tensorproof.plugin"}
    assert "Rewrit" in loaders["test_it"]


def test_the_catalogue_is_the_same_whatever_was_imported_first(project):
    project.write(
        "listing.py",
        """
        import tensorproof.generators.loaders.leaks, tensorproof.generators.loaders.gguf.sweeps
        from tensorproof.generators.catalogue import CATALOGUE

        assert all(case_id in CATALOGUE for case_id in ("matmul.q4-0", "split.basic", "writer.st.basic"))
        assert not any(text in CATALOGUE for text in ("", "st.", "st.none", "none", None))
        print(*CATALOGUE)
        """,
    )
    project.env["PYTHONPATH"] = str(project.path)
    run = project.run("listing")
    assert run.out.split() == list(CATALOGUE), run.err


def test_the_reference_has_its_names_before_they_are_loaded(project):
    project.write(
        "names.py",
        """
        from tensorproof import reference

        print(*dir(reference))
        reference.chunking.plan, reference.codecs.StateStore, reference.packed.SCHEMES
        """,
    )
    project.env["PYTHONPATH"] = str(project.path)
    run = project.run("names")
    assert (run.code, {*reference.__all__, "DECLARES"} - set(run.out.split())) == (0, set()), run.err
    assert not hasattr(reference, "load_nothing")


@pytest.mark.parametrize("selection", [{"markers": "bench"}, {"cases": "matmul.nvfp4*"}])
def test_a_wrong_declaration_is_refused_by_any_run_that_uses_the_hook(selection, in_an_empty_folder):
    subject = {"linear_packed": reference.linear_packed, "DECLARES": Declares(schemes=["none-such"])}
    with pytest.raises(ValueError, match=r"Declares: .*none-such"):
        check(subject, isolate=False, **selection)
