"""How a model's prediction becomes a probability for what an experiment collects."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr
from torch import Tensor

from rsa_pyro.core import Conditional, Table, Variable, uniform
from rsa_pyro.core.axes import names
from rsa_pyro.core.table import as_table
from rsa_pyro.data.table import as_counts, as_numbers, refuse
from rsa_pyro.errors import ModelError
from rsa_pyro.fitting.labels import label_positions

Arrays = Mapping[str, np.ndarray]
Tensors = Mapping[str, Tensor]
ANSWER = Variable("answer", ["no", "yes"])
_YES = {"1", "1.0", "1,0", "y", "yes", "t", "true", "agree"}
_NO = {"0", "0.0", "0,0", "n", "no", "f", "false", "disagree"}
# A mean over more trials than this is simulated from this many, with its spread scaled down to match.
_MOST_SIMULATED = 64


class Likelihood(ABC):
    """A kind of response. Subclass `Rating` for a number of your own kind."""

    quantity: ClassVar[str]
    """What the mean response is called on an axis."""

    def __init__(self, **parameters: Any) -> None:
        self.parameters = {name: as_table(value) for name, value in parameters.items()}

    @property
    def measure(self) -> str:
        """Log likelihoods can be compared only if this is the same."""
        return self.quantity

    def prepare(self, prediction: Table, lapse: Any, site: str) -> tuple[Table, Variable | None]:
        """The prediction after lapses, and the variable whose values are the options, if there are any."""
        option = _only_outcome(prediction, site)
        return with_lapse(prediction, lapse) if isinstance(prediction, Conditional) else prediction, option

    def mean(self, values: Arrays) -> np.ndarray:
        """The expected response. `values` holds the prediction and parameters, shaped (draw, option, condition)."""
        return values["prediction"]

    @abstractmethod
    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        """One response for each draw and condition, on the scale of `mean`."""

    def sample_mean(self, values: Arrays, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The mean of a new set of responses, with this many trials in each condition."""
        simulated = np.minimum(trials, _MOST_SIMULATED)
        responses = self.sample({name: value.repeat(simulated, -1) for name, value in values.items()}, rng)
        means = np.add.reduceat(responses, np.cumsum(simulated) - simulated, axis=-1) / simulated
        expected = self.mean(values)
        return np.where(simulated == trials, means, expected + (means - expected) * np.sqrt(simulated / trials))

    def simulation_size(self, trials: np.ndarray) -> int:
        return int(np.minimum(trials, _MOST_SIMULATED).sum())


