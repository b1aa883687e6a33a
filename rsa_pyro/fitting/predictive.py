"""What a model expects in each condition, and new responses simulated from it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
import xarray as xr
from pyro.poutine import Trace
from torch import Tensor

from rsa_pyro.core.variable import show
from rsa_pyro.data.memory import require_memory
from rsa_pyro.fitting.likelihoods import Allocation, Choice, Numeric, YesNo
from rsa_pyro.fitting.observation import Observation, observations
from rsa_pyro.fitting.problem import Run
from rsa_pyro.fitting.responses import Responses

_LATENT_PRIOR = "(latent prior)"
_LATENT_POSTERIOR = "(latent posterior)"
_SIMULATED_NUMBERS = 2_000_000
_FEWEST_DRAWS, _MOST_DRAWS = 250, 4000


def draws_to_simulate(run: Run) -> int:
    """As many as a fixed budget of simulated numbers allows."""
    size = 1
    for name, design in run.designs.items():
        observation = run.observations[name]
        latent = 1 if observation.latent is None else observation.latent.over[0].size
        simulated = observation.likelihood.simulation_size(design.responses.trials_per_condition)
        size += len(design.present) * max(simulated, latent * design.present.shape[1])
    draws = int(np.clip(_SIMULATED_NUMBERS // size, _FEWEST_DRAWS, _MOST_DRAWS))
    require_memory(8 * 6 * draws * size, f"Predicting {size:,} outcomes", "Use fewer distinct conditions at a time.")
    return draws


def spread(values: Mapping[str, Tensor], n: int) -> dict[str, Tensor]:
    """`n` draws, evenly spaced over chains and draws. Some repeat if there are fewer."""
    flat = {name: value.flatten(0, 1) for name, value in values.items()}
    available = len(next(iter(flat.values()))) if flat else 1
    chosen = torch.arange(n) * available // n
    return {name: value[chosen] for name, value in flat.items()} or {"": torch.zeros(n)}


def predictions(run: Run, values: Mapping[str, Tensor]) -> dict[str, Prediction]:
    """Each site's prediction at each draw of `values`."""

    def read(trace: Trace) -> dict[str, Tensor]:
        found: dict[str, Tensor] = {}
        for site, observation in enumerate(observations(trace).values()):
            tensors = observation.values(observation.design.conditions)
            if observation.latent is not None:
                tensors[_LATENT_PRIOR] = observation.latent_prior()
                if run.reading.answered:
                    joint = observation.latent_joint()
                    tensors[_LATENT_POSTERIOR] = joint.numbers.normalized((0,))[1]()
            found |= {f"{site} {name}": tensor for name, tensor in tensors.items()}
        return found

    arrays: list[dict[str, np.ndarray]] = [{} for _ in run.observations]
    for key, tensor in run.density.map(read, values).items() if arrays else ():
        site, name = key.split(" ", 1)
        arrays[int(site)][name] = tensor.cpu().numpy()
    return {name: Prediction(each, own) for (name, each), own in zip(run.observations.items(), arrays, strict=True)}


