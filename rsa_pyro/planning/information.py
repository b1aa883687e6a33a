"""The mutual information between which model is true and the responses to some trials."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from pyro.poutine import Trace
from torch import Tensor

from rsa_pyro.planning.study import Study

DRAWS = 4096
"""From each model's prior, to average the likelihood over."""
SIMULATED = 256
"""Further draws from each, to simulate results where there are too many to list."""
_BLOCKS = 8


@dataclass(frozen=True)
class Information:
    bits: float
    se: float
    listed: bool
    """Whether every possible result was summed over."""
    ess: float
    """How many of the prior draws count in a typical result, under the model where that is fewest."""


def shared_draws(studies: Sequence[Study], seed: int) -> list[dict[str, Tensor]]:
    """Prior draws in which rivals share each parameter that has the same name and prior.

    Where they predict alike they then do so draw by draw, and the information is 0 and not just near it.
    """
    draws: list[dict[str, Tensor]] = []
    known: dict[str, list[tuple[Tensor, Tensor]]] = {}
    for position, study in enumerate(studies):
        shapes = study.run.density.shapes
        offers = {name: [each for each in known.get(name, ()) if each[0].shape[1:] == shapes[name]] for name in shapes}
        taken: dict[str, Tensor] = {}
        for name in shapes:
            for value, log_prob in offers[name]:
                if _has_prior(study, taken, name, value, log_prob):
                    taken[name] = value
                    break
        found = _with_log_probs(study, taken, seed + position)
        draws.append({name: found[name] for name in shapes} or {"": torch.zeros(DRAWS + SIMULATED)})
        for name in shapes.keys() - taken.keys():
            known.setdefault(name, []).append((found[name], found[f" {name}"]))
    return draws


def _has_prior(study: Study, taken: Mapping[str, Tensor], name: str, value: Tensor, log_prob: Tensor) -> bool:
    try:
        own = _with_log_probs(study, {**taken, name: value}, 0)[f" {name}"]
    except ValueError:  # The value is outside this prior's support.
        return False
    return torch.allclose(own, log_prob, rtol=1e-9)


def _with_log_probs(study: Study, given: Mapping[str, Tensor], seed: int) -> dict[str, Tensor]:
    """Each parameter, drawn unless it is given, and under its name with a space in front, its log prior."""
    if not (names := list(study.run.density.shapes)):
        return {}

    def read(trace: Trace) -> dict[str, Tensor]:
        sites: dict = {name: trace.nodes[name] for name in names}
        log_probs = {f" {name}": site["fn"].log_prob(site["value"]).sum().double() for name, site in sites.items()}
        return {name: site["value"] for name, site in sites.items()} | log_probs

    return study.run.density.map(read, {"": torch.zeros(DRAWS + SIMULATED), **given}, seed=seed)


def information(log_likelihoods: Iterable[Tensor], log_orders: Tensor | None) -> Information:
    """Models are equally likely beforehand.

    Args:
        log_likelihoods: for each model, shaped (result, draw).
        log_orders: if every possible result is listed, the log of how many sequences of responses give each.
            Otherwise there are `SIMULATED` results from each model in turn.
    """
    totals, ess = [], []
    for logs in log_likelihoods:
        top = logs.amax(1, keepdim=True).nan_to_num(neginf=0)
        weights = (logs - top).float().clamp_(min=-40).exp_() * (logs > -torch.inf)
        blocks = weights.view(len(logs), _BLOCKS, -1).sum(2).double()
        whole = blocks.sum(1, keepdim=True)
        # The first column uses every draw, and each other one leaves a block out, for the jackknife.
        means = torch.cat([whole / DRAWS, (whole - blocks).clamp(min=0) / (DRAWS - DRAWS // _BLOCKS)], 1)
        totals.append(means.log() + top)
        ess.append((whole[:, 0] ** 2 / weights.square().sum(1)).nan_to_num())
    evidence, models = torch.stack(totals), len(totals)
    posterior = evidence.softmax(0).nan_to_num(1 / models)
    gain = torch.xlogy(posterior, posterior * models).sum(0) / math.log(2)
    if log_orders is None:
        chances = torch.eye(models, dtype=torch.float64).repeat_interleave(SIMULATED, 1)[..., None] / SIMULATED
        variance = float(gain[:, 0].view(models, -1).var(1).mean()) / len(gain)
    else:
        chances, variance = (evidence + log_orders[:, None]).exp(), 0.0
    bits = (chances.mean(0) * gain).sum(0)
    se = math.sqrt(variance + float(bits[1:].var(correction=0)) * (_BLOCKS - 1))
    typical = (chances[..., 0] * torch.stack(ess).clamp(min=1).log()).sum(1).exp()
    # Rounding leaves a trace where the models agree.
    return Information(round(max(float(bits[0]), 0), 10), round(se, 10), log_orders is not None, float(typical.min()))
