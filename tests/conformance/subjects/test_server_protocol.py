"""What passes between the suite and a server. The hooks are called directly, which saves a worker each."""

import json
import sys
import time
from pathlib import Path

import psutil
import pytest
from support.platforms import only_on_linux

from tensorproof.conformance.core.command_lines import split_words
from tensorproof.conformance.core.replies import Fault, Limits, Refusal, SetupError, Watch
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.redaction import Redactor
from tensorproof.conformance.session.rerun import rerun_command
from tensorproof.conformance.subjects.programs import resident, server
from tensorproof.conformance.subjects.programs.answers import Answer, Transcript
from tensorproof.conformance.subjects.programs.settings import read_program
from tensorproof.conformance.worker.calls import reply_of

on_linux = only_on_linux("only Linux tells what a process has read or used")
# The code to answer with is the file's name.
EACH_CALL = 'while read -r line; do code=${line#*\\"file\\": \\"}; code=${code%%\\"*}; BODY; done'


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """Makes a program of the lines under [hooks], and ends its servers."""
    monkeypatch.setattr(resident, "adopt_orphans", lambda: None)
    monkeypatch.setattr(server, "_EXIT_SECONDS", 1)
    made = []

    def make(hooks, script="", watch=None):
        (tmp_path / "run.sh").write_text(script)
        (tmp_path / "a.toml").write_text(f"[hooks]\n{hooks}")
        made.append(read_program(str(tmp_path / "a.toml"), (), watch))
        return made[-1]

    yield make
    for program in made:
        for each in program.servers.values():
            each.close()


@pytest.fixture
def ask(programs, tmp_path):
    """Gives a shell server one call for each of these codes, and returns the replies."""

    def run(script, *codes, pause=0):
        hook = programs('load_gguf = "serve:sh run.sh {file}"', script).hooks(tmp_path)["load_gguf"]
        replies = []
        for code in codes:
            replies.append(reply_of(lambda code=code: hook(Path(str(code)))))
            time.sleep(pause)
        return replies

    return run


def looping(body):
    return EACH_CALL.replace("BODY", body)


def gist(reply):
    if isinstance(reply, Refusal):
        return "unsupported" if reply.outright else "refused"
    return reply.outcome if isinstance(reply, Fault) else "accepted"


@pytest.mark.parametrize(
    "body",
    [
        "echo tensorproof $code",
        "printf 'tensorproof %s\\r\\n' $code",
        "printf '50%%\\r  tensorproof  %s \\n' $code",
        "echo tensorproof $code 0.001",
        "echo tensorproof is here; echo tensorproof 0.1; echo tensorproof 2 files; echo tensorproof $code",
        "echo not tensorproof 2; sleep 0.05; echo tensorproof $code",
        "echo tensorproof 2 >&2; echo tensorproof $code",
        "printf 'loading... '; echo tensorproof $code",
        "printf '\\377\\0\\n'; head -c 3000000 /dev/zero | tee /dev/stderr; echo; echo tensorproof $code",
        pytest.param("echo tensorproof $code; exit $code", marks=on_linux),
        "printf 'tensorproof %s' $code; exit",
    ],
)
def test_each_call_gets_its_own_answer(ask, body):
    replies = ask(looping(body), 0, 1, 3, 0)
    assert list(map(gist, replies)) == ["accepted", "refused", "unsupported", "accepted"]


def test_a_refusal_has_the_log_of_its_call_alone(ask):
    replies = ask(looping("n=$((n + 1)); echo bad magic $n >&2; echo tensorproof 1"), *[1] * 30)
    assert [reply.raised.message for reply in replies] == [f"bad magic {number}" for number in range(1, 31)]


