"""Literal and pragmatic learners side by side, after Ohmer, König and Franke (2020)."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr

from rsa_pyro.core import Variable
from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import InputError
from rsa_pyro.learning.comparison import Comparison
from rsa_pyro.learning.games import LewisGame, SignallingGame, TeacherGame
from rsa_pyro.learning.lexicon import Learner, Lexicon, require_reasoning
from rsa_pyro.learning.training import BYTES_PER_PARAMETER_IN_A_STEP, block_width, train
from rsa_pyro.options import require_choice, require_count, require_number, require_seed
from rsa_pyro.progress import Progress

KINDS = ("literal", "pragmatic")
MIXED_PAIRS = ("literal-pragmatic", "pragmatic-literal")
_ENTRIES_AT_ONCE = 2**20


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The defaults are those of the paper's first experiment. docs/learning.md explains each setting."""

    setting: str = "single"
    states: int = 10
    withheld: int = 1
    messages: int | None = None
    frequencies: str = "uniform"
    learners: Sequence[str] = KINDS
    alpha: float = 5.0
    depth: int = 1
    init_mean: float = 0.5
    positive: bool = False
    runs: int = 100
    epochs: int | None = None
    estimator: str = "reinforce"
    optimizer: str = "adam"
    lr: float = 0.001
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("setting", self.setting, ("single", "pair"))
        require_choice("frequencies", self.frequencies, ("uniform", "zipf"))
        require_count("states", self.states, least=2)
        require_count("withheld", self.withheld, least=0)
        if self.withheld >= self.states:
            raise InputError(
                f"Withholding {self.withheld} of {self.states} states leaves none to train on. "
                f"Withhold at most {self.states - 1}."
            )
        for name, count in {"messages": self.n_messages, "epochs": self.n_epochs, "runs": self.runs}.items():
            require_count(name, count)
        require_count("depth", self.depth)
        require_seed(self.seed)
        require_number("init_mean", self.init_mean)
        if isinstance(self.learners, str) or not self.learners or len(set(self.learners)) < len(self.learners):
            raise InputError(f"learners must list each kind once, such as {KINDS}, not {self.learners!r}.")
        for learner in self.learners:
            require_choice("A learner", learner, KINDS + MIXED_PAIRS)
            if learner in MIXED_PAIRS and self.setting == "single":
                raise InputError(f"{learner!r} names a speaker and a listener, so it needs the setting 'pair'.")
            require_reasoning(max(self._depths(learner)), self.alpha, self.positive)
        entries = self.states * self.n_messages * len(self._agents)
        # Results are held by the trainer, joined, and copied again for tables and files.
        kept = 16 * self.runs * len(self.learners) * (2 * entries + 4 * self.n_epochs)
        require_memory(
            kept + block_width(self.runs, entries) * entries * self.depth * BYTES_PER_PARAMETER_IN_A_STEP,
            f"{self.runs:,} runs of {self.n_epochs:,} epochs with {self.states:,} states",
            "Use fewer states, runs or epochs, or less depth.",
        )

    @property
    def n_messages(self) -> int:
        return self.states if self.messages is None else self.messages

    @property
    def n_epochs(self) -> int:
        few, many = (50, 100) if self.setting == "single" else (100, 1000)
        return (few if self.states <= 3 else many) if self.epochs is None else self.epochs

    @property
    def _agents(self) -> list[str]:
        return ["listener"] if self.setting == "single" else ["speaker", "listener"]

    def _depths(self, learner: str) -> list[int]:
        kinds = learner.split("-")
        return [self.depth if kind == "pragmatic" else 0 for kind in (kinds[0], kinds[-1])]

    def game(self, learner: str) -> SignallingGame:
        """The untrained game for "literal", "pragmatic", or a mixed pair such as "literal-pragmatic"."""
        state, message = Variable("state", range(self.states)), Variable("message", range(self.n_messages))
        speaker, listener = (
            Learner(Lexicon(state, message, mean=self.init_mean, positive=self.positive), depth=depth, alpha=self.alpha)
            for depth in self._depths(learner)
        )
        weights = 1 / np.arange(1, self.states + 1) if self.frequencies == "zipf" else np.ones(self.states)
        weights[self.states - self.withheld :] = 0
        return TeacherGame(listener, weights) if self.setting == "single" else LewisGame(speaker, listener, weights)

    def run(self, *, progress: Progress | None = None, **how: Any) -> Comparison:
        """Train each kind of learner. `workers`, `compile` and `device` are passed to `train`."""
        results = [self._run(learner, progress, how) for learner in self.learners]
        data = xr.concat(results, pd.Index(self.learners, name="trained", dtype=object), join="outer")
        settings = asdict(self) | {"messages": self.n_messages, "epochs": self.n_epochs, "positive": int(self.positive)}
        return Comparison(data.assign_attrs(settings, learners=",".join(self.learners), seed=str(self.seed)))

    def _run(self, learner: str, progress: Progress | None, how: dict[str, Any]) -> xr.Dataset:
        # A mixed pair is also tested as it was trained.
        tests: dict[str, int | None] = {learner: None, "literal": 0, "pragmatic": self.depth}
        tests = dict(sorted(tests.items()))

        def each_test(method: Any) -> torch.Tensor:
            return torch.stack([method(depth) for depth in tests.values()])

        training = train(
            self.game(learner),
            **{name: getattr(self, name) for name in ("runs", "estimator", "optimizer", "lr", "seed")},
            epochs=self.n_epochs,
            measure=(lambda game: {"me_index": each_test(game.me_index)}) if self.withheld else None,
            progress=progress and (lambda _, done, total: progress(f"Training {learner} learners", done, total)),
            **how,
        )

        def at_the_end(game: Any) -> xr.Dataset:
            lexica = torch.stack([getattr(game, agent).lexicon.table.tensor for agent in self._agents])
            arrays = {
                "lexicon": (("agent", "state", "message", "run"), lexica),
                "tested_reward": (("tested", "run"), each_test(game.expected_reward)),
            }
            if self.withheld:
                arrays["new_guess"] = (("tested", "new_input", "state", "run"), each_test(game.new_guesses))
            return xr.Dataset({name: (axes, values.numpy()) for name, (axes, values) in arrays.items()})

        some = max(1, _ENTRIES_AT_ONCE // (self.states * self.n_messages))
        ends = [at_the_end(training.trained(slice(run, run + some))) for run in range(0, self.runs, some)]
        data = xr.concat(ends, "run").assign(reward=(("epoch", "run"), training.reward))
        if self.withheld:
            data["me_index"] = ("epoch", "tested", "run"), training.measures["me_index"]
        first = {"new_input": self.states - self.withheld + 1}
        numbers = {axis: np.arange(size) + first.get(str(axis), 1) for axis, size in data.sizes.items()}
        return data.assign_coords(numbers | {"tested": list(tests), "agent": self._agents})


def gradient_steps(states: int = 3, alpha: float = 5.0) -> pd.DataFrame:
    """How one rewarded guess of state 1 for message 1 moves a literal and a pragmatic listener's flat lexicon."""
    state, message = Variable("state", range(1, states + 1)), Variable("message", range(1, states + 1))
    learner, frames = Learner(Lexicon(state, message, sd=0), depth=0, alpha=alpha), []
    for depth, kind in enumerate(KINDS):
        chance = learner.listener(depth).prob(state=1, message=1)
        (gradient,) = torch.autograd.grad(chance.log(), learner.lexicon.weight)
        cells = pd.MultiIndex.from_product([[kind], state.values, message.values], names=["kind", "state", "message"])
        frames.append(pd.DataFrame({"gradient": gradient.flatten().numpy()}, cells))
    return pd.concat(frames).reset_index()
