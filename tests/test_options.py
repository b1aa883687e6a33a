"""Commands and calls take the same seeds."""

import pandas as pd
import pytest
from click.testing import CliRunner

import rsa_pyro as rsa
from rsa_pyro.cli import main
from rsa_pyro.learning import Experiment
from rsa_pyro.neural.randomness import seeded
from rsa_pyro.suite import ReferenceGame

TRIALS = pd.DataFrame({"role": ["speaker"], "objects": "a b|a c", "prompt": "a b", "response": "b"})


@pytest.mark.parametrize("seed", [-1, 2**63])
@pytest.mark.parametrize("command", ["learn", "fit lexicon", "simulate lexicon", "neural train x", "sweep learn"])
def test_commands_refuse_a_seed_out_of_range(command, seed, tmp_path):
    done = CliRunner().invoke(main, [*command.split(), "--seed", str(seed), "--out", str(tmp_path / "out")])
    assert (done.exit_code, "'--seed'" in done.output) == (2, True)


@pytest.mark.parametrize("seed", [-1, 2**63, 1.5])
@pytest.mark.parametrize("call", ["fit", "maximize", "simulate", "recover", "experiment", "neural"])
def test_calls_refuse_a_seed_out_of_range(call, seed):
    others = {"experiment": lambda: Experiment(seed=seed), "neural": lambda: seeded(seed, "test")}
    with pytest.raises(rsa.InputError, match="seed must be a whole number, from 0 to"):
        others.get(call, lambda: getattr(rsa, call)(ReferenceGame(), TRIALS, seed=seed))()
