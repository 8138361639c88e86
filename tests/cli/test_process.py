"""What only a process of its own, or a terminal, can show."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from ibjax.runtime import progress

ROOT = Path(__file__).parents[2]

# The work says when it has begun, and then never returns to Python, like a long compiled call.
STUCK = """
import jax, signal, ibjax, ibjax.__main__

# A test run in the background inherits an ignored SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)

def sweep(*args, **options):
    spin = jax.jit(lambda x: jax.lax.while_loop(lambda x: x > -1, lambda x: jax.numpy.sin(x) ** 2, x))
    program = spin.lower(1.0).compile()
    print("begun", flush=True)
    return program(1.0)

ibjax.sweep = sweep
ibjax.__main__.run()
"""


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_compiled_code_and_the_cache_is_kept(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    command = [sys.executable, "-c", STUCK, "curve", "--example", "binary", "--save", tmp_path / "s.npz"]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=environment | {"XDG_CACHE_HOME": str(tmp_path), "JAX_PLATFORMS": "cpu"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "begun\n"
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130 and errors.endswith("ibjax: interrupted\n") and "Traceback" not in errors
    assert [path.name for path in tmp_path.iterdir()] == ["ibjax"] and any((tmp_path / "ibjax").iterdir())


def test_a_terminal_gets_a_bar_on_standard_error(monkeypatch, capsys):
    shown, written = threading.Event(), []

    def write(text):
        written.append(text)
        if "25%" in text:
            shown.set()

    def work(report):
        report(1, 4)
        return shown.wait(60)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(sys.stderr, "write", write)
    assert progress.with_progress("solving", work)
    assert "solving" in "".join(written) and capsys.readouterr().out == ""


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_while_importing_prints_no_traceback(tmp_path):
    (tmp_path / "jax.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    ended = subprocess.run(
        [sys.executable, "-m", "ibjax", "curve"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr) == (130, "ibjax: interrupted\n")


def test_a_truncated_entry_of_the_cache_is_written_again(tmp_path):
    program = (
        "import jax, ibjax.__main__ as m, ibjax.cli.bottleneck as c; "
        "c.run_curve = lambda _: jax.jit(abs)(1.0); m.run()"
    )

    def run():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PLATFORMS": "cpu"}
        return subprocess.run(
            [sys.executable, "-c", program, "curve"], cwd=ROOT, env=environment, capture_output=True
        )

    run()
    (entry,) = tmp_path.glob("jit_abs-*-cache")
    entry.write_bytes(entry.read_bytes()[:50])
    assert run().returncode == 0 and entry.stat().st_size > 50


def test_a_closed_standard_output_is_no_crash(ibjax_command, monkeypatch):
    ibjax_command("curve --example binary --lam 1 --save s.npz")
    monkeypatch.setattr(sys, "stdout", None)
    assert ibjax_command("show s.npz").status == 0