@on_linux
@pytest.mark.parametrize(
    ("script", "outcome", "words"),
    [
        (looping("echo oops; echo tensorproof 101"), "crash", "answered with the code 101"),
        (looping("echo tensorproof -1"), "crash", "answered with the code -1"),
        (looping("kill -SEGV $$"), "crash", "killed by SIGSEGV without an answer"),
        (looping("exit 0"), "crash", "exited with 0 without an answer"),
        (looping("sleep 600 & exit 1"), "crash", "exited with 1 without an answer"),
        (looping("echo memory allocation of 9 bytes failed; exit 134"), "memory", "allocation failed"),
        ("exit 0", "crash", "exited with 0 before its first answer"),
        ("exec >&-; sleep 600", "crash", "closed its standard output"),
        ("echo tensorproof 0; sleep 600", "adapter-error", "printed `tensorproof 0`"),
        (looping("echo tensorproof 0; echo tensorproof 1"), "adapter-error", "a second answer"),
        ("read -r line; yes tensorproof 0", "adapter-error", "a second answer"),
    ],
)
def test_a_server_that_breaks_off_or_speaks_out_of_turn(ask, script, outcome, words):
    before = set(psutil.Process().children(recursive=True))
    (reply,) = ask(script, 0)
    assert (gist(reply), words in reply.message) == (outcome, True), reply
    assert set(psutil.Process().children(recursive=True)) <= before


@on_linux
@pytest.mark.parametrize(
    ("afterwards", "pause", "outcome", "words"),
    [
        ("sleep 0.2; echo tensorproof 0", 0.4, "adapter-error", "printed `tensorproof 0`"),
        ("sleep 0.2; echo tensorproof 0", 0, "adapter-error", "printed `tensorproof"),
        ("echo double free; kill -ABRT $$", 0, "crash", "SIGABRT after its answer to the call before"),
    ],
)
def test_what_follows_an_answer_is_no_answer_to_the_next_call(ask, afterwards, pause, outcome, words):
    body = f"echo tensorproof $code; if [ $code = 3 ]; then {afterwards}; fi"
    _, _, spoilt, fresh = ask(looping(body), 0, 3, 1, 0, pause=pause)
    assert (gist(spoilt), words in spoilt.message, gist(fresh)) == (outcome, True, "accepted"), spoilt


def test_a_server_that_closes_its_input(ask):
    first, second = ask("read -r line; exec <&-; echo tensorproof 0; sleep 600", 0, 0)
    assert (gist(first), gist(second)) == ("accepted", "crash")
    assert second.message == "the server closed its standard input"


@pytest.mark.parametrize("reported", ["-1", "NaN", "inf", "0,5", "12ms", "1.5", ""])
def test_a_time_that_the_call_cannot_have_taken(reported):
    assert server.Timing("1e-3", waited=1).seconds() == 0.001
    assert gist(reply_of(server.Timing(reported, waited=1).seconds)) == "adapter-error"


def test_an_endless_line_takes_bounded_memory():
    transcript = Transcript()
    for _ in range(100):
        transcript.add_output(b"tensorproof " * 5000)
    assert len(transcript.log) < 20_000
    for byte in b"\ntensorproof 3 1e-3\r\n":
        transcript.add_output(bytes([byte]))
    assert transcript.answers == [Answer(3, "1e-3")]


def test_the_line_has_the_hook_and_the_placeholders_that_are_left_off(programs, tmp_path):
    script = 'echo "$@" > words; read -r line; printf "%s\\n" "$line" > line; echo tensorproof 1'
    command = "serve:sh run.sh -v {file} --out={out} {name} {index} {dtype} {other} 'echo ${x}'"
    hook = programs(f'slice_safetensors = "{command}"', script).hooks(tmp_path)["slice_safetensors"]
    name = 'é "\\\n\u2028'
    assert gist(reply_of(lambda: hook(Path("/a b"), name, (1, slice(None, 4))))) == "refused"
    (line,) = (tmp_path / "line").read_text().splitlines()
    members = json.loads(line)
    assert Path(members.pop("out")).parent == tmp_path
    assert members == {
        "hook": "slice_safetensors",
        "file": "/a b",
        "name": name,
        "index": [1, [None, 4, None]],
    }
    assert (tmp_path / "words").read_text() == "-v {other} echo ${x}\n"


