"""Estimators of the gradient of a game's expected reward."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch import Tensor

from rsa_pyro.core.distribution import Choice
from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import InputError, ModelError
from rsa_pyro.options import require_choice

ESTIMATORS = ("reinforce", "baseline", "leave-one-out", "exact")
BASELINE_MEMORY = 0.9
_BYTES_PER_OUTCOME = 100


class Rounds(NamedTuple):
    """What came of playing. Rounds lie on the first axis of both tensors."""

    reward: Tensor
    score: Tensor
    """Its gradient is that of the log probability of a round's actions. Its value means nothing."""


def play(game: Callable[[], Any], shape: tuple[int, ...] = (), *, exact: bool = False) -> Rounds:
    """Play a Pyro program that returns rewards of this shape, one for each round in its rightmost plates.

    Every unobserved sample site is an action. A round in which an agent has no option earns 0. With `exact` the
    actions are enumerated, and the reward is each round's expectation, which carries the whole gradient.
    """
    with _Actions(shape, exact) as actions:
        returned = game()
    if not isinstance(returned, Tensor | int | float):
        raise ModelError(f"A game must return its reward, as a number or a tensor, not {type(returned).__name__}.")
    like = actions.factors[0] if actions.factors else torch.empty(())
    reward = torch.as_tensor(returned).to(like)
    if reward.ndim > len(shape) + actions.enumerated:
        raise ModelError(f"A game must return one reward a round, not a tensor of the shape {tuple(reward.shape)}.")
    score = like.new_zeros(())
    for factor in actions.factors:
        reward, score = (reward * factor, score) if exact else (reward, score + factor)
    for possible in actions.possible:
        reward = torch.where(possible, reward, 0)
    if actions.enumerated:
        reward = reward.sum(tuple(range(actions.enumerated)))
    return Rounds(reward.expand(shape), score.expand(shape))


def surrogate_reward(rounds: Rounds, estimator: str = "reinforce", baseline: Tensor | float = 0.0) -> Tensor:
    """A mean over rounds whose gradient estimates that of the expected reward. Ascend it.

    `baseline`, which only the estimator of that name uses, must not depend on these rounds: see `next_baseline`.
    """
    rounds = Rounds(*torch.atleast_1d(*rounds))
    require_estimator(estimator, len(rounds.reward))
    reward, count = rounds.reward.detach(), len(rounds.reward)
    if estimator == "baseline":
        reward = reward - baseline
    elif estimator == "leave-one-out":
        reward = reward - (reward.sum(0) - reward) / (count - 1)
    # The last term is for rewards that depend on the parameters themselves, as an enumerated one does.
    return (reward * rounds.score + rounds.reward).mean(0)


def next_baseline(baseline: Tensor | float, rounds: Rounds) -> Tensor:
    """The running mean of the reward, after these rounds."""
    return BASELINE_MEMORY * baseline + (1 - BASELINE_MEMORY) * rounds.reward.detach().mean(0)


def require_estimator(estimator: str, batch_size: int) -> None:
    require_choice("estimator", estimator, ESTIMATORS)
    if estimator == "leave-one-out" and batch_size < 2:
        raise InputError("The leave-one-out estimator needs a batch of 2 rounds or more.")


class _Actions(Messenger):
    """Samples or enumerates each action, and keeps its score or, if enumerated, its probability."""

    def __init__(self, shape: tuple[int, ...], exact: bool) -> None:
        super().__init__()
        self.round_dims, self.exact = len(shape), exact
        self.outcomes = math.prod(shape)
        self.factors: list[Tensor] = []
        self.possible: list[Tensor] = []
        self.enumerated = 0

    def _pyro_sample(self, msg: Any) -> None:
        if msg["is_observed"] or site_is_subsample(msg):
            return
        if self.exact and msg["value"] is None:
            msg["value"], msg["done"] = self._enumerate(msg), True
        elif msg["value"] is None and isinstance(msg["fn"], Choice):
            msg["value"], possible = msg["fn"].attempt()
            self.possible.append(self._per_round(possible, torch.all))
        elif msg["value"] is None:
            # Never rsample: a reward is seldom differentiable in the action, and the score holds either way.
            msg["value"] = msg["fn"].sample()
        choice, value = msg["fn"], msg["value"]
        if self.exact:
            self.factors.append(choice.prob(value) if isinstance(choice, Choice) else choice.log_prob(value).exp())
        else:
            score = choice.prob(value, _with_slope_of_log) if isinstance(choice, Choice) else choice.log_prob(value)
            self.factors.append(self._per_round(score, torch.sum))

    def _per_round(self, values: Tensor, reduce: Callable[..., Tensor]) -> Tensor:
        own_plates = tuple(range(values.ndim - self.round_dims))
        return reduce(values, own_plates) if own_plates else values

    def _enumerate(self, msg: Any) -> Tensor:
        choice = msg["fn"]
        in_own_plate = any(frame.dim is not None and frame.dim < -self.round_dims for frame in msg["cond_indep_stack"])
        if (
            in_own_plate
            or not choice.has_enumerate_support
            or len(choice.batch_shape) > self.round_dims + self.enumerated
        ):
            raise ModelError(
                f"The exact estimator cannot enumerate the action {msg['name']!r}: it is not one choice among finitely "
                "many. Use a sampling estimator, such as 'leave-one-out'."
            )
        values = choice.enumerate_support(expand=False)
        self.enumerated += 1
        self.outcomes *= len(values)
        require_memory(_BYTES_PER_OUTCOME * self.outcomes, "The exact estimator", "Use a sampling estimator.")
        return values.reshape(-1, *[1] * (self.round_dims + self.enumerated - 1), *choice.event_shape)


def _with_slope_of_log(probability: Tensor) -> Tensor:
    # p / p has the slope 1 / p, as log p does, and a whole table of it is cheaper than a lookup of each p.
    return probability / probability.detach().clamp(min=torch.finfo(probability.dtype).tiny)
