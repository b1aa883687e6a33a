"""The amounts that each item can have, and people's elicited priors over them and over affect."""

from __future__ import annotations

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from rsa_pyro.core.variable import show
from rsa_pyro.data.table import refuse, source_name
from rsa_pyro.data.text import name_key
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.labels import distinct, label_positions, require_one_spelling
from rsa_pyro.suite.displays import recode
from rsa_pyro.suite.ratings import answered, mean_by, require_filled, require_shares


class Prices:
    """The variables of the hyperbole model, as the table of price priors lists them, and the two priors.

    Attributes:
        rounded: the round number that each (item, price) stands near.
        price_prior: P(price | item).
        expensive: P(affect = 1 | price, item), shared by the prices near one round number.
    """

    def __init__(self, price_prior: pd.DataFrame, affect_prior: pd.DataFrame, *, skip_empty: bool = False) -> None:
        require_filled(price_prior, "item")
        spellings: dict[str, str] = {}
        items = recode(price_prior["item"], lambda cell: spellings.setdefault(name_key(cell), show(cell)))
        rows = price_prior.assign(item=items)
        self.rounded = _rounded(rows)
        self.item = rsa.Variable("item", sorted(spellings.values()))
        listed = {item: sorted(price for own, price in self.rounded if own == item) for item in self.item}
        self.price = rsa.Variable("price", listed, within=self.item)
        self.utterance = rsa.Variable("utterance", listed, within=self.item)
        self.affect = rsa.Variable("affect", [0, 1])

        # Where sets of ratings can be told apart, one with a gap goes whole, since it cannot be scaled to sum to 1.
        in_sets = "participant" in rows or "trial" in rows
        sets = distinct(trial_numbers(rows), items.codes, size=len(rows))[0] if in_sets else None
        kept = answered(rows, ["rating"], "price prior", skip=skip_empty, trial_of_row=sets)
        if len(kept) < len(rows):
            rated = pd.MultiIndex.from_frame(rows[["item", "price"]]).isin(kept.set_index(["item", "price"]).index)
            refuse(rows, "price", ~rated, "has no rating left once trials with an empty one are skipped. Add some.")
        rows, affect_prior = kept, answered(affect_prior, ["affect"], "affect prior", skip=skip_empty)
        ratings = mean_by(rows.assign(rating=_normalised(rows)), ["item", "price"], "rating")
        self.price_prior = rsa.prior(self.price, lambda item, price: ratings.get((item, price), 0), given=self.item)

        require_shares(affect_prior, "affect")
        affects = mean_by(self.with_rounded(affect_prior, "price"), ["item", "rounded"], "affect")
        for (item, price), near in self.rounded.items():
            if (item, near) not in affects:
                raise InputError(f"{source_name(affect_prior)} has no rating for {item} at {show(price)}. Add one.")
        self.expensive = rsa.tabulate(
            lambda item, price: affects[item, self.rounded[item, price]], self.price, self.item
        )

    def with_rounded(self, frame: pd.DataFrame, column: str) -> pd.DataFrame:
        """The table with its items spelled as here, and the round number near `column` as `rounded`."""
        items = label_positions(frame, "item", self.item, None)
        slots = label_positions(frame, column, self.price, items)
        rounded = rsa.tabulate(lambda price, item: self.rounded[item, price], self.price, self.item)
        return frame.assign(
            item=pd.Categorical.from_codes(items, list(self.item)),
            rounded=rounded.to_tensor(self.price, self.item).numpy()[slots, items],
        )

    def to_frame(self) -> pd.DataFrame:
        """A row for each `item` and `price`, with its `probability` and that of `affect`."""
        chance, affect = (table.to_tensor(self.price, self.item) for table in (self.price_prior, self.expensive))
        rows = [
            (item, price, float(chance[slot, at]), float(affect[slot, at]))
            for at, item in enumerate(self.item)
            for slot, price in enumerate(self.price.tallies[at])
        ]
        return pd.DataFrame(rows, columns=["item", "price", "probability", "affect"])


def trial_numbers(frame: pd.DataFrame) -> np.ndarray:
    """One number for each combination of `participant` and `trial`, whichever the table has."""
    names = [name for name in ("participant", "trial") if name in frame]
    for name in names:
        require_one_spelling(frame, name)
    return distinct(*(recode(frame[name], show).codes for name in names), size=len(frame))[0]


def _rounded(rows: pd.DataFrame) -> dict[tuple[str, float], float]:
    keys = list(zip(rows["item"], rows["price"], strict=True))
    if "rounded" not in rows:
        tens = {(item, price): round(price, -1) for item, price in keys}
        unclear = np.array(
            [abs(price - tens[item, price]) == 5 or (item, tens[item, price]) not in tens for item, price in keys]
        )
        advice = "Add a column 'rounded' that gives each price its round neighbour, or itself if it is round."
        refuse(rows, "price", unclear, f"is not close to a multiple of 10 that this item has. {advice}")
        return tens
    near = rows["rounded"].tolist()
    rounded = dict(zip(keys[::-1], near[::-1], strict=True))
    clash = np.array([rounded[key] != value for key, value in zip(keys, near, strict=True)])
    refuse(rows, "rounded", clash, "differs from an earlier row with this item and price. Give them one value.")
    unlisted = np.array([(item, value) not in rounded for (item, _), value in zip(keys, near, strict=True)])
    refuse(rows, "rounded", unlisted, "is not a price of this item. Give the round price that this one stands near.")
    return rounded


def _normalised(rows: pd.DataFrame) -> np.ndarray:
    """People use sliders on scales of their own, so each full set is scaled to sum to 1. Parts of sets cannot be."""
    refuse(rows, "rating", rows["rating"] < 0, "is negative. A rating must be 0 or more.")
    sets = rows.groupby([trial_numbers(rows), rows["item"].array], observed=True)
    in_item = rows.groupby("item", observed=True)["price"].transform("nunique").to_numpy()
    if not all((sets["price"].transform(how).to_numpy() == in_item).all() for how in ("size", "nunique")):
        rsa.note(
            "The price priors are not full sets of ratings by participant or trial, so they are averaged as given."
        )
        return rows["rating"].to_numpy()
    totals = sets["rating"].transform("sum").to_numpy()
    refuse(rows, "item", totals == 0, "has every price rated 0 in this trial. Remove the trial.")
    return rows["rating"].to_numpy() / totals
