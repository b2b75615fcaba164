"""The command line inside the test's own process, which saves half a second a call."""

import json

from typer.testing import CliRunner

from tensorproof.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def strict_json(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    value = json.loads(text, parse_constant=refuse)
    json.dumps(value, ensure_ascii=False).encode()  # fails on a lone surrogate
    return value


def inspected(path, *options):
    done = run("inspect", path, "--json", *options)
    assert done.exit_code == 0, done.stderr
    return strict_json(done.stdout)


def validated(path, *options):
    done = run("validate", path, "--json", *options)
    (verdict,) = strict_json(done.stdout)["models"]
    assert done.exit_code == (0 if verdict["valid"] else 1)
    return verdict


def saved(folder, data, name="model"):
    (folder / name).write_bytes(data)
    return folder / name
