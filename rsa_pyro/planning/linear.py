"""A likelihood as a product: coefficients that depend on the parameters alone, times statistics of the data alone.

For choices these are log probabilities and counts. For sliders and ratings they follow from `Numeric.additive`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.engine.batching import Batched
from rsa_pyro.fitting.cut import is_cut
from rsa_pyro.fitting.inference import sites
from rsa_pyro.fitting.inference.density import Values, isolated
from rsa_pyro.fitting.inference.layout import Layout, Reader
from rsa_pyro.fitting.likelihoods import Choice, Numeric
from rsa_pyro.fitting.observation import Design, note, observations
from rsa_pyro.fitting.responses import read_responses
from rsa_pyro.planning.choices import NEVER, Outcomes, log_chances, only_choices
from rsa_pyro.planning.site import Site
from rsa_pyro.planning.study import Answers, Study, without_blank_response


def is_linear(study: Study) -> bool:
    return not (study.run.density.discrete or is_cut(study.run)) and all(
        site.observation.latent is None
        and (isinstance(site.likelihood, Choice) or (isinstance(site.likelihood, Numeric) and site.likelihood.additive))
        for site in study.sites.values()
    )


@dataclass
class Points:
    """Unconstrained points, and for each what the model makes of it."""

    points: np.ndarray
    log_prior: np.ndarray
    entries: np.ndarray
    """The parameters' values."""
    coefficients: Tensor

    def __getitem__(self, index: slice) -> "Points":
        return Points(*(part[index] for part in vars(self).values()))


class Linear:
    """The two factors, for a model on an expanded design."""

    def __init__(self, study: Study) -> None:
        self.study, self.density = study, study.run.density
        self._layout = Layout([study.run.trace.nodes[name] for name in self.density.shapes])
        self._batched = Batched(self._at)
        self.size = sum(map(_size, study.sites.values()))
        """How many coefficients there are."""

    def evaluate(self, points: np.ndarray) -> Points:
        """A point so far out that the model overflows has a log prior of −∞."""
        with isolated():
            found = self._batched({"": torch.as_tensor(points)})
        coefficients = found["coefficients"]
        if (broken := ~(found["prior"] + coefficients.sum(1) < torch.inf)).any():
            self.density.evaluate(torch.as_tensor(points)[broken])  # raises the model's error, unless it is overflow
            coefficients = coefficients.masked_fill(broken[:, None], 0)
        return Points(
            points, found["prior"].masked_fill(broken, -torch.inf).numpy(), found["entries"].numpy(), coefficients
        )

    def _at(self, row: Values) -> Values:
        reader, nothing = Reader(self._layout, row[""]), torch.zeros(0)
        try:
            with sites.SetValues(reader) as setter:
                found = observations(sites.run(self.study.run.program))
            prior = sum((sites.weighted_log_prob(site).sum() for site in setter.sites.values()), reader.log_jacobian)
        except (ValueError, torch.linalg.LinAlgError):
            entries = torch.zeros(sum(shape.numel() for shape in self.density.shapes.values()))
            return {"prior": torch.tensor(torch.nan), "entries": entries, "coefficients": torch.zeros(self.size)}
        parts = [
            _coefficients(site, found[name].values(found[name].design.conditions))
            for name, site in self.study.sites.items()
        ]
        entries = torch.cat([nothing, *(setter.values[name].flatten() for name in self.density.shapes)])
        return {"prior": prior, "entries": entries, "coefficients": torch.cat(parts)}


def _nothing_observed(site: Site, likelihood: Numeric) -> Tensor:
    """Statistics of 0, shaped (statistic, option, condition)."""
    shape = likelihood.statistics(np.full(site.present.shape, 0.5), site.present).shape
    return torch.zeros(shape, dtype=torch.float64)


def _size(site: Site) -> int:
    if isinstance(site.likelihood, Numeric):
        return _nothing_observed(site, site.likelihood).numel() + site.present.shape[1]
    return int(site.present.sum())


def _coefficients(site: Site, values: Values) -> Tensor:
    values = {name: value.double() for name, value in values.items()}
    if not isinstance(likelihood := site.likelihood, Numeric):
        offered = torch.as_tensor(np.flatnonzero(site.present))
        return log_chances(values["prediction"].flatten().index_select(0, offered))
    log_prob = partial(likelihood.log_prob, likelihood.terms(values, torch.as_tensor(site.present)))
    with torch.enable_grad():
        intercepts = log_prob(zero := _nothing_observed(site, likelihood).requires_grad_())
        (slopes,) = torch.autograd.grad(intercepts.sum(), zero)
    return torch.cat([slopes.flatten(), intercepts.detach().flatten()]).clamp(min=NEVER)


class Statistics:
    """The factor that comes from the data, where `source` simulated them and `study` is fitted."""

    def __init__(self, study: Study, source: Study) -> None:
        self.study, self.source, self._choices = study, source, None
        if only_choices(study) and only_choices(source):
            ours, theirs = Outcomes(study), Outcomes(source)
            self._choices = theirs, ours.options_like(theirs), len(ours.labels)

    def __call__(self, data_sets: Sequence[Answers]) -> Tensor:
        return torch.as_tensor(np.stack([self._of(answers) for answers in data_sets]), dtype=torch.float64)

    def _of(self, answers: Answers) -> np.ndarray:
        if self._choices:  # These need no table, which takes longer to fill and read than they do to fit.
            theirs, options, size = self._choices
            return np.bincount(options[np.arange(len(options)), theirs.chosen(answers)], minlength=size)
        filled = pd.concat(self.source.filled(answers).values(), ignore_index=True)
        return np.concatenate([_read(site, filled) for site in self.study.sites.values()])


def _read(site: Site, filled: pd.DataFrame) -> np.ndarray:
    rows = site.responses.rows.copy(deep=False)
    for column in site.columns:
        rows[column] = filled[column].iloc[site.rows].infer_objects().to_numpy()
    responses = read_responses(without_blank_response(rows), site.responses.layout, note)
    assert responses is not None
    if isinstance(site.likelihood, Numeric):
        design = Design(responses, answered=True)
        return torch.cat([(design.mean_statistics * design.trials).flatten(), design.trials]).numpy()
    counts = np.zeros(site.present.shape)
    counts[responses.values, responses.condition_of_cell] = responses.counts
    return counts[site.present]
