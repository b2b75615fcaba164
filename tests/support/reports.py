"""Reports written by hand, and the commands that read them."""

import json

from typer.testing import CliRunner

from tensorproof.cli import app


def case(case_id, outcome="pass", detail="", **more):
    return {"id": case_id, "rule": case_id.partition("/")[0], "outcome": outcome, "detail": detail, **more}


def timed(seconds, spread=0.02, case_id="bench.decode.q4-k", **more):
    figures = {
        "seconds": seconds,
        "seconds_min": seconds * (1 - spread),
        "seconds_q1": seconds * (1 - spread / 2),
        "seconds_q3": seconds * (1 + spread / 2),
        "rounds": 20,
        "bytes": 10**9,
        "copy_gb_per_s": 20,
        "probe": 0.001,
        "waiting": 0,
    }
    return case(case_id, measurements=figures | more)


def report(*cases, name="mylib", hooks=("load_gguf",), environment=(), **more):
    machine = {"tensorproof": "0.1.0", "python": "3.11", "system": "Linux", "machine": "x86_64"}
    return {
        "schema": 1,
        "implementation": {"name": name, "version": "1.0", "hooks": list(hooks), "declarations": {}},
        "environment": machine | dict(environment),
        "corpus": {"version": 1, "cases": 1000},
        "complete": True,
        "cases": list(cases),
    } | more


def invoke(command, folder, *contents, options=()):
    """Run a command on files with these contents, which are bytes or JSON values."""
    paths = [folder / f"{index}.json" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return CliRunner().invoke(app, [command, *map(str, paths), *map(str, options)], catch_exceptions=False)