class Choice(Likelihood):
    """Forced choice among the values of the one variable that the prediction is over."""

    quantity = "share of choices"

    def read(self, frame: pd.DataFrame, column: Hashable, option: Variable, contexts: np.ndarray | None) -> np.ndarray:
        return label_positions(frame, column, option, contexts)

    def weights(self, values: Arrays) -> np.ndarray:
        """An agent with no option, which only some draws from the prior can leave it, guesses."""
        return np.where(values["prediction"].sum(1, keepdims=True) == 0, values["present"], values["prediction"])

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        return self.sample_mean(values, np.ones(values["prediction"].shape[-1], dtype=int), rng)

    def sample_mean(self, values: Arrays, trials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        shares = np.moveaxis(self.weights(values), 1, -1)
        return np.moveaxis(rng.multinomial(trials, shares / shares.sum(-1, keepdims=True)), -1, 1) / trials

    def simulation_size(self, trials: np.ndarray) -> int:
        return len(trials)


class YesNo(Choice):
    """Endorsement. The prediction is the probability of yes, or a distribution in which the label `yes` is."""

    def __init__(self, yes: Any = None) -> None:
        super().__init__()
        self.yes = yes

    def prepare(self, prediction: Table, lapse: Any, site: str) -> tuple[Table, Variable]:
        if self.yes is None:
            yes = _probability(prediction, "YesNo(yes=label)", site)
            answers = yes * Table(np.array([0, 1]), ANSWER) + (1 - yes) * Table(np.array([1, 0]), ANSWER)
        else:
            # Summing the other options keeps a tiny chance of "no", which 1 − P(yes) would round to 0.
            option = _only_outcome(prediction, site)
            own, labels = option.lookup
            is_yes = np.frompyfunc(option.value(self.yes, site).__eq__, 1, 1)(labels) == True  # noqa: E712
            answers = (Table(np.stack([~is_yes, is_yes]), ANSWER, *own) * prediction).sum(option)
        return with_lapse(Conditional(answers, (ANSWER,), prediction.name, normalized=True), lapse), ANSWER

    def read(self, frame: pd.DataFrame, column: Hashable, option: Variable, contexts: np.ndarray | None) -> np.ndarray:
        codes, distinct = pd.factorize(frame[column], use_na_sentinel=False)
        texts = [str(cell).strip().casefold() for cell in distinct]
        answers = np.array([1 if text in _YES else 0 if text in _NO else -1 for text in texts])[codes]
        refuse(frame, column, answers < 0, "is neither yes nor no. Write yes/no, true/false, agree/disagree or 1/0.")
        return answers


class Numeric(Likelihood):
    """A response that is one number, or one for each option."""

    additive: ClassVar[bool] = False
    """Whether `log_prob` is linear in `statistics`, so that a condition costs the same however many trials it has."""

    @abstractmethod
    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        """A column's numbers, checked."""

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        """What `log_prob` needs of responses shaped (option, trial), stacked on a new first axis."""
        return responses[None]

    def terms(self, values: Tensors, present: Tensor) -> Tensors:
        """What `log_prob` gets as its values. Costly functions go here, to be worked out once for each condition."""
        return values

    @abstractmethod
    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        """The log probability of each trial. Values are shaped (..., option, trial); sum over the options."""

    def as_cell(self, responses: np.ndarray) -> np.ndarray:
        """Responses as a data file would hold them."""
        return responses


class Rating(Numeric):
    """One number for each trial; the option axis has length 1."""

    quantity = "mean response"

    def prepare(self, prediction: Table, lapse: Any, site: str) -> tuple[Table, None]:
        if lapse is not None:
            raise ModelError(f"{site}: {type(self).__name__} takes no lapse. Leave it out.")
        return prediction, None

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        return as_numbers(frame, column).to_numpy()


class Slider(Rating):
    """One slider: normal around the predicted probability, with the mass beyond each end put on that end.

    `noise` is the standard deviation as a share of the slider's length, and `limits` are the values of its ends.
    """

    quantity = "mean slider position"
    additive = True

    def __init__(self, noise: Any, *, limits: tuple[float, float] = (0, 1)) -> None:
        super().__init__(noise=noise)
        _require_positive(self.parameters["noise"], "A slider's noise")
        self.low, self.high = limits
        if not self.low < self.high:
            raise ModelError(f"A scale's limits must be (lowest, highest), not {limits}.")

    @property
    def measure(self) -> str:
        """The density is per length of the slider."""
        return self.quantity + ("" if (self.low, self.high) == (0, 1) else f" from {self.low:g} to {self.high:g}")

    def prepare(self, prediction: Table, lapse: Any, site: str) -> tuple[Table, None]:
        position = _probability(prediction, ".at(variable=label), or average with .mean(variable)", site)
        return position if lapse is None else (1 - _lapse(lapse)) * position + _lapse(lapse) / 2, None

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        numbers = super().read(frame, column)
        complaint = f"is not between {self.low:g} and {self.high:g}. Correct it, or give the slider its limits."
        refuse(frame, column, (numbers < self.low) | (numbers > self.high), complaint)
        return numbers

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        shares = (responses - self.low) / (self.high - self.low)
        inside = (shares > 0) & (shares < 1)
        return np.stack([shares == 0, shares == 1, inside, inside * shares, inside * shares**2])

    def terms(self, values: Tensors, present: Tensor) -> Tensors:
        mean, noise = values["prediction"], values["noise"]
        below, above = torch.special.log_ndtr(-mean / noise), torch.special.log_ndtr((mean - 1) / noise)
        return {**values, "below": below, "above": above}

    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        mean, noise = values["prediction"], values["noise"]
        at_low, at_high, inside, first, second = statistics
        squares = (second - 2 * first * mean + inside * mean**2) / noise**2
        ends = at_low * values["below"] + at_high * values["above"]
        return (ends - squares / 2 - inside * (noise.log() + math.log(2 * math.pi) / 2)).sum(-2)

    def mean(self, values: Arrays) -> np.ndarray:
        def mean_excess(over: float) -> np.ndarray:
            z = (values["prediction"] - over) / values["noise"]
            return values["noise"] * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))

        return self.low + (self.high - self.low) * (mean_excess(0) - mean_excess(1))

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        shares = rng.normal(values["prediction"], values["noise"])
        return (self.low + (self.high - self.low) * shares).clip(self.low, self.high)


