"""The model of elicited priors and endorsements, with its rivals."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

import rsa_pyro as rsa
from rsa_pyro.core.variable import Lookup
from rsa_pyro.data.table import as_counts, as_numbers
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.model import Data, Tables
from rsa_pyro.options import require_choice
from rsa_pyro.suite.generalization import agents, design, results
from rsa_pyro.suite.generalization.design import CASE, Cases
from rsa_pyro.suite.generalization.ratings import ClippedShare, Prevalence, Rate, Share
from rsa_pyro.suite.generalization.scales import (
    LOG_RATE,
    PREVALENCE,
    Scale,
    beta,
    binned_beta,
    prevalence_prior,
    rate_prior,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Endorse = Callable[[Cases, Any], None]
"""Scores some cases, given the distribution of their referents if that was rated."""
_MEAN_RATING = rsa.Variable("referent", ["mean rating"])
_FREE_SHARES = (
    "Each property's phi is free to fit its own endorsements, so the fit to them overstates how well the model "
    "predicts. Cross-validate by sentence, or hold phi to the ratings with the option cut=true or share=mean."
)


@dataclass(frozen=True)
class Generalization(rsa.Model):
    """Ratings give a prior for each property, against which a speaker endorses a generalization or stays silent.

    Ratings of `prevalence` make it a model of generics or causals, and ratings of `share` and `rate` one of habituals.

    Args:
        semantics: an "uncertain" threshold, one "fixed" threshold for all sentences, or a logistic "regression".
        cut: whether the priors see only the ratings, and not the endorsements too.
        share: for habituals, whether phi is a "latent" draw from the rated shares' distribution, or its "mean".
        lapse: whether people may guess. With a fixed threshold they always may.
        cue: whether the regression also uses the trials' column `cue`, such as cue validity.
        percent: whether prevalences and shares run to 100.
        margin: prevalences are kept this far from 0 and 1 (by default 0.01), and shares of exactly 0 or 1 move in
            by it (0.0001).
    """

    semantics: str = "uncertain"
    cut: bool = False
    share: str = "latent"
    lapse: bool = False
    cue: bool = False
    percent: bool = False
    margin: float | None = None

    name = "generalization"
    tables: ClassVar = {
        "trials": rsa.Columns(
            ("property", "response"), ("category", "prevalence", "rate", "cue", "sentence", "participant"), needed=False
        ),
        "priors": rsa.Columns(
            ("property",),
            ("category", "group", "participant"),
            design.RATINGS,
            answers=design.RATINGS,
            gaps=design.RATINGS,
        ),
    }
    variants: ClassVar = {
        "uncertain": {},
        "fixed": {"semantics": "fixed"},
        "regression": {"semantics": "regression"},
        "regression-cue": {"semantics": "regression", "cue": True},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("semantics", self.semantics, ("uncertain", "fixed", "regression"))
        require_choice("share", self.share, ("latent", "mean"))
        for name in ("cut", "lapse", "cue", "percent"):
            require_choice(name, getattr(self, name), (False, True))
        if self.margin is not None and not (isinstance(self.margin, Real) and 1e-12 <= self.margin < 0.5):
            raise InputError(f"The margin must be a small positive number, such as 0.01, not {self.margin!r}.")

    @classmethod
    def variants_for(cls, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        if "trials" not in tables:
            return ["uncertain"]
        return [name for name, options in cls.variants.items() if "cue" not in options or "cue" in tables["trials"]]

    @classmethod
    def example(cls, kind: str = "generics") -> rsa.Example:
        """Simulated "generics", "habituals" or "causals"."""
        if kind not in ("generics", "habituals", "causals"):
            raise InputError(f"There is no example of {kind!r}. Choose generics, habituals or causals.")
        folder = files("rsa_pyro.suite") / "examples"
        data = {name: str(folder / f"simulated_{kind}_{name}.csv") for name in cls.tables}
        return rsa.Example(
            data, f"Simulated {kind}, from an uncertain threshold with alpha = 2.5. No person took part."
        )

    def read(self, data: Data, columns: Mapping[str, str] | None = None, *, new: bool = False) -> Tables:
        tables = super().read(data, columns, new=new)
        for frame in tables.values():
            for name in {*design.RATINGS, "cue"} & set(frame.columns):
                frame[name] = as_numbers(frame, name, missing=True).to_numpy()
            if "count" in frame:
                frame["count"] = as_counts(frame, "count").to_numpy()
        return tables

    def prepare(self, priors: pd.DataFrame, trials: pd.DataFrame | None = None) -> Callable[[], rsa.Conditional]:  # type: ignore[override]
        """The program returns the prior of each property."""
        priors = design.checked_priors(priors, percent=self.percent, skip_empty=self.skip_empty)
        scale, properties = design.scale_of(priors), design.properties_of(priors)
        margin = self.margin or (0.01 if scale is PREVALENCE else 0.0001)
        if scale is PREVALENCE:
            elicit = partial(_elicit_prevalences, priors, properties, margin)
        else:
            group = design.group_of(priors, properties)
            elicit = partial(_elicit_rates, priors, properties, group, margin, self.share == "latent")
        asked = []
        if trials is not None:
            asked = design.cases_of(design.checked(trials, percent=self.percent), priors, properties, scale)
            self._advise(asked, scale)
        semantics = {"uncertain": self._uncertain, "fixed": self._fixed, "regression": self._regression}

        def program() -> rsa.Conditional:
            prior = elicit()
            referents = [_elicit_referents(cases, margin) for cases in asked]
            if asked:
                if self.cut:
                    rsa.cut()
                endorse = semantics[self.semantics](prior, scale)
                for cases, referent in zip(asked, referents, strict=True):
                    endorse(cases, referent)
            if self.semantics == "uncertain":
                heard = agents.listener(prior).given(utterance=agents.GENERALIZATION)
                rsa.derived(f"implied_{scale.name}", heard.expect(scale.state))
            return prior

        return program

    def _advise(self, asked: list[Cases], scale: Scale) -> None:
        if scale is LOG_RATE and self.semantics != "regression" and self.share == "latent" and not self.cut:
            rsa.note(_FREE_SHARES)
        if self.semantics == "uncertain" and not self.lapse:
            for cases in asked:
                cases.require_no_yes_at_the_bottom(scale)

    def _lapse(self) -> Any:
        return pyro.sample("lapse", dist.Beta(1.0, 9.0)) if self.lapse else None

    def _uncertain(self, prior: rsa.Conditional, scale: Scale) -> Endorse:
        alpha, lapse, listener = _alpha(), self._lapse(), agents.listener(prior)

        def endorse(cases: Cases, referent: rsa.Conditional | None) -> None:
            if referent is not None:
                speaker = _speaking(agents.speaker(listener, alpha).plain().at(property=cases.properties))
            else:
                bins = Lookup((cases.variable,), scale.midpoints[scale.positions(cases.level)].astype(object))
                speaker = agents.speaker(listener, alpha, property=cases.properties, **{scale.name: bins})
            self._observe(cases, speaker, lapse, referent)

        return endorse

    def _fixed(self, prior: rsa.Conditional, scale: Scale) -> Endorse:
        alpha, lapse = _alpha(), pyro.sample("lapse", dist.Beta(1.0, 1.0))
        # All thresholds between two midpoints mean the same, so the gap that holds it is sampled, and summed out.
        ends = torch.tensor([scale.thresholds[0], *scale.midpoints]).clamp(*scale.thresholds)
        lowest_true = pyro.sample("lowest_true_bin", dist.Categorical(logits=ends.diff().log()))
        rsa.derived("theta", rsa.Table((ends[1:] + ends[:-1]) / 2, scale.state).at(**{scale.name: lowest_true}))
        by_side = agents.speaker(agents.fixed_listener(prior, lowest_true), alpha).plain()

        def endorse(cases: Cases, referent: rsa.Conditional | None) -> None:
            speaker = _speaking(by_side.at(property=cases.properties))
            if referent is not None:
                self._observe(cases, speaker, lapse, agents.sides(referent, lowest_true))
                return
            stated = rsa.Table(np.eye(scale.state.size)[scale.positions(cases.level)], cases.variable, scale.state)
            side = agents.sides(scale.distribution(stated), lowest_true)
            self._observe(cases, _speaking(side.expect(speaker)), lapse, None)

        return endorse

    def _regression(self, prior: rsa.Conditional, scale: Scale) -> Endorse:
        names = ["intercept", "slope", *(["cue_slope"] if self.cue else [])]
        intercept, slope, *cue_slope = (pyro.sample(name, dist.Normal(0.0, 5.0)) for name in names)
        lapse = self._lapse()

        def endorse(cases: Cases, referent: rsa.Conditional | None) -> None:
            if np.isnan(cases.level).any():
                raise InputError(
                    "A regression predicts from each sentence's mean rating, and this design's ratings are blank. "
                    "Fill them in, or state each trial's prevalence."
                )
            log_odds = rsa.Table(cases.level, cases.variable) * slope + intercept
            log_odds = log_odds + cases.cue() * cue_slope[0] if self.cue else log_odds
            weights = rsa.tabulate({agents.GENERALIZATION: log_odds.exp(), "silence": 1}, agents.UTTERANCE)
            if referent is not None:
                # A referent with one value makes the sentence what is left out, as it is for the other semantics.
                referent = rsa.prior(_MEAN_RATING, lambda sentence: 1, given=cases.variable)
                weights = weights * referent
            self._observe(cases, weights.normalize(agents.UTTERANCE), lapse, referent)

        return endorse

    def _observe(self, cases: Cases, speaker: rsa.Conditional, lapse: Any, referent: rsa.Conditional | None) -> None:
        likelihood, columns = rsa.YesNo(agents.GENERALIZATION), {cases.variable.name: CASE, "response": "response"}
        options = {"lapse": lapse, "columns": columns, "latent": referent, "skip_empty": self.skip_empty}
        rsa.observe(cases.site, speaker, cases.trials, likelihood, **options)

    def figures(self, fit: rsa.Fit) -> Iterator[tuple[Figure, str]]:
        return results.figures(fit)


def _alpha() -> torch.Tensor:
    return pyro.sample("alpha", dist.Uniform(0.0, 10.0))


def _speaking(probabilities: rsa.Table) -> rsa.Conditional:
    return rsa.Conditional(probabilities, (agents.UTTERANCE,), "S1", normalized=True)


def _beta_parameters(name: str, *variables: rsa.Variable) -> tuple[rsa.Table, rsa.Table]:
    mean = rsa.parameter(f"{name}_mean", dist.Beta(1.0, 1.0), *variables)
    return mean, rsa.parameter(f"{name}_concentration", dist.Uniform(0.0, 100.0), *variables)


def _elicit_prevalences(priors: pd.DataFrame, properties: rsa.Variable, margin: float) -> rsa.Conditional:
    phi = rsa.parameter("phi", dist.Beta(1.0, 1.0), properties)
    mean, concentration = _beta_parameters("prevalence", properties)
    likelihood = Prevalence(phi, mean, concentration, margin)
    rsa.observe("prevalence ratings", mean, priors, likelihood, columns={"response": "prevalence"})
    return prevalence_prior(phi, mean, concentration)


def _elicit_referents(cases: Cases, margin: float) -> rsa.Conditional | None:
    if cases.ratings is None:
        return None
    mean, concentration = _beta_parameters("referent", cases.variable)
    columns = {cases.variable.name: CASE, "response": "prevalence"}
    rsa.observe("referent ratings", mean, cases.ratings, ClippedShare(mean, concentration, margin), columns=columns)
    return binned_beta(mean, concentration)


def _elicit_rates(
    priors: pd.DataFrame, properties: rsa.Variable, group: rsa.Variable | None, margin: float, latent: bool
) -> rsa.Conditional:
    each = (properties,) if group is None else (properties, group)
    phi, concentration = _beta_parameters("share", *each)
    mean = rsa.parameter("rate_mean", dist.Uniform(-5.0, 10.0), *each)
    sd = rsa.parameter("rate_sd", dist.Uniform(0.0, 10.0), *each)
    rsa.observe("share ratings", phi, priors, Share(phi, concentration, margin), columns={"response": "share"})
    rsa.observe("rate ratings", mean, priors, Rate(sd), columns={"response": "rate"})
    if latent:
        phi = rsa.parameter("phi", beta(phi.tensor, concentration.tensor), *each)
    return rate_prior(phi, mean, sd, pooled=group)
