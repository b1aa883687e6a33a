"""Endorsement of generics, habituals and causals, and the priors that were elicited for them."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from rsa_pyro.data.datasets.download import fetch, read_columns, same

_PARTICIPANT = {"participant": "workerid"}
_SENTENCE = {"category": "Category", "property": "Property"}
_PER_YEAR = {
    "week": 52,
    "2 weeks": 26,
    "month": 12,
    "2 months": 6,
    "6 months": 2,
    "year": 1,
    "2 years": 0.5,
    "5 years": 0.2,
}
# These people answered the numeric check rightly, in a form that its automatic scoring missed.
_PASSED_AFTER_ALL = [24, 48, 62, 94, 106, 110, 111, 112, 113, 116, 125, 132, 145, 155, 158]
_SINGULAR_VERBS = {"are": "is", "have": "has", "carry": "carries", "dont": "doesn't"}
_SINGULAR_NOUNS = {"manes": "a mane", "pouches": "a pouch"}


@dataclass(frozen=True)
class Tessler2019:
    """People who failed an attention check are left out. `participant` is counted anew in each table.

    `response` is 1 for agreement and 0 otherwise. Shares run from 0 to 1 and are as given: exact 0s and 1s remain.

    Attributes:
        generics: the `response` to each `sentence`, with its `category` and `property`.
        generics_priors: the rated `prevalence` of a `property` in a `category`.
        generics_cues: for each `sentence`, `cue_validity` is the share of people who named its category when given
            its property. `property_cue_validity` is the published form, which is the same for all of a property.
        habituals: the `response` to an `item` done three times in `time_period`, which is `rate` times a year.
        habituals_priors: by `item` and the `gender` asked about, the `share` who ever did it and their yearly `rate`.
        causals: the `response` to a cause of strength `prevalence`, after seeing a `distribution` of other causes.
        causals_priors: the `prevalence` expected of a new cause, by `distribution`.
    """

    generics: pd.DataFrame
    generics_priors: pd.DataFrame
    generics_cues: pd.DataFrame
    habituals: pd.DataFrame
    habituals_priors: pd.DataFrame
    causals: pd.DataFrame
    causals_priors: pd.DataFrame
    citation: ClassVar[str] = (
        "Tessler & Goodman (2019). The language of generalization. Psychological Review 126(3), 395-436."
    )


def tessler2019() -> Tessler2019:
    """Studies 1, 2a, 2b and 3 of Tessler & Goodman (2019)."""
    generics = _endorsements(
        "truth-judgments-n100.csv", "truth-judgments_catch-trials.csv", same("sentence") | _SENTENCE
    )
    priors = _read("generics-prior-trials-n57.csv", _SENTENCE, same("prevalence"))
    habituals = _endorsements(
        "habituals-endorsement.csv",
        "habituals-endorsement-catch_trials.csv",
        {"item": "habitual", **same("time_period")},
    )
    return Tessler2019(
        generics=generics,
        generics_priors=priors.assign(prevalence=priors["prevalence"] / 100),
        generics_cues=_cues(generics),
        habituals=habituals.assign(rate=3 * habituals["time_period"].map(_PER_YEAR)),
        habituals_priors=_habituals_priors(),
        causals=_causals(),
        causals_priors=_passed_causal_checks("prior", {"prevalence": "response"}, _PASSED_AFTER_ALL),
    )


def _read(file: str, text: dict[str, str], numbers: dict[str, str]) -> pd.DataFrame:
    return read_columns(fetch("tessler2019", file), text, _PARTICIPANT, numbers)


def _only(table: pd.DataFrame, participants: pd.Series) -> pd.DataFrame:
    return table[table["participant"].isin(participants)].reset_index(drop=True)


def _endorsements(file: str, checks_file: str, text: dict[str, str]) -> pd.DataFrame:
    checks = _read(checks_file, {}, same("pass"))
    table = _only(_read(file, text | same("response"), {}), checks["participant"][checks["pass"] == 1])
    return table.assign(response=(table["response"] == "agree-key").astype(int))


def _singular(predicate: str) -> str:
    verb, rest = predicate.split(" ", 1)
    return f"{_SINGULAR_VERBS.get(verb, verb + 's')} {_SINGULAR_NOUNS.get(rest, rest)}"


def _cues(generics: pd.DataFrame) -> pd.DataFrame:
    named = _read("cue-validity-2-freeProduction-trials.csv", same("property", "response"), same("targetMention"))
    sentences = generics[["sentence", *_SENTENCE]].drop_duplicates(ignore_index=True)
    answers = [named[named["property"] == _singular(predicate)] for predicate in sentences["property"]]
    kinds = sentences["category"].str.lower().str.removesuffix("s")
    return sentences.assign(
        cue_validity=[(given["response"] == kind).mean() for given, kind in zip(answers, kinds, strict=True)],
        property_cue_validity=[given["targetMention"].mean() for given in answers],
    )


def _habituals_priors() -> pd.DataFrame:
    tables = []
    for gender in ("men", "women"):
        numbers = {name: f"{name}_{gender}" for name in ("nPersons", "comparisonNum", "nInstances")}
        table = _read("habituals-priors.csv", {"item": "item", "period": f"comparisonTime_{gender}"}, numbers)
        share, rate = table["nPersons"] / table["comparisonNum"], table["nInstances"] * table["period"].map(_PER_YEAR)
        tables.append(table[["participant", "item"]].assign(gender=gender, share=share, rate=rate))
    return pd.concat(tables, ignore_index=True)


def _passed_causal_checks(experiment: str, numbers: dict[str, str], passed_after_all: list[int]) -> pd.DataFrame:
    checks = _read(f"causals-8-{experiment}-catch_trials.csv", {}, same("pass_numeric", "pass_story"))
    numeric = (checks["pass_numeric"] == 1) | checks["participant"].isin(passed_after_all)
    table = _read(f"causals-8-{experiment}-trials.csv", same("distribution"), numbers)
    return _only(table, checks["participant"][numeric & (checks["pass_story"] == 1)])


def _causals() -> pd.DataFrame:
    numbers = {"prevalence": "frequency", "response": "response"}
    weak, strong = (_passed_causal_checks(experiment, numbers, []) for experiment in ("20", "70"))
    # Both files count their people from 0.
    strong["participant"] += weak["participant"].max() + 1
    table = pd.concat([weak, strong], ignore_index=True)
    return table.assign(prevalence=table["prevalence"] / 100, response=table["response"].astype(int))
