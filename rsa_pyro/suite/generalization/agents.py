"""Who hears and who says a generalization, with an uncertain threshold or a fixed one."""

from typing import Any

import torch
from torch import Tensor

import rsa_pyro as rsa

GENERALIZATION = "generalization"
UTTERANCE = rsa.Variable("utterance", [GENERALIZATION, "silence"])
SIDE = rsa.Variable("side", ["below", "above"])
"""Of a fixed threshold. Nothing else about a state matters to the agents then."""


def listener(prior: rsa.Conditional) -> rsa.Conditional:
    """The interpretation of a generalization whose threshold is uniform between the lowest state and the highest."""
    (state,) = prior.over
    lowest, highest = min(state.values), max(state.values)
    return _hearing((state - lowest) / (highest - lowest), prior)


def fixed_listener(prior: rsa.Conditional, lowest_true: Tensor) -> rsa.Conditional:
    """Which side of the threshold the state is on, if the generalization is true from the bin `lowest_true` up."""
    return _hearing(rsa.tabulate({"above"}, SIDE), sides(prior, lowest_true))


def speaker(listener: rsa.Conditional, alpha: Any, **at: Any) -> rsa.Conditional:
    """The choice between the generalization and silence. `at` picks the cases to work out, as in `Table.at`."""
    return rsa.Speaker(listener, alpha=alpha, utility=listener.at(**at).log() if at else None)


def sides(distribution: rsa.Conditional, lowest_true: Tensor) -> rsa.Conditional:
    """The mass below the bin `lowest_true`, and the rest."""
    (state,), masses = distribution.over, distribution.to_tensor(*distribution.over)
    # Each side is summed from its own end, so that a small tail keeps its digits.
    below = torch.cat([torch.zeros_like(masses[:1]), masses[:-1].cumsum(0)])
    above = masses.flip(0).cumsum(0).flip(0)
    table = rsa.Table(torch.stack([below, above]), SIDE, state, *distribution.conditions)
    return rsa.Conditional(table.at(**{state.name: lowest_true}), (SIDE,), "P", normalized=True)


def _hearing(truth: rsa.Table, prior: rsa.Conditional) -> rsa.Conditional:
    meaning = rsa.tabulate({GENERALIZATION: truth, "silence": True}, UTTERANCE)
    return rsa.LiteralListener(meaning, hears=UTTERANCE, prior=prior)
