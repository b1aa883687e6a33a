"""The likelihood of the results that one candidate could give, under each model and each draw from its prior."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor

from rsa_pyro.errors import InputError
from rsa_pyro.fitting.likelihoods import Arrays, Numeric
from rsa_pyro.planning.choices import Outcomes, log_chances, log_likelihood
from rsa_pyro.planning.information import DRAWS, SIMULATED, Information, information, shared_draws
from rsa_pyro.planning.site import Site
from rsa_pyro.planning.study import Study

_MOST_LISTED = 1024
_NUMBERS_AT_ONCE = 2**19


def _predictions(studies: Sequence[Study], seed: int) -> Iterator[dict[str, Arrays]]:
    """For each model and site. A latent is drawn with the parameters, since trials share it as they do those."""
    for study, draws in zip(studies, shared_draws(studies, seed), strict=True):
        rng = np.random.default_rng(seed)
        yield {name: prediction.with_latent_drawn(rng) for name, prediction in study.predictions(draws).items()}


class Choices:
    """For designs of choices alone, whose results are counts. They are listed if they are few enough."""

    def __init__(self, studies: Sequence[Study], seed: int) -> None:
        first, *others = outcomes = [Outcomes(study) for study in studies]
        for each in others:
            first.options_like(each)  # refuses an option that only a rival has
        self.rows, self.seed = first.rows, seed
        self._options = np.stack([each.options_like(first) for each in outcomes], 1)
        self._chances = [
            np.hstack([values[name]["prediction"][:, site.present] for name, site in study.sites.items()], dtype=float)
            for study, values in zip(studies, _predictions(studies, seed), strict=True)
        ]

    def information(self, trials: np.ndarray) -> Information:
        """`trials` are positions in `rows`. Those that every model predicts alike are of one kind."""
        kinds, repeats = np.unique(self._options[trials], axis=0, return_counts=True)
        offered = kinds[:, 0] >= 0
        sizes = offered.sum(1)
        chances = [each[:, kinds[:, model][offered]] for model, each in enumerate(self._chances)]
        log_orders = None
        if math.prod(map(math.comb, repeats + sizes - 1, repeats)) <= _MOST_LISTED:
            counts = np.array([np.concatenate(parts) for parts in itertools.product(*map(_splits, repeats, sizes))])
            log_orders = torch.as_tensor(gammaln(repeats + 1).sum() - gammaln(counts + 1).sum(1))
        else:
            rng = np.random.default_rng(self.seed)
            shares = np.hsplit(np.vstack([own[DRAWS:] for own in chances]), sizes.cumsum()[:-1])
            counts = np.hstack(
                [rng.multinomial(n, p / p.sum(1)[:, None]) for n, p in zip(repeats, shares, strict=True)]
            )
        results = torch.as_tensor(counts, dtype=torch.float64)
        logs = (log_likelihood(log_chances(torch.as_tensor(own[:DRAWS])), results) for own in chances)
        return information(logs, log_orders)


def _splits(n: int, options: int) -> list[np.ndarray]:
    """Every way to share `n` responses among the options."""
    places = n + options - 1
    return [np.diff([-1, *bars, places]) - 1 for bars in itertools.combinations(range(places), options - 1)]


class Mixed:
    """For any kinds of response. Results are simulated, and the models must lay out their options alike."""

    def __init__(self, studies: Sequence[Study], seed: int) -> None:
        by_model = [
            sorted(((study.sites[name], own) for name, own in values.items()), key=lambda pair: _place(pair[0]))
            for study, values in zip(studies, _predictions(studies, seed), strict=True)
        ]
        layouts = [[(_place(site), site.labels[:, _in_order(site)].tolist()) for site, _ in own] for own in by_model]
        if any(layout != layouts[0] for layout in layouts):
            raise InputError("To rank sliders or bets, the models must observe the same rows with the same options.")
        self._sites = list(zip(*by_model, strict=True))
        rows = [np.sort(site.first_rows) for site, _ in by_model[0]]
        self.rows, self.seed, self._starts = np.concatenate(rows), seed, np.cumsum([0, *map(len, rows)])

    def information(self, trials: np.ndarray) -> Information:
        """`trials` are positions in `rows`."""
        rng, models = np.random.default_rng(self.seed), len(self._sites[0])
        totals = torch.zeros(models, models * SIMULATED, DRAWS, dtype=torch.float64)
        for rivals, (start, end) in zip(self._sites, itertools.pairwise(self._starts), strict=True):
            if not len(own := trials[(start <= trials) & (trials < end)] - start):
                continue
            each = [(site, values, _in_order(site)[own]) for site, values in rivals]
            drawn = np.vstack([site.sample(_part(values, slice(DRAWS, None), at), rng) for site, values, at in each])
            for total, (site, values, at) in zip(totals, each, strict=True):
                _add_log_likelihood(total, site, values, at, drawn)
        return information(totals, None)


def _place(site: Site) -> tuple[list[int], str]:
    return sorted(site.first_rows), str(site.columns)


def _in_order(site: Site) -> np.ndarray:
    """The trials' conditions, in the order of the design."""
    return site.conditions[site.first_rows.argsort()]


def _part(values: Arrays, draws: slice, conditions: np.ndarray) -> Mapping[str, np.ndarray]:
    return {name: (value[draws] if len(value) > 1 else value)[..., conditions] for name, value in values.items()}


def _add_log_likelihood(total: Tensor, site: Site, values: Arrays, conditions: np.ndarray, drawn: np.ndarray) -> None:
    """`total` is shaped (result, draw), and `drawn` (result, option, trial)."""
    likelihood = site.likelihood
    if not isinstance(likelihood, Numeric):
        chances = torch.as_tensor(_part(values, slice(DRAWS), conditions)["prediction"]).double()
        total += log_likelihood(log_chances(chances.flatten(1)), torch.as_tensor(drawn).flatten(1))
        return
    found = np.stack([likelihood.statistics(result, site.present[:, conditions]) for result in drawn], 1).astype(float)
    repeats: np.ndarray = np.ones(len(conditions))
    if likelihood.additive:
        conditions, inverse, repeats = np.unique(conditions, return_inverse=True, return_counts=True)
        found = found @ np.eye(len(conditions))[inverse] / repeats
    tensors = {name: torch.as_tensor(value) for name, value in _part(values, slice(DRAWS), conditions).items()}
    terms = likelihood.terms(tensors, torch.as_tensor(site.present[:, conditions]))
    log_prob = torch.vmap(partial(likelihood.log_prob, terms), in_dims=1)
    step = max(1, _NUMBERS_AT_ONCE // (DRAWS * found[0, 0].size))
    for own, statistics in zip(total.split(step), torch.as_tensor(found).split(step, 1), strict=True):
        own += log_prob(statistics) @ torch.as_tensor(repeats, dtype=torch.float64)
