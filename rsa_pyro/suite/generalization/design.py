"""Reading the two tables: which properties there are, and what each sentence is about."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from rsa_pyro.core.variable import Lookup, show
from rsa_pyro.data.table import is_missing, refuse, source_name
from rsa_pyro.data.text import counted, lookalikes, name_key
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.labels import distinct, label_positions
from rsa_pyro.fitting.likelihoods import ANSWER
from rsa_pyro.fitting.new_trials import only_fitted, only_new
from rsa_pyro.suite.generalization.ratings import log_rate
from rsa_pyro.suite.generalization.scales import LOG_RATE, PREVALENCE, Scale
from rsa_pyro.suite.ratings import answered

SENTENCE = "sentence"
RATINGS = ("prevalence", "share", "rate")
CASE = "(case)"
"""The column that is added to say which of `Cases` a row is about."""


def scale_of(priors: pd.DataFrame) -> Scale:
    present = set(RATINGS) & set(priors.columns)
    if present not in ({"prevalence"}, {"share", "rate"}):
        raise InputError(
            f"{source_name(priors)} needs either the column 'prevalence' (generics and causals) or both 'share' and "
            f"'rate' (habituals). Its columns are {', '.join(map(str, priors.columns))}. Rename or map them."
        )
    return PREVALENCE if "prevalence" in present else LOG_RATE


def checked(frame: pd.DataFrame, *, percent: bool) -> pd.DataFrame:
    """The table with its shares from 0 to 1."""
    if "rate" in frame:
        refuse(frame, "rate", frame["rate"] < 0, "is negative. Give the number of times a year.")
    whole, shares = 100 if percent else 1, [name for name in ("prevalence", "share") if name in frame]
    advice = "Correct it." if percent else "If both tables are in percent, set the option percent=true."
    for name in shares:
        refuse(frame, name, (frame[name] < 0) | (frame[name] > whole), f"is not between 0 and {whole}. {advice}")
        for rows in (only_fitted(name, frame), only_new(name, frame)) if percent else ():
            if rows[name].max() <= 1:
                complaint = "looks like a share, as no value is above 1, but percent is on. Multiply the column by 100."
                refuse(rows, name, rows[name] % 1 > 0, complaint)
    return frame.assign(**{name: frame[name] / whole for name in shares})


def checked_priors(priors: pd.DataFrame, *, percent: bool, skip_empty: bool) -> pd.DataFrame:
    """Ratings to be skipped go here, before they are averaged. Otherwise `observe` refuses them, unless in a design."""
    return checked(answered(priors, RATINGS, "ratings", skip=True) if skip_empty else priors, percent=percent)


def spelled(frame: pd.DataFrame, column: str) -> np.ndarray:
    """Each row's label, with one spelling for those that differ only in case or spacing. An empty cell is ""."""
    codes, cells = pd.factorize(frame[column], use_na_sentinel=False)
    texts = ["" if pd.isna(cell) else show(cell) for cell in cells]
    uses = np.bincount(codes)
    commonest = {name_key(text): text for _, text in sorted(zip(uses, texts, strict=True))}
    return np.array([commonest[name_key(text)] for text in texts], dtype=object)[codes]


def variable_of(frame: pd.DataFrame, column: str) -> rsa.Variable:
    labels = spelled(frame, column)
    refuse(frame, column, labels == "", f"names no {column}. Fill it in, or remove the row.")
    return rsa.Variable(column, sorted(set(labels), key=name_key))


def properties_of(priors: pd.DataFrame) -> rsa.Variable:
    properties = variable_of(priors, "property")
    rows = label_positions(priors, "property", properties, None)
    is_unrated = np.bincount(rows, _counts(priors))[rows] == 0
    refuse(priors, "property", is_unrated, "has a count of 0 in every row, so it has no prior. Remove those rows.")
    return properties


def _counts(frame: pd.DataFrame) -> np.ndarray:
    return frame["count"].to_numpy(dtype=float) if "count" in frame else np.ones(len(frame))


