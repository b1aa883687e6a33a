"""A GPU must give what the CPU gives. These are skipped where there is none."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch
from click.testing import CliRunner
from pyro.nn import PyroModule
from scipy import special
from torch.testing import assert_close

import rsa_pyro as rsa
from rsa_pyro.cli import main
from rsa_pyro.fitting.api import checked_run
from rsa_pyro.learning import Experiment, Learner, Lexicon, train
from rsa_pyro.suite import MODELS, ReferenceGame

GPU = "cuda"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]

thing, word = rsa.Variable("thing", ["ball", "cup", "whisk"]), rsa.Variable("word", ["dax", "wug"])
TRUTH = rsa.tabulate({"dax": {"ball", "cup"}, "wug": {"cup", "whisk"}}, word, thing)


@pytest.mark.parametrize("compile", [None, False, True])
def test_agents_follow_their_tables(compile):
    def listener(alpha):
        literal = rsa.LiteralListener(TRUTH.to(alpha.device), hears=word, prior=thing)
        return rsa.Listener(rsa.Speaker(literal, alpha=alpha, cost={"dax": 0.5}), prior=thing)

    quick = listener if compile is None else rsa.jit(listener, compile=compile)
    for alpha in torch.tensor([2.0, 0.0, 300.0], dtype=torch.float64):
        found, expected = quick(alpha.to(GPU)), listener(alpha)
        assert found.tensor.device.type == GPU
        assert_close(found.given(word="dax").tensor.cpu(), expected.given(word="dax").tensor)
        pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())
        assert repr(found) == repr(expected)


@pytest.mark.parametrize("name", MODELS)
def test_every_ready_made_model_has_the_same_density_and_gradient(name):
    model = MODELS[name]
    here, there = (checked_run(model(), model.example().data, device=device).density for device in ("cpu", GPU))
    points = here.typical_points.median(0).values + 0.1 * here.typical_points[:40].tanh()
    assert_close(there.evaluate(points), here.evaluate(points), rtol=1e-9, atol=1e-9)
    assert_close(there.gradient(points), here.gradient(points), rtol=1e-7, atol=1e-7)
    # A model that could not be recorded would agree too, by running on the CPU.
    assert there._terms.players[0].device.type == GPU and there._gradients["unconstrained"].players


@pytest.mark.parametrize("sampler", ["smc", "hmc"])
def test_a_fit_matches_the_conjugate_posterior(sampler):
    def model(trials):
        rsa.observe("answer", pyro.sample("p", dist.Beta(1.0, 1.0)), trials, rsa.YesNo())

    before = torch.cuda.get_rng_state() if GPU == "cuda" else None
    fit = rsa.fit(model, pd.DataFrame({"response": ["yes", "no"], "count": [30, 10]}), sampler=sampler, device=GPU)
    assert float(fit.posterior["p"].mean()) == pytest.approx(31 / 42, abs=0.01)
    assert fit.log_evidence == pytest.approx(special.betaln(31, 11), abs=0.05)
    assert before is None or torch.equal(before, torch.cuda.get_rng_state())


def test_a_mixture_is_checked_and_cross_validated_alike():
    design = pd.DataFrame({"role": ["listener"], "objects": "hat|hat scarf|boot", "prompt": "hat", "count": 10})
    trials = rsa.simulate(ReferenceGame(), design, participants=6, fix={"alpha": 3, "lapse": 0.1}).trials
    here, there = (rsa.fit(ReferenceGame(mixture=True), trials, device=device) for device in ("cpu", GPU))
    assert there.log_evidence == pytest.approx(here.log_evidence, abs=0.1)
    assert there.loo().elpd == pytest.approx(here.loo().elpd, abs=0.3)
    assert there.cross_validate(folds=2).elpd == pytest.approx(here.cross_validate(folds=2).elpd, abs=0.3)
    np.testing.assert_allclose(there.predict(design)["predicted"], here.predict(design)["predicted"], atol=0.02)


@pytest.mark.parametrize(("setting", "compile"), [("single", False), ("pair", False), ("pair", True)])
@pytest.mark.parametrize("estimator", ["reinforce", "exact"])
def test_learners_take_the_same_steps(setting, compile, estimator):
    settings = {"setting": setting, "estimator": estimator, "learners": ["pragmatic"]}
    experiment = Experiment(states=3, runs=32, epochs=3, lr=0.003, **settings)
    here, there = (experiment.run(device=device, compile=compile and device == GPU).data for device in ("cpu", GPU))
    # The random numbers are the same, but rounding can tip a draw now and then.
    assert float(abs(there["lexicon"] - here["lexicon"]).median()) < 1e-3
    np.testing.assert_allclose(there["reward"].mean("run"), here["reward"].mean("run"), atol=0.01)
    np.testing.assert_allclose(there["me_index"].mean("run"), here["me_index"].mean("run"), atol=0.02)


def test_a_step_compiles():
    assert train(Experiment(states=3).game("pragmatic"), runs=16, epochs=1, compile=True, device=GPU).path == "compiled"


class NoisyChannel(PyroModule):
    examples = dist.Categorical(torch.ones(3))

    def __init__(self):
        super().__init__()
        self.sender, self.receiver = Learner(Lexicon(thing, word)), Learner(Lexicon(thing, word))

    def forward(self, target):
        said = self.sender.speaker()("said", thing=target)
        heard = torch.where(pyro.sample("garbled", dist.Bernoulli(0.1)) == 1, 1 - said, said)
        return self.receiver.listener()("guess", word=heard) == target


def test_a_users_game_learns_as_on_the_cpu():
    here, there = (train(NoisyChannel(), runs=64, epochs=6, lr=0.01, device=device) for device in ("cpu", GPU))
    assert there.reward[-1].mean() == pytest.approx(here.reward[-1].mean(), abs=0.03)
    assert there.path == here.path


def test_a_function_with_parameter_sites_learns():
    def bandit():
        arm = pyro.sample("arm", dist.Categorical(logits=pyro.param("logits", torch.zeros(3))))
        return torch.tensor([0.2, 1.0, 0.5])[arm]

    assert train(bandit, epochs=5, lr=0.1, device=GPU).parameters["logits"].softmax(0)[1] > 0.9


def test_the_commands(tmp_path):
    for name, command in {"fit": "fit reference-game", "learn": "learn --states 3 --runs 8 --epochs 20"}.items():
        result = CliRunner().invoke(main, [*command.split(), "--device", GPU, "--out", str(tmp_path / name)])
        assert result.exit_code == 0, (result.output, result.exception)
    assert rsa.load(tmp_path / "fit").log_evidence == pytest.approx(-440.15, abs=0.05)
    learned = pd.read_csv(tmp_path / "learn/summary.csv").set_index(["trained", "tested"])["me_index"]
    assert learned["pragmatic", "pragmatic"] > 0.9 > 0.2 > learned["literal", "literal"]