def _positions_drawn(weights: np.ndarray, columns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A position on axis 1 of `weights`, for each draw on axis 0 and each of these `columns` of axis 2."""
    bounds = weights.cumsum(1).take(columns, 2)
    return (bounds < (1 - rng.random(bounds[:, :1].shape)) * bounds[:, -1:]).sum(1)


@dataclass
class Prediction:
    """One site's prediction and parameters, shaped (draw, latent, option, condition).

    An outcome is one option in one condition. A shared latent is drawn from its prior, never from the responses
    that are being predicted.
    """

    observation: Observation
    arrays: dict[str, np.ndarray]

    def __getitem__(self, draws: slice) -> Prediction:
        return Prediction(self.observation, {name: array[draws] for name, array in self.arrays.items()})

    @property
    def responses(self) -> Responses:
        return self.observation.design.responses

    @property
    def outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """The option and the condition of each outcome."""
        shown = self.observation.design.present.copy()
        if isinstance(self.observation.likelihood, YesNo):
            shown[0] = False
        conditions, options = shown.T.nonzero()
        return options, conditions

    def labels(self) -> pd.DataFrame:
        labels = self.responses.labels.iloc[self.outcomes[1]].reset_index(drop=True)
        if option := self.responses.layout.option:
            labels[option.name] = self.responses.option_labels[self.outcomes]
        return labels

    def _at_latent(self, position: np.ndarray) -> dict[str, np.ndarray]:
        """The values where the latent has this position, which broadcasts to (draw, condition)."""
        index = np.atleast_2d(position)[:, None, None]
        values = {
            name: (array if array.shape[1] == 1 else np.take_along_axis(array, index, 1))[:, 0]
            for name, array in self.arrays.items()
            if name not in (_LATENT_PRIOR, _LATENT_POSTERIOR)
        }
        return values | {"present": self.observation.design.present[None]}

    def expected(self, *, conditioned: bool = False) -> np.ndarray:
        """The mean response, shaped (draw, outcome)."""
        mean = self.observation.likelihood.mean
        if self.observation.latent is None:
            total = mean(self._at_latent(np.array(0)))
        else:
            weights = self.arrays[_LATENT_POSTERIOR if conditioned else _LATENT_PRIOR]
            weights = weights[:, :, None, self.responses.group_of_condition]
            parts = (weights[:, at] * mean(self._at_latent(np.array(at))) for at in range(weights.shape[1]))
            total = sum(parts, np.zeros(()))
        return total[:, *self.outcomes]

    def with_latent_drawn(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """The prediction and parameters, shaped (draw, option, condition), as the likelihood takes them."""
        if self.observation.latent is None:
            return self._at_latent(np.array(0))
        prior = self.arrays[_LATENT_PRIOR]
        drawn = _positions_drawn(prior, np.arange(prior.shape[2]), rng)
        return self._at_latent(drawn[:, self.responses.group_of_condition])

    def replicated(self, rng: np.random.Generator) -> np.ndarray:
        """The mean response in a rerun of the experiment, shaped (draw, outcome)."""
        trials = self.responses.trials_per_condition
        return self.observation.likelihood.sample_mean(self.with_latent_drawn(rng), trials, rng)[:, *self.outcomes]

    def observed(self) -> xr.Dataset:
        """People's mean response, its spread and the number of trials, for each outcome."""
        responses, likelihood = self.responses, self.observation.likelihood
        total, squares = np.zeros((2, *self.observation.design.present.shape))
        if isinstance(likelihood, Choice):
            np.add.at(total, (responses.values, responses.condition_of_cell), responses.counts)
            squares = total
        else:
            np.add.at(total.T, responses.condition_of_cell, (responses.values * responses.counts).T)
            np.add.at(squares.T, responses.condition_of_cell, (responses.values**2 * responses.counts).T)
        trials, labels = responses.trials_per_condition[self.outcomes[1]], self.labels()
        option = responses.layout.option
        return xr.Dataset(
            {
                "labels": (("outcome", "column"), labels.to_numpy(dtype=object)),
                "trials": ("outcome", trials),
                "mean": ("outcome", total[self.outcomes] / trials),
                "mean_square": ("outcome", squares[self.outcomes] / trials),
            },
            coords={"column": np.array(labels.columns, dtype=object)},
            attrs={
                "quantity": "share of yes" if isinstance(likelihood, YesNo) else likelihood.quantity,
                "option": option.name if option else "",
                "is_share": int(isinstance(likelihood, Choice)),
            },
        )

    def latent(self) -> xr.Dataset:
        """Each group's posterior over its latent, and the prediction that is conditioned on it."""
        responses, latent = self.responses, self.observation.latent
        assert latent is not None and responses.group_of_condition is not None
        _, example = np.unique(responses.group_of_condition, return_index=True)
        labels, hidden = responses.labels.iloc[example][list(responses.layout.group or ())], latent.over[0]
        values = range(hidden.size) if hidden.within else hidden.values
        return xr.Dataset(
            {
                "conditioned": ("outcome", self.expected(conditioned=True).mean(0)),
                "group_labels": (("group", "group_column"), labels.to_numpy(dtype=object)),
                "latent": (("group", "value"), self.arrays[_LATENT_POSTERIOR].mean(0).T),
            },
            coords={
                "group_column": np.array(labels.columns, dtype=object),
                "value": (
                    "value",
                    np.array([show(value) for value in values], dtype=object),
                    {"variable": hidden.name},
                ),
            },
        )

    def trial_frames(self, rng: np.random.Generator) -> Iterator[pd.DataFrame]:
        """The observed trials, then a simulated set for each draw.

        There is a row for each trial (for bets and sliders, each option of each trial), with the input's columns, a
        column for each variable, and `response`.
        """
        responses, likelihood = self.responses, self.observation.likelihood
        layout, present = responses.layout, self.observation.design.present
        size = int(responses.weight.sum()) * len(present)
        require_memory(size * 200, f"A statistic over {size:,} responses", "Use check() without statistics.")
        trial = np.arange(len(responses.weight)).repeat(responses.weight)
        condition = responses.condition_of_trial[trial]
        frame = responses.rows.iloc[responses.first_row[trial]].reset_index(drop=True)
        frame = frame.drop(columns=[*responses.response_columns, layout.count_column(frame)], errors="ignore")

        def labels_at(variable: Any, positions: np.ndarray, conditions: np.ndarray) -> pd.Series:
            contexts = (responses.positions[variable.within][conditions],) if variable.within else ()
            every = variable.lookup.labels
            typed = pd.Series(np.where(pd.isna(every), every[:1], every).ravel()).infer_objects()  # padding has no type
            return typed.take(np.ravel_multi_index((positions, *contexts), every.shape)).reset_index(drop=True)

        for variable, positions in responses.positions.items():
            frame[variable.name] = labels_at(variable, positions[condition], condition)
        option = layout.option
        if isinstance(likelihood, Allocation) and option:
            rows, slots = present[:, condition].T.nonzero()
            frame = frame.assign(trial=frame.index).iloc[rows].reset_index(drop=True)
            frame[option.name] = labels_at(option, slots, condition[rows])

        def with_responses(values: np.ndarray) -> pd.DataFrame:
            if isinstance(likelihood, Numeric):
                cells = values[slots, rows] if isinstance(likelihood, Allocation) else values[0]
                return frame.assign(response=likelihood.as_cell(cells))
            if isinstance(likelihood, YesNo) or option is None:
                return frame.assign(response=values)
            return frame.assign(**dict.fromkeys(("response", option.name), labels_at(option, values, condition)))

        yield with_responses(responses.values[..., responses.cell_of_trial[trial]])
        for draw in range(len(self.arrays["prediction"])):
            values = self[draw : draw + 1].with_latent_drawn(rng)
            if isinstance(likelihood, Choice):
                yield with_responses(_positions_drawn(likelihood.weights(values), condition, rng)[0])
            else:
                by_trial = {name: value[..., condition] for name, value in values.items()}
                yield with_responses(likelihood.sample(by_trial, rng)[0])
