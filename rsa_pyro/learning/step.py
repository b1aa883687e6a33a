"""One step of training, as a function from tensors to tensors."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rsa_pyro.engine.draws import SuppliedDraws
from rsa_pyro.errors import ConvergenceError
from rsa_pyro.learning.estimators import Rounds, next_baseline, surrogate_reward
from rsa_pyro.learning.optimizers import Optimizer
from rsa_pyro.learning.stacking import Parameters, StackedGame

State = dict[str, Any]


@dataclass
class Step:
    game: StackedGame
    batch_size: int
    estimator: str
    optimizer: Optimizer
    rate: float
    draws: int = 0
    """How many random numbers the last step took."""

    def start(self, parameters: Parameters) -> State:
        some = next(iter(parameters.values()))
        return {
            "parameters": parameters,
            "moments": {
                name: [torch.zeros_like(value) for _ in range(self.optimizer.moments)]
                for name, value in parameters.items()
            },
            "steps": some.new_zeros(1),
            "baseline": some.new_zeros(some.shape[-1]),
            "reward": some.new_zeros(some.shape[-1]),
        }

    def __call__(self, state: State, batch: tuple[Tensor, ...]) -> State:
        """`batch` is the random bits, and then the examples if there are any. "reward" sums the batches' means."""
        before = {name: value.detach().requires_grad_() for name, value in state["parameters"].items()}
        with torch.enable_grad():
            rounds = self._play(before, *batch)
            # A sum over runs gives each its own gradient, whatever their number.
            objective = surrogate_reward(rounds, self.estimator, state["baseline"]).sum()
        if objective.requires_grad:
            gradients = torch.autograd.grad(objective, list(before.values()), materialize_grads=True)
        else:
            gradients = tuple(map(torch.zeros_like, before.values()))
        steps, after, moments = state["steps"] + 1, {}, {}
        for (name, value), gradient in zip(before.items(), gradients, strict=True):
            change, moments[name] = self.optimizer.ascend(gradient, state["moments"][name], steps, self.rate)
            after[name] = value.detach() + change
            if name in self.game.lexica and not self.game.lexica[name].positive:
                after[name] = after[name].clamp(min=0)
        return {
            "parameters": after,
            "moments": moments,
            "steps": steps,
            "baseline": next_baseline(state["baseline"], rounds),
            "reward": state["reward"] + rounds.reward.detach().mean(0),
        }

    def _play(self, parameters: Parameters, bits: Tensor, *examples: Tensor) -> Rounds:
        try:
            with SuppliedDraws(bits) as draws:
                rounds = self.game.play(
                    parameters, tuple(map(_widened, examples)), self.batch_size, exact=self.estimator == "exact"
                )
        except ValueError:
            require_finite(parameters)
            raise
        self.draws = draws.wanted
        return rounds


def require_finite(parameters: Parameters) -> None:
    for name, value in parameters.items():
        if not value.isfinite().all():
            raise ConvergenceError(
                f"Training made {name} infinite or NaN. Lower lr, and check that rewards are finite."
            )


def _widened(examples: Tensor) -> Tensor:
    """Positions travel as int32, and Pyro programs expect int64."""
    return examples.long() if examples.dtype == torch.int32 else examples
