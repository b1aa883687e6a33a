import os
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest
from click.testing import CliRunner

from rsa_pyro import InputError
from rsa_pyro.cli import main
from rsa_pyro.learning import Comparison

COMMAND = [sys.executable, "-m", "rsa_pyro.cli", "learn"]


def learn(options, out):
    return CliRunner().invoke(main, ["learn", *options.split(), "--out", str(out)])


@pytest.mark.slow
def test_a_single_listener_gives_the_published_pattern_and_all_the_files(tmp_path):
    result = learn("--states 3 --runs 16", tmp_path)
    assert result.exit_code == 0, result.output
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=["trained", "tested"])
    assert summary["me_index"].tolist() == pytest.approx([0, 0.99, 0.42, 1], abs=0.05)
    assert summary["epochs_to_90"].tolist() == pytest.approx([13, 13, 6, 6], abs=2)
    assert len(pd.read_csv(tmp_path / "curves.csv")) == 4 * 50
    stored = Comparison.load(tmp_path / "result.nc").summary()
    assert stored["me_index_sd"].tolist() == pytest.approx(summary["me_index_sd"].tolist())
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("data:image/png") == 3
    assert "--force" in learn("--states 3", tmp_path).output
    with pytest.raises(InputError, match="not a saved learning result"):
        Comparison.load(tmp_path / "summary.csv")


@pytest.mark.slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ("--withheld 0 --frequencies zipf --optimizer sgd --lr 0.01 --init-mean 0.1 --runs 2 --epochs 2", 4),
        ("--states 2 --messages 5 --runs 1 --epochs 1 --alpha 0 --positive --learners pragmatic", 2),
        ("--setting pair --withheld 6 --messages 3 --runs 2 --epochs 2 --learners literal-pragmatic,literal", 5),
    ],
)
def test_unusual_settings_are_reported_too(options, rows, tmp_path):
    result = learn(options, tmp_path)
    assert result.exit_code == 0, result.exception
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert len(summary) == rows
    assert summary["me_index"].isna().tolist() == ["--withheld 0" in options] * rows
    assert summary[["reward", "tested_reward"]].stack().between(0, 1).all()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--states 3 --withheld 3", "leaves none to train on"),
        ("--withheld -1", "withheld must be"),
        ("--alpha -1", "alpha must be"),
        ("--alpha 1e30", "100,000 at most"),
        ("--alpha nan", "alpha must be"),
        ("--alpha 0.5", "--positive"),
        ("--setting triple", "'single', 'pair'"),
        ("--learners literal,pragmatik", "Did you mean 'pragmatic'"),
        ("--learners literal,literal", "each kind once"),
        ("--learners literal-pragmatic", "'pair'"),
        ("--messages 4", "needs a message for each"),
        ("--init-mean 0", "init_mean must be"),
        ("--lr 0", "lr must be"),
        ("--seed -1", "'--seed'"),
        ("--states 1000000000", "memory"),
        ("--runs 1000000000000", "memory"),
        ("--epochs 1000000000000", "memory"),
        ("--device cuda:999", "not available"),
    ],
)
def test_nonsense_is_refused_and_leaves_nothing(options, reason, tmp_path):
    result = learn(options, tmp_path / "out")
    assert result.exit_code == 2
    assert reason in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_it_runs_without_a_compiler(tmp_path):
    options = ["--states", "3", "--runs", "2", "--epochs", "2", "--compile", "--out", tmp_path]
    subprocess.run([*COMMAND, *options], env=os.environ | {"CXX": "no-such-compiler"}, check=True)
    assert len(pd.read_csv(tmp_path / "summary.csv")) == 4


@pytest.mark.slow
def test_ctrl_c_leaves_nothing_behind(tmp_path):
    options = ["--runs", "256", "--epochs", "20000", "--no-compile", "--out", tmp_path / "out"]
    with subprocess.Popen([*COMMAND, *options], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as job:
        while job.poll() is None and not list(tmp_path.glob("out/*")):
            time.sleep(0.1)
        time.sleep(1)
        job.send_signal(signal.SIGINT)
    assert job.returncode == 130
    assert not list(tmp_path.iterdir())