class Likert(Slider):
    """A rating in whole steps: a slider's position, rounded to the nearest point."""

    quantity = "mean rating"

    def __init__(self, noise: Any, *, limits: tuple[int, int] = (1, 7)) -> None:
        super().__init__(noise, limits=limits)
        if self.low % 1 or self.high % 1:
            raise ModelError(f"A Likert scale's limits must be whole numbers, not {limits}.")
        self.points = np.arange(self.low, self.high + 1, dtype=float)
        self.step = 1 / (self.high - self.low)

    @property
    def measure(self) -> str:
        return self.quantity

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        numbers = as_numbers(frame, column).to_numpy()
        complaint = f"is not a whole number from {self.low:g} to {self.high:g}. Correct it, or give Likert its limits."
        refuse(frame, column, ~np.isin(numbers, self.points), complaint)
        return numbers

    def as_cell(self, responses: np.ndarray) -> np.ndarray:
        return responses.astype(np.int64)

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        return np.equal.outer(self.points, responses)

    def terms(self, values: Tensors, present: Tensor) -> Tensors:
        mean, noise, half = values["prediction"], values["noise"], self.step / 2
        inner = torch.linspace(0, 1, len(self.points), dtype=mean.dtype, device=mean.device)[1:-1, None]
        # By symmetry, each point is taken in the lower tail, where a tiny mass keeps its digits.
        distance = (inner - mean).abs()
        near, far = (torch.special.log_ndtr((edge - distance) / noise) for edge in (half, -half))
        lowest, highest = (torch.special.log_ndtr((half - gap) / noise) for gap in (mean, 1 - mean))
        return {"log_mass": torch.cat([lowest, near + (-(far - near).expm1()).log(), highest], -2)}

    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        return (values["log_mass"] * statistics[:, 0]).sum(-2)

    def mean(self, values: Arrays) -> np.ndarray:
        edges = (self.points[1:] - self.low - 0.5) * self.step
        chances_above = (ndtr((values["prediction"] - edge) / values["noise"]) for edge in edges)
        return sum(chances_above, np.array(self.low))

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        return super().sample(values, rng).round()


class Allocation(Numeric):
    """A number for each option. A file has a column for each option, or a row for each option of each trial."""

    def __init__(self, concentration: Any) -> None:
        super().__init__(concentration=concentration)
        _require_positive(self.parameters["concentration"], "The concentration")

    @abstractmethod
    def fault(self, totals: np.ndarray) -> tuple[np.ndarray, str]:
        """Which trials' totals are wrong, and why."""

    @staticmethod
    def _dirichlet(values: Arrays, rng: np.random.Generator) -> np.ndarray:
        shapes = values["prediction"] * values["concentration"]
        # Gamma(a) = Gamma(a + 1) U^(1/a), in logs, since a small shape underflows to 0 on every option.
        with np.errstate(divide="ignore", over="ignore"):
            logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(shapes.shape) / shapes
        weights = np.exp(logs - logs.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)


class Bets(Allocation):
    """`total` whole units split over the options: Dirichlet-multinomial, so one bettor counts as one trial."""

    quantity = "mean share of the stake"

    def __init__(self, concentration: Any, *, total: int = 100) -> None:
        super().__init__(concentration)
        self.total = total

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        return as_counts(frame, column).to_numpy()

    def fault(self, totals: np.ndarray) -> tuple[np.ndarray, str]:
        return totals != self.total, f"the bets do not add up to {self.total}. Correct them, or give the total."

    def as_cell(self, responses: np.ndarray) -> np.ndarray:
        return (responses * self.total).round()

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        return self.as_cell(responses)[None]

    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        bets, concentration = statistics[0], values["concentration"][..., 0, :]
        shapes = torch.where(bets > 0, values["prediction"] * values["concentration"], 1)
        options = (torch.lgamma(shapes + bets) - torch.lgamma(shapes) - torch.lgamma(bets + 1)).sum(-2)
        return options + math.lgamma(self.total + 1) + concentration.lgamma() - (concentration + self.total).lgamma()

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        shares = np.moveaxis(self._dirichlet(values, rng), 1, -1)
        return np.moveaxis(rng.multinomial(self.total, shares), -1, 1) / self.total


