"""Whatever goes wrong ends in a sentence, and no file is harmed."""

import os
import pty
import re
import select
import signal
import socket
import subprocess

import pytest

from tests.support.server import FITLINE

# It would run for minutes, so a fault that is found at all was found before the fit.
ENDLESS = "fit curve.csv --target y --solver sgd --tolerance 0 --max-epochs 1000000"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit absent.csv --target y", 'Cannot read "absent.csv": No such file'),
        ("fit $'a\\ec\\n' --target y", 'Cannot read "a\\x1bc\\n"'),
        ("fit . --target y", "Is a directory"),
        ("fit - --target y <&-", "holds no table"),
        ("fit line.csv", "give --target or --formula"),
        ("fit line.csv --target y --features x,y", "repeat --features"),
        ("fit line.csv --target y --alpha 1", "--alpha is used only when --solver"),
        ("fit line.csv --target y --level nan", "--level"),
        ("fit line.csv --target y --na-values '{a'", "is not JSON"),
        ("fit line.csv --target y --name a", "Add --url"),
        ("fit line.csv --target y --url localhost:1", "Write it as http://"),
        ("fit line.csv --target y > /dev/full", "No space left"),
        (f"{ENDLESS} --save absent/m.json", "its folder does not exist"),
        (f"{ENDLESS} --save line.csv/m.json", "Not a directory"),
        (f"{ENDLESS} --report .", "is a folder"),
        (f"{ENDLESS} --save -", "needs a file's name"),
        (f"{ENDLESS} --save a --report ./a", "overwrite the file of --save"),
        (f"{ENDLESS} --save out > out", "overwrite the redirected output"),
        ("fit line.csv --target y --save link.csv", "overwrite the input"),
        ("fit - --target y --report line.csv < line.csv", "overwrite the input"),
        ("fit line.csv --target y >> line.csv", "redirected to the input"),
        ("predict line.csv curve.csv -o line.csv", "overwrite the input"),
        ("predict line.csv curve.csv", "The first argument is"),
        ("predict rents line.csv", "add --url"),
        ("predict - -", "Only one"),
    ],
)
def test_one_sentence(sh, tmp_path, line, words):
    (tmp_path / "link.csv").symlink_to("line.csv")
    before = (tmp_path / "line.csv").read_bytes()
    done = sh(f"timeout 60 fitline {line}", status=1)
    assert re.fullmatch(r"fitline: [^\n\x1b]+\n", done.stderr)
    assert words in done.stderr
    assert (done.stdout, (tmp_path / "line.csv").read_bytes()) == ("", before)


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_protected_file_or_folder_is_left_alone(sh):
    sh("touch kept; chmod 444 kept; mkdir -m 555 shut")
    for name in ("kept", "shut/m.json"):
        assert "Permission denied" in sh(f"timeout 60 fitline {ENDLESS} --save {name}", 1).stderr


def test_a_fault_in_a_formula_is_marked(sh):
    lines = sh("fitline fit line.csv --formula 'y ~ x + ) + 1'", status=1).stderr.splitlines()
    assert lines[1][lines[2].index("^")] == ")"


def test_an_unreachable_server(sh):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        done = sh(f"fitline fit line.csv --target y --url {url}", status=1)
    assert done.stderr.startswith(f"fitline: Cannot reach {url} (Connection refused).")


def test_a_closed_pipe_loses_no_file(sh, tmp_path):
    done = sh("fitline fit line.csv --target y --save m.json --sums | true", status=141)
    assert done.stderr.endswith("was closed before all of it was written.\n")
    done = sh("(echo x; seq 50000) | fitline predict m.json - 2>&1 | head -n 3", status=141)
    assert "prediction" in done.stdout


def test_a_failed_write_keeps_the_old_file_and_the_summary(sh, tmp_path):
    sh("mkdir out; echo old > out/real; chmod 600 out/real; ln -s real out/m.json")
    done = sh("ulimit -f 1; fitline fit line.csv --target y --save out/m.json", status=1)
    assert "File too large" in done.stderr
    assert "Coefficients:" in done.stdout
    assert sh("cat out/real; ls -A out").stdout == "old\nm.json\nreal\n"
    sh("fitline fit line.csv --target y --save out/m.json")
    real = tmp_path / "out" / "real"
    assert (real.read_text()[0], real.stat().st_mode & 0o777) == ("{", 0o600)


@pytest.mark.parametrize("on_server", [False, True])
def test_a_terminal_shows_progress_and_ctrl_c_restores_it(sh, env, tmp_path, server, on_server):
    screen, line = pty.openpty()
    command = [FITLINE, *ENDLESS.split(), "--save", "m.json", *["--url", server.url] * on_server]
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        env=env | {"TERM": "xterm"},
        stderr=line,
        # A test run in the background would pass on its deafness to SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )

    def read_until(words):
        seen = b""
        while words not in seen:
            assert select.select([screen], [], [], 60)[0], seen
            seen += os.read(screen, 4096)
        return seen

    try:
        read_until(b"of 1,000,000 epochs")
        process.send_signal(signal.SIGINT)
        assert b"\x1b[?25h" in read_until(b"fitline: Interrupted.")  # The cursor is back.
        assert process.wait(60) == 130
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(line)
    assert not (tmp_path / "m.json").exists()
    if on_server:
        assert server.http.get("/jobs").json()["jobs"][0]["state"] == "cancelled"


def test_ctrl_c_while_the_program_loads(sh, tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")  # Found before the real one.
    script = "from fitline.cli.start import main; main()"
    assert sh(f"python -c '{script}' --help", status=130).stderr == "fitline: Interrupted.\n"
