"""`Fit`: a converged posterior, and everything that is asked of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting import inference, new_trials, validation
from rsa_pyro.fitting.checks import Check, simulate_statistics, site_cells
from rsa_pyro.fitting.cut import sample
from rsa_pyro.fitting.identity import fitted_units
from rsa_pyro.fitting.model import Data, Statistic, Tables
from rsa_pyro.fitting.observation import Reading
from rsa_pyro.fitting.predictive import draws_to_simulate, predictions, spread
from rsa_pyro.fitting.problem import Problem, Run
from rsa_pyro.fitting.recording import POINTWISE, Groups, log_likelihoods, predictive_groups, stored_name
from rsa_pyro.fitting.responses import PARTICIPANT
from rsa_pyro.fitting.scores import Score
from rsa_pyro.fitting.summaries import Summaries
from rsa_pyro.progress import Progress

_STATISTIC_DRAWS = 500


class Fit(Summaries):
    """What `fit` returns and `load` opens. To its summaries it adds whatever may need the model again."""

    def __init__(self, groups: Groups, info: dict[str, Any], problem: Problem | None) -> None:
        super().__init__(groups, info)
        self.problem = problem

    @property
    def tables(self) -> Tables:
        """The input tables, as they were read."""
        return self._problem().tables

    def cross_validate(
        self, by: str = PARTICIPANT, *, folds: int = validation.FOLDS, progress: Progress | None = None
    ) -> Score:
        """Refit without each fold of participants or items, and score their responses. The fit keeps the result."""
        settings = self.info["settings"]

        def refit(run: Run) -> inference.Draws:
            return sample(run, settings["sampler"], seed=self.info["seed"], ess=settings["ess"])

        scores = validation.cross_validate(self.rerun().problem, by, folds, refit, progress)
        self.groups[f"held_out_{[*self.held_out, by].index(by)}"] = scores
        return self.held_out[by]

    def check(
        self,
        by: str | Sequence[str] | None = None,
        *,
        prior: bool = False,
        statistics: Mapping[str, Statistic | Callable[[pd.DataFrame], float]] | None = None,
        level: float = 0.95,
    ) -> Check:
        """Set the model's predictions beside people's responses.

        Args:
            by: the columns that make a condition. By default, all the model's variables but `participant`.
            prior: check the prior and not the posterior.
            statistics: functions from a table of trials, with a column `response`, to a number. With several sites,
                wrap each as `Statistic(site, function)`.
            level: the probability of each interval.
        """
        stage, groups = "prior" if prior else "posterior", self.groups
        wanted = [by] if isinstance(by, str) else list(by or ())
        if not (records := self._records(groups)):
            raise InputError("Checks need trials that are scored with observe, and this model has none.")
        if wanted and not all(set(wanted) <= set(record["column"].to_numpy()) for record in records.values()):
            run = self.rerun(Reading(by=wanted))
            groups = predictive_groups(
                run, self._values("posterior"), spread(self._values("prior"), 1000), self.info["seed"]
            )
            records = self._records(groups)
            for name in set(wanted).difference(*(record["column"].to_numpy() for record in records.values())):
                columns = {column for frame in run.reading.seen for column in frame.columns}
                raise InputError(f"The trials have no column {name!r}. {suggest(name, columns)}")
        parts = []
        for site, record in records.items():
            own = [column for column in record["column"].to_numpy() if column != record.attrs["option"]]
            kept = [name for name in wanted if name in own] if by is not None else []
            if by is None or (wanted and not kept):
                kept = [name for name in own if name.casefold() != PARTICIPANT] or own
            replicated = groups[f"{stage}_predictive"][stored_name(site)].to_numpy()[0]
            parts.append(site_cells(record, record[f"{stage}_expected"].to_numpy(), replicated, kept, level))
        cells, labels = (pd.concat(frames, ignore_index=True) for frames in zip(*parts, strict=True))
        quantities = {site: record.attrs["quantity"] for site, record in records.items()}
        return Check(cells, labels, stage, level, quantities, self._simulate(statistics or {}, stage, list(records)))

    def _simulate(
        self, statistics: Mapping[str, Any], stage: str, sites: list[str]
    ) -> dict[str, tuple[float, np.ndarray]]:
        by_site: dict[str, dict[str, Any]] = {}
        for name, statistic in statistics.items():
            if not isinstance(statistic, Statistic):
                if len(sites) > 1:
                    raise InputError(
                        f"Say which of {', '.join(sites)} {name!r} is about, as Statistic(site, function)."
                    )
                statistic = Statistic(sites[0], statistic)
            if statistic.site not in sites:
                raise InputError(f"There is no site {statistic.site!r}. {suggest(statistic.site, sites)}")
            by_site.setdefault(statistic.site, {})[name] = statistic
        if not by_site:
            return {}
        run, rng = self.rerun(), np.random.default_rng(self.info["seed"])
        predicted = predictions(run, spread(self._values(stage), min(_STATISTIC_DRAWS, draws_to_simulate(run))))
        results: dict[str, tuple[float, np.ndarray]] = {}
        for site, functions in by_site.items():
            results |= simulate_statistics(functions, predicted[site].trial_frames(rng))
        return results

    def predict(self, trials: Data, *, columns: Mapping[str, str] | None = None, level: float = 0.95) -> pd.DataFrame:
        """The expected response in new trials, with its credible interval: a row for each option of each trial."""
        tables = self._problem().model.read(trials, columns, new=True)
        new = new_trials.NewTrials(self.rerun(), tables, self.info.get("columns", {}))
        extended = new.problem()
        run = extended.run(Reading(new_trials.only_new, answered=False))
        values = new.with_someone_new(self._values("posterior"), extended, self.info["seed"])
        if not self._agrees_with(extended.run(Reading(new_trials.only_fitted)), values):
            raise InputError(
                "These trials change the fitted model, as a new participant, item, word or object does if the model "
                "learns something about each. Predict for those that were fitted or, for someone new, leave out the "
                "column that a parameter varies by."
            )
        run.require_possible()
        return new.tabulate(predictions(run, spread(values, draws_to_simulate(run))).values(), level)

    def _values(self, stage: str) -> dict[str, torch.Tensor]:
        return {name: torch.tensor(self.groups[stage][stored_name(name)].to_numpy()) for name in self.info["priors"]}

    def _problem(self) -> Problem:
        if self.problem is None:
            raise InputError("This needs the model, which a saved fit does not hold. Use load(path, model, data).")
        return self.problem

    def rerun(self, reading: Reading | None = None) -> Run:
        """Run the model again, having made sure that it is still the one that was fitted."""
        run = self._problem().run()
        if run.priors() != self.info["priors"] or not self._agrees_with(run, self._values("posterior")):
            raise InputError(
                "The model or its data are not the ones that were fitted: the priors or the likelihood have changed. "
                "Restore them, or fit again."
            )
        return run if reading is None else run.problem.run(reading)

    def _agrees_with(self, run: Run, values: Mapping[str, torch.Tensor]) -> bool:
        if {name: value.shape[2:] for name, value in values.items()} != run.density.shapes:
            return False
        if POINTWISE not in self.groups:
            return True
        stored = self.groups[POINTWISE].isel(chain=0, draw=0)
        counts = [np.bincount(part.column, part.count) for part in fitted_units(run)[0].values()]
        if not counts:
            return False
        now = log_likelihoods(run, spread(values, 1))[0].numpy() @ np.concatenate(counts)
        return math.isclose(now, float((stored["log_likelihood"] * stored["count"]).sum()), rel_tol=1e-7)
