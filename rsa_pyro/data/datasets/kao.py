"""How people understand "it cost 10,000 dollars"."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from rsa_pyro.data.datasets.download import fetch, read_columns, same

# The published model's affect priors come from the first 29 of the 30 people.
_LAST_AFFECT_RATER = 29


@dataclass(frozen=True)
class Kao2014:
    """Each table starts with `participant` (counted anew in each), `trial` and `item`. Ratings run from 0 to 1.

    A sharp `price` or `utterance` is coded as its round neighbour plus 1, whichever number was shown.

    Attributes:
        price_prior: the `rating` of each `price`. A trial's ten ratings sum to 1.
        affect_prior: `affect`, how likely a buyer is to find that `price` expensive.
        interpretation: the `rating` of each `price` after `utterance`, summing to 1 within a trial. The trial's one
            `affect` rating stands in all ten rows.
        affect: `affect`, given the `utterance` and the `price` that was paid.
    """

    price_prior: pd.DataFrame
    affect_prior: pd.DataFrame
    interpretation: pd.DataFrame
    affect: pd.DataFrame
    citation: ClassVar[str] = (
        "Kao, Wu, Bergen & Goodman (2014). Nonliteral understanding of number words. PNAS 111(33), 12002-12007."
    )


def kao2014() -> Kao2014:
    """The four experiments of Kao et al. (2014)."""
    rating, affect = {"rating": "stateProb"}, {"affect": "affectProb"}
    price, both = {"price": "state"}, {"utterance": "utterance", "price": "state"}
    affect_prior = _read("experiment3b-raw.csv", price, affect)
    return Kao2014(
        price_prior=_read("experiment3a-normalized.csv", price, rating),
        affect_prior=affect_prior[affect_prior["participant"] <= _LAST_AFFECT_RATER].reset_index(drop=True),
        interpretation=_read("experiment1-normalized.csv", both, rating | affect),
        affect=_read("experiment2-raw.csv", both, affect),
    )


def _read(file: str, amounts: dict[str, str], ratings: dict[str, str]) -> pd.DataFrame:
    rounded = {ours: f"{theirs}Rounded" for ours, theirs in amounts.items()}
    table = read_columns(
        fetch("kao2014", file),
        text={"item": "domain", **same(*(f"{theirs}Type" for theirs in amounts.values()))},
        integers={"participant": "workerID", "trial": "order", **rounded},
        numbers=ratings,
    )
    for ours, theirs in amounts.items():
        table[ours] += table[f"{theirs}Type"] == "sharp"
    return table[["participant", "trial", "item", *amounts, *ratings]]
