"""Runs scripts in forked children, so that they share their imports: python run_forked.py SCRIPT...

Prints, as JSON, each script's exit code and output.
"""

import ast
import gc
import json
import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

SECONDS = 120


def import_for(path):
    imports = [it for it in ast.parse(path.read_text()).body if isinstance(it, ast.Import | ast.ImportFrom)]
    exec(compile(ast.Module(imports, []), path, "exec"), {})


def run_into(path, output):
    os.dup2(output.fileno(), 1)
    runpy.run_path(str(path), run_name="__main__")


def run_forked(path):
    with tempfile.TemporaryFile("w+") as output:
        child = multiprocessing.get_context("fork").Process(target=run_into, args=(path, output))
        child.start()
        child.join(SECONDS)
        child.kill()
        output.seek(0)
        return child.exitcode, output.read()


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[1:]))
    for path in paths:
        import_for(path)
    gc.freeze()
    print(json.dumps([run_forked(path) for path in paths]))