class Sliders(Allocation):
    """A slider for each option, normalised to sum to 1: Dirichlet around the prediction.

    A Dirichlet cannot give 0, so `smoothing` is first added to each share. It belongs to the data: never fit it,
    and compare models at one value only.
    """

    quantity = "mean normalised slider"
    additive = True

    def __init__(self, concentration: Any, *, smoothing: float = 0.01) -> None:
        super().__init__(concentration)
        if not isinstance(smoothing, int | float) or not 0 < smoothing < math.inf:
            raise ModelError(f"The smoothing must be a fixed positive number, such as 0.01, not {smoothing!r}.")
        self.smoothing = smoothing

    @property
    def measure(self) -> str:
        return f"{self.quantity}, smoothed by {self.smoothing:g}"

    def read(self, frame: pd.DataFrame, column: Hashable) -> np.ndarray:
        numbers = as_numbers(frame, column).to_numpy()
        refuse(frame, column, numbers < 0, "is negative. A slider must be 0 or more.")
        return numbers

    def fault(self, totals: np.ndarray) -> tuple[np.ndarray, str]:
        return totals == 0, "every slider is at 0, so they cannot be normalised. Remove the trial."

    def statistics(self, responses: np.ndarray, present: np.ndarray) -> np.ndarray:
        smoothed = (responses + self.smoothing) / (1 + self.smoothing * present.sum(0))
        return (present * np.log(smoothed))[None]

    def terms(self, values: Tensors, present: Tensor) -> Tensors:
        shapes = torch.where(present, values["prediction"] * values["concentration"], 1)
        log_norm = values["concentration"].lgamma() - shapes.lgamma().sum(-2, keepdim=True)
        return {"powers": shapes - 1, "log_norm": log_norm}

    def log_prob(self, values: Tensors, statistics: Tensor) -> Tensor:
        return (values["powers"] * statistics[0]).sum(-2) + values["log_norm"][..., 0, :]

    def _unsmoothed(self, shares: np.ndarray, values: Arrays) -> np.ndarray:
        return shares * (1 + self.smoothing * values["present"].sum(1, keepdims=True)) - self.smoothing

    def mean(self, values: Arrays) -> np.ndarray:
        return self._unsmoothed(values["prediction"], values)

    def sample(self, values: Arrays, rng: np.random.Generator) -> np.ndarray:
        return self._unsmoothed(self._dirichlet(values, rng), values)


def with_lapse(agent: Conditional, lapse: Any) -> Conditional:
    """The agent when it guesses on a share `lapse` of trials: (1 − lapse) p + lapse / options."""
    if lapse is None:
        return agent
    return agent.with_probabilities(lapsing(agent, uniform(*agent.over), _lapse(lapse)))


def lapsing(intended: Table, guess: Table, lapse: Table | Tensor) -> Table:
    return intended * (1 - lapse) + guess * lapse


def _lapse(lapse: Any) -> Table:
    table = as_table(lapse)
    advice = "Give it a prior such as Beta(1, 9)."
    table.require((table.tensor >= 0) & (table.tensor <= 1), lambda at: f"The lapse{at} is not in [0, 1]. {advice}")
    return table


def _require_positive(table: Table, what: str) -> None:
    table.require(table.tensor > 0, lambda at: f"{what}{at} is not positive. Give it a prior such as LogNormal(0, 1).")


def _only_outcome(prediction: Table, site: str) -> Variable:
    if not isinstance(prediction, Conditional):
        raise ModelError(f"{site}: this response needs an agent or a distribution. Use table.normalize(variable).")
    if len(prediction.over) > 1:
        raise ModelError(
            f"{site}: {prediction.name} is over {names(prediction.over)}, but a response is about one variable. "
            f"Take a marginal, such as .marginal({prediction.over[0].name!r})."
        )
    return prediction.over[0]


def _probability(prediction: Table, remedy: str, site: str) -> Table:
    if isinstance(prediction, Conditional):
        raise ModelError(f"{site}: this response needs one probability, not a distribution. Pick one with {remedy}.")
    values = prediction.tensor
    prediction.require(
        (values >= 0) & (values <= 1 + 1e-9),
        lambda at: f"{site}: the prediction{at} is not in [0, 1]. Rescale it, so that the scale's ends are 0 and 1.",
    )
    return prediction.apply(lambda probability: probability.clamp(max=1))
