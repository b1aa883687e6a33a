"""Hyperbole and pragmatic halo (Kao et al., 2014): the listener infers a price, a feeling and the speaker's goal."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from importlib.resources import files
from operator import mul
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist

import rsa_pyro as rsa
from rsa_pyro.core.table import as_table
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.options import require_choice
from rsa_pyro.suite.prices import Prices, trial_numbers
from rsa_pyro.suite.ratings import mean_by

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GOALS = {"price": 1, "rough price": 1, "price and affect": 1, "rough price and affect": 1, "affect": 2}
_RATER = ("participant", "trial")


def _goals(*names: str) -> dict[str, Any]:
    return {"goals": dict.fromkeys(names, 1)}


@dataclass(frozen=True)
class Hyperbole(rsa.Model):
    """Someone says what an item cost, and may mean the exact price, the rough one, or that it felt expensive.

    Args:
        goals: the prior weight of each thing that the speaker may want to convey.
        flat_prices: ignore the elicited price prior.
        flat_affect: one probability of affect at every price, in place of the elicited ones.
        equal_cost: sharp numbers cost no more than round ones.
        smoothing: what is added to each normalised slider, since a Dirichlet cannot give 0.
    """

    goals: Mapping[str, float] = field(default_factory=GOALS.copy)
    flat_prices: bool = False
    flat_affect: float | None = None
    equal_cost: bool = False
    smoothing: float = 0.01

    name = "hyperbole"
    tables: ClassVar = {
        "interpretation": rsa.Columns(
            ("item", "utterance", "price", "rating"),
            _RATER,
            numbers=("utterance", "price", "rating"),
            answers=("price", "rating"),
            gaps=("rating",),
            needed=False,
        ),
        "affect": rsa.Columns(
            ("item", "utterance", "price", "affect"),
            _RATER,
            numbers=("utterance", "price", "affect"),
            answers=("affect",),
            gaps=("affect",),
            needed=False,
        ),
        "price_prior": rsa.Columns(
            ("item", "price", "rating"), _RATER, ("price", "rating", "rounded"), answers=(), gaps=("rating",)
        ),
        "affect_prior": rsa.Columns(
            ("item", "price", "affect"), numbers=("price", "affect"), answers=(), gaps=("affect",)
        ),
    }
    variants: ClassVar = {
        "full": {},
        "literal": _goals("price"),
        "no-affect": _goals("price", "rough price"),
        "no-approximation": _goals("price", "price and affect", "affect"),
        "flat-prices": {"flat_prices": True},
        "flat-affect": {"flat_affect": 0.1},
        "equal-cost": {"equal_cost": True},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.goals, Mapping) or not self.goals:
            raise InputError('Give each goal a weight, as in goals={"price": 1, "affect": 2}.')
        for name, weight in self.goals.items():
            if name not in GOALS:
                raise InputError(f"There is no goal {name!r}. {suggest(name, GOALS)}")
            if not isinstance(weight, int | float) or not 0 < weight < math.inf:
                raise InputError(f"The weight of the goal {name!r} must be a positive number, not {weight!r}.")
        if self.flat_affect is not None and not (isinstance(self.flat_affect, float) and 0 < self.flat_affect < 1):
            raise InputError(f"flat_affect must be a probability between 0 and 1, not {self.flat_affect!r}.")
        require_choice("flat_prices", self.flat_prices, (False, True))
        require_choice("equal_cost", self.equal_cost, (False, True))

    @classmethod
    def example(cls) -> rsa.Example:
        folder = files("rsa_pyro.suite") / "examples"
        return rsa.Example(
            {name: str(folder / f"hyperbole_{name}.csv") for name in cls.tables},
            "Simulated ratings of what a pizza and a bicycle cost, with cost ratio 3, exponent 0.6, concentration 50, "
            "lapse 0.3 and noise 0.15.",
        )

    def agents(self, price_prior: Any, affect_prior: Any) -> Agents:
        """The model for these elicited priors, to be queried without any responses."""
        return Agents(self, self._prices(**self.read({"price_prior": price_prior, "affect_prior": affect_prior})))

    def _prices(self, price_prior: pd.DataFrame, affect_prior: pd.DataFrame) -> Prices:
        return Prices(price_prior, affect_prior, skip_empty=self.skip_empty)

    def prepare(  # type: ignore[override]
        self,
        price_prior: pd.DataFrame,
        affect_prior: pd.DataFrame,
        interpretation: pd.DataFrame | None = None,
        affect: pd.DataFrame | None = None,
    ) -> Callable[[], None]:
        if interpretation is None and affect is None:
            raise InputError("hyperbole needs responses to fit: the table 'interpretation', 'affect' or both.")
        agents = Agents(self, self._prices(price_prior, affect_prior))
        heard = None if interpretation is None else agents.prices.with_rounded(interpretation, "utterance")
        observe = partial(rsa.observe, skip_empty=self.skip_empty)

        def program() -> None:
            ratio = pyro.sample("cost_ratio", dist.LogNormal(0.0, 1.0)) if agents.weighs_cost else 1.0
            exponent = pyro.sample("exponent", dist.LogNormal(-0.5, 1.0))
            listener = agents.listener(ratio).marginal("price", "affect")
            if heard is not None:
                sliders = rsa.Sliders(pyro.sample("concentration", dist.LogNormal(2.5, 1.5)), smoothing=self.smoothing)
                lapse = pyro.sample("lapse", dist.Beta(1.0, 3.0))
                prices = agents.price_ratings(listener, exponent)
                observe("interpretation", prices, heard, sliders, lapse=lapse, columns={"response": "rating"})
            if affect is not None:
                slider = rsa.Slider(pyro.sample("noise", dist.LogNormal(-1.5, 1.0)))
                ratings = agents.affect_ratings(listener, exponent)
                observe("affect", ratings, affect, slider, columns={"response": "affect"})

        return program

    def stored(self, tables: dict[str, pd.DataFrame], used: set[str]) -> dict[str, pd.DataFrame]:
        """Trials are numbered afresh, so that they can be told apart without the participants' names."""
        return super().stored({name: rows.assign(trial=trial_numbers(rows)) for name, rows in tables.items()}, used)

    def statistics(self) -> Mapping[str, rsa.Statistic]:
        return {
            "mean halo score": rsa.Statistic("interpretation", lambda trials: halo_scores(trials).mean(), optional=True)
        }

    def figures(self, fit: rsa.Fit) -> Iterator[tuple[Figure, str]]:
        from rsa_pyro.plots import hyperbole as plots

        prices = self._prices(fit.tables["price_prior"], fit.tables["affect_prior"])
        yield plots.plot_priors(prices.to_frame()), "The elicited priors, which the model takes as fixed."
        check = fit.check(by=["item", "utterance", "price"])
        cells = check.cells.join(check.labels.astype({"utterance": float, "price": float}))
        if len(own := cells[cells["site"] == "interpretation"]):
            yield (
                plots.plot_readings(readings(own, prices)),
                "How each number is read: as exact, as a price near it, or as exaggerating or understating the price.",
            )
        if len(own := cells[cells["site"] == "affect"]):
            yield (
                plots.plot_affect(affect_by_kind(own, prices)),
                "How likely the speaker is to find the price expensive, after stating it and after exaggerating it.",
            )