def group_of(priors: pd.DataFrame, properties: rsa.Variable) -> rsa.Variable | None:
    """The kinds of people that rates were asked about, if there are several."""
    if "group" not in priors:
        return None
    group = variable_of(priors, "group")
    asked = np.zeros((properties.size, group.size))
    np.add.at(asked, tuple(label_positions(priors, v.name, v, None) for v in (properties, group)), _counts(priors))
    for row, column in np.argwhere(asked == 0):
        raise InputError(
            f"{source_name(priors)} has no rating of {properties.values[row]!r} for the group "
            f"{group.values[column]!r}, and a prior averages over all groups. Add some, or remove the column 'group'."
        )
    return group


@dataclass(frozen=True)
class Cases:
    """Trials that are scored at one site, and the distinct things that they ask about."""

    site: str
    variable: rsa.Variable
    trials: pd.DataFrame
    of_trial: np.ndarray
    """Each trial's position on `variable`."""
    properties: Lookup
    level: np.ndarray
    """Each case's stated prevalence or log rate, or its mean rating."""
    ratings: pd.DataFrame | None = None
    """The rows that rate the sentences' own categories, unless their level is stated."""

    def require_no_yes_at_the_bottom(self, scale: Scale) -> None:
        """No threshold lies below the lowest bin, so only a guess can endorse a sentence there."""
        if self.ratings is None:
            trials = only_fitted(self.site, self.trials[scale.positions(self.level)[self.of_trial] == 0])
            trials = trials[_counts(trials) > 0]
            complaint = "endorses a sentence at the bottom of the scale, where it is false. Set the option lapse=true."
            if len(trials) and len(trials := trials[~is_missing(trials["response"])]):
                refuse(trials, "response", rsa.YesNo().read(trials, "response", ANSWER, None) == 1, complaint)

    def cue(self) -> rsa.Table:
        trials = self.trials
        if "cue" not in trials:
            raise InputError(f"{source_name(trials)} has no column 'cue'. Add it, or leave the option cue off.")
        cues = trials["cue"].to_numpy(dtype=float)
        refuse(trials, "cue", np.isnan(cues), "is not a number. Give every trial a cue.")
        own = cues[np.unique(self.of_trial, return_index=True)[1]]
        refuse(trials, "cue", cues != own[self.of_trial], "differs from an earlier trial of the same sentence. Fix it.")
        return rsa.Table(own, self.variable)


def cases_of(trials: pd.DataFrame, priors: pd.DataFrame, properties: rsa.Variable, scale: Scale) -> list[Cases]:
    """Trials that state a prevalence or a rate, and those that leave it to what people know of a category."""
    column = "rate" if scale is LOG_RATE else "prevalence"
    if column not in trials and (scale is LOG_RATE or "category" not in trials):
        needed = "'rate'" if scale is LOG_RATE else "'category' or 'prevalence'"
        raise InputError(f"{source_name(trials)} needs the column {needed}, to say what a sentence is about. Add it.")
    is_stated = trials[column].notna().to_numpy() if column in trials else np.zeros(len(trials), dtype=bool)
    if scale is LOG_RATE or "category" not in trials:
        refuse(trials, column, ~is_stated, f"states no {column}. Fill it in, or remove the row.")
    _match_properties(trials, priors, properties)
    found = []
    if not is_stated.all():
        found.append(_rated(trials[~is_stated], priors, properties))
    if is_stated.any():
        site = "endorsement" if is_stated.all() else "stated endorsement"
        found.append(_stated(site, trials[is_stated], column, properties))
    return found


def _match_properties(trials: pd.DataFrame, priors: pd.DataFrame, properties: rsa.Variable) -> None:
    """A property in one table alone may well be a misspelling."""
    judged, rated = (
        {name_key(label): label for label in each} for each in (variable_of(trials, "property"), properties)
    )
    for key in sorted(judged.keys() - rated.keys()):
        complaint = f"has no rating in {source_name(priors)}. {suggest(judged[key], properties)}"
        refuse(trials, "property", spelled(trials, "property") == judged[key], complaint)
    if unjudged := [rated[key] for key in rated if key not in judged]:
        rsa.note(
            f"No trial is about {len(unjudged):,} of the {len(rated):,} rated properties, such as {unjudged[0]!r}. "
            "Their ratings inform no endorsement. If that is not meant, check the spelling."
        )