@pytest.mark.parametrize(
    ("command", "is_served"),
    [
        ('"serve:sh run.sh {file}"', True),
        ('" serve: sh run.sh {file}"', True),
        ('["serve:sh", "run.sh", "{file}"]', True),
        ('["serve:", "sh", "run.sh", "{file}"]', True),
        ('["serve: sh", "run.sh", "{file}"]', True),
        ('"exec: sh run.sh {file}"', False),
        ('["exec:sh", "run.sh", "{file}"]', False),
        ('"sh run.sh {file}"', False),
    ],
)
def test_the_ways_to_write_a_prefix(programs, command, is_served):
    program = programs(f"load_gguf = {command}")
    assert (program.commands["load_gguf"].words, bool(program.servers)) == (
        ["sh", "run.sh", "{file}"],
        is_served,
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ('"serve:"', "not empty"),
        ('["serve:"]', "not empty"),
        ('"serve:sh run.sh"', "needs {file}"),
        ("\"serve:sh -c 'cat {file}'\"", "needs {file}, outside any word with a space"),
        ('"serve:./absent {file}"', "there is no program ./absent"),
        ('"serve:./run.sh {file}"', "cannot start ./run.sh: Permission denied"),
        ('"serve:sh run.sh {file}"', r"cannot start sh \(exit code 127\)"),
    ],
)
def test_a_server_that_cannot_start_is_one_clear_error(programs, tmp_path, command, message):
    with pytest.raises(SetupError, match=message):
        programs(f"load_gguf = {command}", "no-such-interpreter").probe(tmp_path)


def test_hooks_with_one_command_line_share_a_server(programs):
    servers = programs(
        """
        load_gguf = "serve:sh run.sh {file}"
        dequantize = ["serve:sh", "run.sh", "{dtype}", "{file}", "{out}"]
        load_safetensors = "serve:sh run.sh other {file}"
        """
    ).servers
    assert servers["load_gguf"] is servers["dequantize"] is not servers["load_safetensors"]


@on_linux
def test_a_cap_and_a_peak_belong_to_one_call(programs, tmp_path):
    """The server is behind a shell, and takes as many MiB as the file's name says."""
    (tmp_path / "take.py").write_text(
        """
import json, mmap, sys
for line in sys.stdin:
    size = int(json.loads(line)["file"]) << 20
    try:
        b"x" * size if size < 2**27 else mmap.mmap(-1, size, mmap.MAP_PRIVATE).close()
        print("tensorproof 0", flush=True)
    except OSError:
        print("tensorproof 1", flush=True)
"""
    )
    watch = Watch()
    program = programs('load_gguf = "serve:sh run.sh {file}"', f"'{sys.executable}' -S take.py; exit", watch)
    capped, free = Limits(10, 2**25, cap=2**26), Limits(10, 2**25)
    found = []
    for limits, size in [(capped, 0), (free, 512), (capped, 512), (capped, 16), (free, 512), (free, 100)]:
        watch.limits = limits
        found.append(gist(reply_of(lambda size=size: program.hooks(tmp_path)["load_gguf"](Path(str(size))))))
    assert found == ["accepted", "accepted", "refused", "accepted", "accepted", "memory"]


WINDOWS = r"""serve:C:\tools\dump.exe "C:\My Files\a.js" --lib=\\host\lib\ KEY=C:\hunter2 {file}"""


def test_backslashes_survive_on_windows():
    words = [r"C:\tools\dump.exe", r"C:\My Files\a.js", "--lib=\\\\host\\lib\\", r"KEY=C:\hunter2", "{file}"]
    assert split_words(WINDOWS.removeprefix("serve:"), windows=True) == words
    assert split_words(r"a\ b #c", windows=False) == ["a b", "#c"]

    redactor = Redactor(WINDOWS, windows=True)
    masked = split_words(redactor.impl.removeprefix("serve:"), windows=True)
    assert masked == [*words[:2], "--lib=...", "KEY=...", "{file}"]
    assert redactor.public(r"C:\tools\dump.exe says C:\hunter2") == r"...\dump.exe says ..."

    again = rerun_command(
        impl=r'exec:C:\a.exe "b & c" {file}', case_id="a", outcome=Outcome.CRASH, file="D:\\m\\", windows=True
    )
    assert again == r'pytest "--impl=exec:C:\a.exe ""b & c"" {file}" "--file=D:\m\\"'
    again = rerun_command(impl="$(it's)\\a", case_id="a", outcome=Outcome.CRASH, windows=True)
    assert again == r"pytest '--impl=$(it''s)\a' --case a"
