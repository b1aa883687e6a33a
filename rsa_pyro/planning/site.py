"""One `observe` statement on a design: where its responses go in the table, and how they are drawn."""

from collections.abc import Collection, Hashable
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from rsa_pyro.data.table import MAPPED, find_column
from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.labels import label_positions
from rsa_pyro.fitting.likelihoods import Allocation, Arrays, Choice, Numeric, Rating, Sliders, YesNo
from rsa_pyro.fitting.observation import Observation
from rsa_pyro.fitting.predictive import Prediction
from rsa_pyro.fitting.responses import long_trials

ROW = "(design row)"


class Site:
    def __init__(self, observation: Observation, design_columns: Collection[Hashable]) -> None:
        self.observation, self.likelihood = observation, observation.likelihood
        self.responses, self.present = observation.design.responses, observation.design.present
        frame, layout = self.responses.rows, self.responses.layout
        if ROW not in frame:
            raise ModelError(
                f"{layout.site}: simulated responses cannot be traced back to the design. "
                "Pass observe whole rows of the table, with all their columns."
            )
        self.rows: np.ndarray = frame[ROW].to_numpy()
        """Where each of the site's rows stands in the design."""
        option = layout.option
        self.count = layout.count_column(frame)
        self.is_long = bool(isinstance(self.likelihood, Allocation) and option and layout.find(frame, option.name))
        self._trial_of_row = first_row = np.arange(len(frame))
        if self.is_long:
            self._trial_of_row, first_row = long_trials(frame, layout, [self.responses.condition_of_trial])
        self.conditions: np.ndarray = self.responses.condition_of_trial[first_row]
        """Of each trial."""
        self.first_rows: np.ndarray = self.rows[first_row]
        """Of each trial, in the design."""
        self.columns = self._response_columns(design_columns)

    @cached_property
    def labels(self) -> np.ndarray:
        """Shaped (option, condition)."""
        return self.responses.option_labels

    def _response_columns(self, design_columns: Collection[Hashable]) -> list[Hashable]:
        layout, frame = self.responses.layout, self.responses.rows
        names = [layout.columns.get("response", "response")]
        if isinstance(self.likelihood, Allocation) and not self.is_long:
            names = [layout.columns.get(label, label) for label in pd.unique(self.labels.T[self.present.T])]
        elif isinstance(self.likelihood, Choice) and layout.option and "response" not in layout.columns:
            name = layout.option.name
            mapped, own = frame.attrs.get(MAPPED, ()), find_column(frame, name)
            if name in layout.columns or (own in design_columns and (own in mapped or "response" not in mapped)):
                names = [layout.columns.get(name, name)]
        return [find_column(frame, name) or name for name in names]

    def draw(self, prediction: Prediction, rng: np.random.Generator) -> np.ndarray:
        """Each trial's response: an option's position for a choice, and otherwise numbers shaped (option, trial)."""
        values = prediction.with_latent_drawn(rng)
        if not isinstance(self.likelihood, Choice):
            return self.sample({name: value[..., self.conditions] for name, value in values.items()}, rng)[0]
        # Drawing each condition's counts and dealing them out is much quicker than a draw for each trial.
        trials = np.bincount(self.conditions)
        counts = (self.likelihood.sample_mean(values, trials, rng)[0] * trials).round().astype(np.int64)
        drawn = np.empty(len(self.conditions), dtype=np.int64)
        shuffled = (self.conditions + rng.random(len(drawn)) / 2).argsort()
        drawn[shuffled] = np.tile(np.arange(len(counts)), len(trials)).repeat(counts.T.ravel())
        return drawn

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        """Responses that a table could hold, shaped (draw, option, trial) as the values are."""
        drawn = self.likelihood.sample(values, rng)
        if isinstance(self.likelihood, Allocation):
            drawn = drawn.clip(0)  # Taking the smoothing off a slider can leave it below its end.
            return drawn / drawn.sum(1, keepdims=True)
        return drawn

    def cells(self, drawn: np.ndarray) -> dict[Hashable, np.ndarray]:
        """The responses as a table holds them: by column, a cell for each of the site's rows."""
        option = self.responses.layout.option
        if isinstance(self.likelihood, YesNo):
            return {self.columns[0]: drawn}
        if not isinstance(self.likelihood, Numeric):
            return {self.columns[0]: self.labels[drawn, self.conditions]}
        numbers = self.likelihood.as_cell(drawn)
        if option is None:
            return {self.columns[0]: numbers[0]}
        if self.is_long:
            frame, conditions = self.responses.rows, self.responses.condition_of_trial
            contexts = self.responses.positions[option.within][conditions] if option.within else None
            slots = label_positions(frame, self.responses.layout.need(frame, option.name), option, contexts)
            return {self.columns[0]: numbers[slots, self._trial_of_row]}
        cells = {}
        for column, label in zip(self.columns, pd.unique(self.labels.T[self.present.T]), strict=True):
            is_own = (self.labels == label)[:, self.conditions]
            cells[column] = np.where(is_own.any(0), (numbers * is_own).sum(0), np.nan)
        return cells

    def clipped(self, drawn: np.ndarray) -> np.ndarray:
        """Which trials' responses were too near an end of their scale to be kept as the likelihood drew them."""
        if isinstance(self.likelihood, Sliders):
            return ((drawn == 0) & self.present[:, self.conditions]).any(0)
        return ~np.isclose(self._as_read(drawn), drawn)[0] if isinstance(self.likelihood, Rating) else np.zeros(1, bool)

    def _as_read(self, drawn: np.ndarray) -> np.ndarray:
        if not isinstance(self.likelihood, Rating):
            return drawn
        return self.likelihood.read(pd.DataFrame(self.cells(drawn)), self.columns[0])[None]

    def reads_back(self, answered: Observation, drawn: np.ndarray, is_own: np.ndarray) -> bool:
        """Whether the site finds these responses in the filled table, in those of its rows that it drew."""
        responses = answered.design.responses
        if not np.array_equal(responses.rows.get(ROW), self.rows):
            return False
        read = responses.values[..., responses.cell_of_trial[responses.trial_of_row[is_own]]]
        expected = self._as_read(drawn)[..., self._trial_of_row[is_own]]
        return read.shape == expected.shape and np.allclose(read, expected)

    def predicts_like(self, answered: Observation) -> bool:
        """Whether the same parameters give the same prediction once the table is filled."""
        ours, theirs = (each.values(each.design.conditions) for each in (self.observation, answered))
        return all(ours[name].shape == theirs[name].shape and torch.allclose(ours[name], theirs[name]) for name in ours)