def _stated(site: str, trials: pd.DataFrame, column: str, properties: rsa.Variable) -> Cases:
    own, values = label_positions(trials, "property", properties, None), trials[column].to_numpy(dtype=float)
    levels = log_rate(values) if column == "rate" else values
    most = np.exp(LOG_RATE.edges[-1])
    refuse(trials, column, values > most, f"is beyond the scale, which ends at {most:,.0f} times a year. Correct it.")
    of_trial, first = distinct(own, values.round(9), size=len(trials))
    names = np.array(properties.values, dtype=object)[own]
    unit = " a year" if column == "rate" else ""
    labels = [f"{name}, {show(float(value))}{unit}" for name, value in zip(names[first], values[first], strict=True)]
    # Cross-validation by sentence then leaves out a property's trials at every level, and keeps its ratings.
    trials = trials if SENTENCE in trials else trials.assign(**{SENTENCE: names})
    return _cases(site, rsa.Variable("case", labels), trials, of_trial, names[first], levels[first], None)


def _rated(trials: pd.DataFrame, priors: pd.DataFrame, properties: rsa.Variable) -> Cases:
    if "category" not in priors:
        raise InputError(
            f"{source_name(priors)} has no column 'category', so the prevalence in the categories of "
            f"{source_name(trials)} is unknown. Add it, or state each trial's prevalence."
        )
    categories = variable_of(trials, "category")
    kind, own = (label_positions(trials, each.name, each, None) for each in (categories, properties))
    of_trial, first = distinct(own, kind, size=len(trials))
    keys = pd.Index([name_key(label) for label in categories])
    codes, cells = pd.factorize(spelled(priors, "category"))
    rated_kind = keys.get_indexer([name_key(cell) for cell in cells])[codes]
    rated = pd.MultiIndex.from_arrays([label_positions(priors, "property", properties, None), rated_kind])
    of_rating = pd.MultiIndex.from_arrays([own[first], kind[first]]).get_indexer(rated)
    others = priors.assign(category=cells[codes], property=rated.get_level_values(0))[of_rating < 0]
    _mind_other_categories(others, {(at, keys[which]) for at, which in zip(own[first], kind[first], strict=True)})
    ratings, of_rating = priors[of_rating >= 0], of_rating[of_rating >= 0]
    counts = _counts(ratings)
    raters = np.bincount(of_rating, counts, len(first))
    complaint = f"has no rating with this property in {source_name(priors)}. Add some, or state the prevalence."
    refuse(trials, "category", raters[of_trial] == 0, complaint)
    names = np.array(properties.values, dtype=object)[own[first]]
    labels = [f"{categories.values[at]}: {name}" for at, name in zip(kind[first], names, strict=True)]
    means = np.bincount(of_rating, counts * ratings["prevalence"].to_numpy()) / raters
    ratings = ratings.assign(**{CASE: pd.Categorical.from_codes(of_rating, labels)})
    return _cases("endorsement", rsa.Variable(SENTENCE, labels), trials, of_trial, names, means, ratings)


def _mind_other_categories(others: pd.DataFrame, sentences: set[tuple[int, str]]) -> None:
    """Ratings that no sentence claims, with `property` as a position. People name categories freely, so a near miss
    may be another animal, and is not refused."""
    unnamed = (others["category"] == "") & others["property"].isin({at for at, _ in sentences})
    refuse(others, "category", unnamed, "could be a sentence's category or not. Fill it in, if only with 'other'.")
    judged = {key for _, key in sentences}
    meant = {key: lookalikes(key, judged) for key in set(map(name_key, others["category"].unique())) - judged}
    slips = [
        (category, other, size)
        for (at, category), size in others.groupby(["property", "category"]).size().items()
        for other in meant.get(name_key(category), ())
        if (at, other) in sentences
    ]
    if slips:
        examples = ", ".join(dict.fromkeys(f"{category!r} for {other!r}" for category, other, _ in slips[:5]))
        rsa.note(
            f"{counted(sum(size for *_, size in slips), 'row')} of {source_name(others)} may misspell a sentence's "
            f"category, as in {examples}. Until corrected, they inform the property's prior alone."
        )


def _cases(
    site: str,
    variable: rsa.Variable,
    trials: pd.DataFrame,
    of_trial: np.ndarray,
    names: np.ndarray,
    level: np.ndarray,
    ratings: pd.DataFrame | None,
) -> Cases:
    trials = trials.assign(**{CASE: pd.Categorical.from_codes(of_trial, list(variable))})
    return Cases(site, variable, trials, of_trial, Lookup((variable,), names), level, ratings)
