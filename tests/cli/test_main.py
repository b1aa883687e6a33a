import signal
import subprocess
import sys
from importlib.metadata import version

import click
import pytest
import torch
from click.testing import CliRunner

from rsa_pyro.cli import COMMANDS, main
from rsa_pyro.errors import ConvergenceError, TooLargeError

OUT_OF_MEMORY = "Error: Memory ran out. Use a smaller job, or allow this one more memory."


def raising(error):
    def command():
        raise error

    return command


@pytest.mark.parametrize(
    ("callback", "code", "message"),
    [
        (raising(TooLargeError("Too large.")), 2, "Error: Too large."),
        (raising(ConvergenceError("No result.")), 1, "Error: No result."),
        (lambda: bytearray(2**60), 1, OUT_OF_MEMORY),
        (lambda: torch.empty(2**58), 1, OUT_OF_MEMORY),
        (raising(KeyboardInterrupt()), 130, "Interrupted."),
        (lambda: signal.raise_signal(signal.SIGTERM), 130, "Interrupted."),
    ],
)
def test_one_message_and_no_traceback(callback, code, message, monkeypatch):
    monkeypatch.setattr(main, "get_command", lambda ctx, name: click.Command(name, callback=callback))
    handler = signal.getsignal(signal.SIGTERM)
    result = CliRunner().invoke(main, ["job"], catch_exceptions=False)
    assert (result.exit_code, result.stderr.strip()) == (code, message)
    assert signal.getsignal(signal.SIGTERM) == handler


def test_version():
    assert version("rsa-pyro") in CliRunner().invoke(main, ["--version"]).output


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_imports_nothing_heavy(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "rsa_pyro.cli", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"torch", "numpy", "pandas", "matplotlib", "rich"}