class Agents:
    """A `Hyperbole` model on one set of prices. Parameters may be numbers or batches."""

    def __init__(self, model: Hyperbole, prices: Prices) -> None:
        self.prices = prices
        item, price, utterance, affect = prices.item, prices.price, prices.utterance, prices.affect
        projections: dict[str, Callable[..., Any]] = {
            "price": lambda price: price,
            "rough price": lambda item, price: prices.rounded[item, price],
            "price and affect": lambda price, affect: (price, affect),
            "rough price and affect": lambda item, price, affect: (prices.rounded[item, price], affect),
            "affect": lambda affect: affect,
        }
        self._goal = rsa.Question("goal", {name: projections[name] for name in model.goals}, price, affect, item)
        expensive = prices.expensive if model.flat_affect is None else model.flat_affect
        self._affect_prior = rsa.prior(affect, {0: 1 - expensive, 1: expensive})
        meaning = rsa.tabulate(lambda utterance, price: utterance == price, utterance, price)
        # Under a flat prior, a price that nobody expected can still be said.
        self._literal = rsa.LiteralListener(
            meaning, hears=utterance, prior=_joint(rsa.uniform(price), self._affect_prior)
        )
        price_prior = rsa.uniform(price) if model.flat_prices else prices.price_prior
        self._prior = _joint(price_prior, self._affect_prior, rsa.prior(self._goal, dict(model.goals)))
        self._sharp = rsa.tabulate(
            lambda utterance, item: prices.rounded[item, utterance] != utterance, utterance, item
        )
        # A speaker who must convey the exact price has no choice of number.
        has_choice = bool(model.goals.keys() - {"price", "price and affect"})
        self.weighs_cost = has_choice and not model.equal_cost and bool(self._sharp.tensor.any())

    def listener(self, cost_ratio: Any) -> rsa.Conditional:
        """L1(price, affect, goal | utterance, item). A sharp number is `cost_ratio` times less likely to be said."""
        ease = (-self._sharp).exp().tempered(as_table(cost_ratio).log().plain()) if self.weighs_cost else None
        return rsa.Listener(rsa.Speaker(self._literal, prior=ease, question=self._goal), prior=self._prior)

    def price_ratings(self, listener: rsa.Conditional, exponent: Any) -> rsa.Conditional:
        """The share of the sliders that each price gets. The exponent applies before affect is summed out."""
        states = listener.marginal("price", "affect")
        return states.tempered(exponent).normalize("price", "affect", name=listener.name).marginal("price")

    def affect_ratings(self, listener: rsa.Conditional, exponent: Any) -> rsa.Table:
        """The rating of affect, given the utterance and the true price.

        Where the listener holds that price impossible, the utterance tells it nothing, and its prior stands.
        """
        told = listener.marginal("price", "affect").given("price")
        belief = told.plain() + (1 - told.possible()) * self._affect_prior
        return belief.tempered(exponent).normalize("affect").at(affect=1)


