"""Gradient ascent as pure functions, which can be traced. They work entry by entry, so stacked runs stay apart."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_BETAS = (0.9, 0.999)
_EPSILON = 1e-7


class Optimizer(NamedTuple):
    moments: int
    """How many running averages, starting at 0, it keeps for each parameter."""
    ascend: Callable[[Tensor, list[Tensor], Tensor, float], tuple[Tensor, list[Tensor]]]
    """(gradient, moments, the step's number from 1, rate) -> (change, moments)"""


def _sgd(gradient: Tensor, moments: list[Tensor], step: Tensor, rate: float) -> tuple[Tensor, list[Tensor]]:
    return rate * gradient, moments


def _adam(gradient: Tensor, moments: list[Tensor], step: Tensor, rate: float) -> tuple[Tensor, list[Tensor]]:
    mean = _BETAS[0] * moments[0] + (1 - _BETAS[0]) * gradient
    square = _BETAS[1] * moments[1] + (1 - _BETAS[1]) * gradient * gradient
    mean_weight, square_weight = (-torch.expm1(step * math.log(beta)) for beta in _BETAS)
    root = square_weight.sqrt()
    return mean * (rate * root / mean_weight) / (square.sqrt() + _EPSILON * root), [mean, square]


OPTIMIZERS = {"adam": Optimizer(2, _adam), "sgd": Optimizer(0, _sgd)}
