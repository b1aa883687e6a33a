"""The mutual information between which model is true and the responses to some trials."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from pyro.poutine import Trace
from scipy.special import gammaln
from torch import Tensor

from rsa_pyro.planning.choices import log_chances, log_likelihood
from rsa_pyro.planning.study import Study

DRAWS = 4096
"""From each model's prior, to average the likelihood over."""
SIMULATED = 256
"""Further draws from each, to simulate results where there are too many to list."""
_MOST_LISTED = 1024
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


def information(chances: Sequence[Tensor], sizes: np.ndarray, trials: np.ndarray, seed: int) -> Information:
    """Models are equally likely beforehand, and the trials share one value of the parameters.

    Args:
        chances: for each model, shaped (draw, option), with the options of one kind of trial after another.
        sizes: the number of options of each kind.
        trials: the number of responses to each kind.
    """
    results = math.prod(math.comb(int(n + size - 1), int(n)) for size, n in zip(sizes, trials, strict=True))
    listed = results <= _MOST_LISTED
    counts = _every_result(sizes, trials) if listed else _simulated_results(chances, sizes, trials, seed)
    totals, ess = [], []
    for own in chances:
        logs = log_likelihood(log_chances(own[:DRAWS]), torch.as_tensor(counts, dtype=torch.float64))
        top = logs.amax(1, keepdim=True).nan_to_num(neginf=0)
        weights = logs.sub_(top).float().clamp_(min=-80).exp_() * (logs > -torch.inf)
        blocks = weights.view(len(counts), _BLOCKS, -1).sum(2).double()
        whole = blocks.sum(1, keepdim=True)
        # The first column uses every draw, and each other one leaves a block out, for the jackknife.
        means = torch.cat([whole / DRAWS, (whole - blocks).clamp(min=0) / (DRAWS - DRAWS // _BLOCKS)], 1)
        totals.append(means.log() + top)
        ess.append((whole[:, 0] ** 2 / weights.square().sum(1)).nan_to_num())
    evidence = torch.stack(totals)
    posterior = evidence.softmax(0).nan_to_num(1 / len(chances))
    gain = torch.xlogy(posterior, posterior * len(chances)).sum(0) / math.log(2)
    if listed:
        orders = torch.as_tensor(gammaln(trials + 1).sum() - gammaln(counts + 1).sum(1))
        by_model = (evidence + orders[:, None]).exp()
        bits, variance = (by_model.mean(0) * gain).sum(0), 0.0
    else:
        by_model = torch.eye(len(chances), dtype=torch.float64).repeat_interleave(SIMULATED, 1)[..., None] / SIMULATED
        bits, variance = gain.mean(0), float(gain[:, 0].view(len(chances), -1).var(1).mean()) / len(gain)
    variance += float(bits[1:].var(correction=0)) * (_BLOCKS - 1)
    typical = (by_model[..., 0] * torch.stack(ess).clamp(min=1).log()).sum(1).exp()
    # Rounding leaves a trace where the models agree.
    return Information(round(max(float(bits[0]), 0), 10), round(math.sqrt(variance), 10), listed, float(typical.min()))


def _every_result(sizes: np.ndarray, trials: np.ndarray) -> np.ndarray:
    kinds = [
        [np.diff([-1, *bars, n + size - 1]) - 1 for bars in itertools.combinations(range(n + size - 1), size - 1)]
        for size, n in zip(sizes, trials, strict=True)
    ]
    return np.array([np.concatenate(parts) for parts in itertools.product(*kinds)])


def _simulated_results(chances: Sequence[Tensor], sizes: np.ndarray, trials: np.ndarray, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    kinds = np.hsplit(torch.cat([own[DRAWS:] for own in chances]).numpy(), sizes.cumsum()[:-1])
    return np.hstack(
        [rng.multinomial(n, kind / kind.sum(1, keepdims=True)) for kind, n in zip(kinds, trials, strict=True)]
    )
