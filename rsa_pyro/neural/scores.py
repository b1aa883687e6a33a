"""Tables of a listener's predictions, and what their rounds may be called."""

import json

import numpy as np
import pandas as pd

from rsa_pyro.data.table import is_missing
from rsa_pyro.data.text import clean, counted, name_key
from rsa_pyro.neural.corpus import Corpus

_ALL, _UNSEEN, _MISSING = "all", "(not trained on)", "(missing)"


def accuracies(predictions: pd.DataFrame, groups: pd.Series | None = None) -> pd.DataFrame:
    parts = [(_ALL, predictions)]
    if groups is not None:
        for name, part in predictions.groupby(_labels(groups)):
            parts.append((f"{groups.name} = {name}" if name == _ALL else str(name), part))
    seen = np.asarray(predictions.get("trained_on", False))
    if seen.any() and not seen.all():
        parts.append((_UNSEEN, predictions[~seen]))
    counts = ["trained_on"] if seen.any() else []
    rows = [
        {"rounds": len(part), **part[counts].sum(), **part.filter(["L0", "L1", "human"]).mean()} for _, part in parts
    ]
    return pd.DataFrame(rows, pd.Index([name for name, _ in parts], name="group" if groups is None else groups.name))


def _labels(groups: pd.Series) -> np.ndarray:
    """Values that differ only in letter case or spacing all take the first spelling."""
    spellings: dict[str, str] = {}
    labels = [spellings.setdefault(name_key(value), clean(str(value))) for value in groups]
    return np.where(is_missing(groups, words=["none"]), _MISSING, np.array(labels, dtype=object))


def overlap(summary: pd.DataFrame) -> str | None:
    """A caution, if `accuracies` scored rounds that the listener had learned from."""
    if "trained_on" not in summary:
        return None
    seen, rounds = (int(summary[name].iloc[0]) for name in ("trained_on", "rounds"))
    rest = f"The row {_UNSEEN} scores the others." if seen < rounds else "Score other rounds to measure that."
    return (
        f"The model was trained on {seen:,} of the {counted(rounds, 'round')} scored here, or on copies of them, "
        f"so the accuracy does not show how it does on new rounds. {rest}"
    )


def described(predictions: pd.DataFrame, corpus: Corpus, groups: pd.Series | None = None) -> pd.DataFrame:
    """Predictions beside the rounds of a file. Its other columns may be personal, and are left out."""
    columns = {
        "row": corpus.info.index,
        "utterance": corpus.utterances,
        "objects": [each if isinstance(each, str) else json.dumps(each) for each in corpus.column("objects")],
        "target": corpus.targets.numpy(),
    }
    if "split" in corpus.info:
        columns["split"] = corpus.info["split"].to_numpy()
    if groups is not None and groups.name != "objects":
        is_taken = groups.name == "row" or groups.name in predictions
        columns[f"by {groups.name}" if is_taken else str(groups.name)] = _labels(groups)
    return pd.DataFrame(columns | {str(name): column.to_numpy() for name, column in predictions.items()})