def _joint(*priors: rsa.Conditional) -> rsa.Conditional:
    return reduce(mul, priors)


def halo_scores(trials: pd.DataFrame) -> pd.Series:
    """For each sharp number and its round neighbour, how much more exactly the sharp one is taken.

    A number's exactness is the mean `response` at that price, less that at its neighbour's. `trials` also has `item`,
    `utterance`, `price`, and `rounded`, the round number near the utterance. Both numbers must have been said.
    """
    cells = trials.groupby(["item", "utterance", "rounded", "price"], observed=True)["response"].mean()
    mean = cells.droplevel("rounded").to_dict()
    scores = {
        (item, sharp): mean[item, sharp, sharp]
        - mean[item, sharp, near]
        - mean[item, near, near]
        + mean[item, near, sharp]
        for item, sharp, near, price in cells.index
        if sharp == price != near and (item, near, sharp) in mean
    }
    return pd.Series(scores, dtype=float)


def _kinds(cells: pd.DataFrame, prices: Prices) -> np.ndarray:
    said, paid = (prices.with_rounded(cells, name)["rounded"] for name in ("utterance", "price"))
    cases = {"exact": cells["utterance"] == cells["price"], "near": said == paid, "exaggerated": said > paid}
    return np.select(list(cases.values()), list(cases), "understated")


def readings(cells: pd.DataFrame, prices: Prices) -> pd.DataFrame:
    """The `observed` and `predicted` share of each `reading` of each utterance, from the cells of a check."""
    keys = [cells["item"], cells["utterance"], pd.Categorical(_kinds(cells, prices))]
    shares = cells.groupby(keys, observed=True)[["observed", "predicted"]].sum()
    return shares.rename_axis(["item", "utterance", "reading"]).reset_index()


def affect_by_kind(cells: pd.DataFrame, prices: Prices) -> pd.DataFrame:
    """The mean `observed` and `predicted` affect at each round `price`, by the `kind` of utterance."""
    kind = pd.Series(_kinds(cells, prices), index=cells.index).replace(["exact", "near"], "literal")
    rows = prices.with_rounded(cells, "price").assign(kind=kind, count=cells["trials"])
    means = {name: mean_by(rows, ["item", "rounded", "kind"], name) for name in ("observed", "predicted")}
    return pd.DataFrame(means).rename_axis(["item", "price", "kind"]).reset_index()
