"""`simulate`: the data that a model would give, in its own input format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from torch import Tensor

from rsa_pyro.engine.workers import one_thread
from rsa_pyro.fitting.api import AnyModel
from rsa_pyro.fitting.likelihoods import Choice
from rsa_pyro.fitting.model import Data, Tables
from rsa_pyro.fitting.parameters import Prior
from rsa_pyro.fitting.problem import Run
from rsa_pyro.fitting.recording import labelled
from rsa_pyro.fitting.responses import COUNT
from rsa_pyro.fitting.summaries import as_columns
from rsa_pyro.options import require_seed
from rsa_pyro.planning.site import ROW
from rsa_pyro.planning.study import Answers, Study, read_studies

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Simulation:
    tables: Tables
    """Every input table, which `fit` takes as its data. Rows that the model does not score are as they were."""
    parameters: pd.Series
    """The values that were drawn from the priors or fixed."""
    outcomes: pd.DataFrame = field(repr=False)
    """For each site, condition and option, the expected and the simulated mean response."""
    notes: list[str]
    """Where the data depart from what a fit assumes."""

    @property
    def trials(self) -> pd.DataFrame:
        """The first table, which for most models is the only one."""
        return next(iter(self.tables.values()))

    def plot(self) -> Figure:
        """The simulated mean responses against the expected ones."""
        from rsa_pyro.plots.planning import plot_simulation

        return plot_simulation(self.outcomes)


def simulate(
    model: AnyModel,
    design: Data,
    *,
    participants: int | None = None,
    priors: Mapping[str, Prior] | None = None,
    fix: Mapping[str, Any] | None = None,
    vary: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Simulation:
    """Fill a design with responses. Parameters that are not fixed are drawn from their priors.

    Args:
        design: trials in the model's format. Any responses in the rows that it scores are replaced.
        participants: how many people each do the whole design. By default it is run once, as it stands.

    The other arguments are as for `fit`.
    """
    (study,) = read_studies(model, design, priors, fix, vary, columns).values()
    return simulate_study(study, participants, seed)


@one_thread()
def simulate_study(study: Study, participants: int | None, seed: int) -> Simulation:
    seed = require_seed(seed)
    study = study.expanded(participants)
    values = study.parameters(1, seed)
    answers = next(study.data_sets(values, seed))
    tables = study.filled(answers)
    fixed = {name: value for name, value in study.problem.fix.items() if name in study.run.parameters}
    parameters = pd.Series({name: column.iloc[0] for name, column in by_entry(study.run, values).items()} | fixed)
    answered = study.answered(tables)
    outcomes = [
        prediction.labels().assign(
            site=name,
            expected=prediction.expected()[0],
            simulated=type(prediction)(answered.observations[name], {}).observed()["mean"].to_numpy(),
        )
        for name, prediction in study.predictions(values).items()
    ]
    return Simulation(
        {name: _tidy(study, frame) for name, frame in tables.items()},
        parameters.rename("value").rename_axis("parameter"),
        pd.concat(outcomes, ignore_index=True),
        departures(study, [clipped_shares(study, answers)]),
    )


def clipped_shares(study: Study, answers: Answers) -> list[float]:
    return [site.clipped(answers[name]).mean() for name, site in study.sites.items()]


def departures(study: Study, shares: list[list[float]]) -> list[str]:
    """How data sets with these `clipped_shares` differ from what the likelihood assumes."""
    by_site = zip(study.sites, np.mean(shares, 0), strict=True)
    if not (clipped := [f"{share:.0%} of trials at {name!r}" for name, share in by_site if share >= 0.01]):
        return study.notes
    return [
        *study.notes,
        f"In {' and '.join(clipped)}, a response is so near an end of its scale that it is clipped. The likelihood "
        "does not allow for that, so estimates may be biased, as they would be for people who answered like this.",
    ]


def by_entry(run: Run, values: Mapping[str, Tensor]) -> pd.DataFrame:
    """A row for each draw and a column for each parameter, named as in a fit's summary."""
    named = {name: value for name, value in values.items() if name}
    return as_columns(labelled(run, named, {"draw": len(next(iter(values.values())))}), 1)


def _tidy(study: Study, frame: pd.DataFrame) -> pd.DataFrame:
    """Without the columns that were added to simulate it, and as counts again if the design had them."""
    sites = [site for site in study.sites.values() if frame[ROW].isin(site.rows).any()]
    frame = frame.drop(columns=ROW)
    if sites and all(site.count and isinstance(site.likelihood, Choice) for site in sites):
        others = [column for column in frame.columns if column != COUNT]
        counts = pd.to_numeric(frame[COUNT], errors="coerce")
        if counts.notna().all():
            merged = frame.assign(**{COUNT: counts}).groupby(others, sort=False, observed=True, dropna=False)
            frame = merged[COUNT].sum().reset_index()[frame.columns]
    numbers = frame.select_dtypes("float")
    whole = numbers.columns[((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()]
    frame = frame.astype(dict.fromkeys(whole, np.int64)).reset_index(drop=True)
    frame.attrs = {}
    return frame
