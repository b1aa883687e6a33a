"""A user's corpus, from JSON Lines or from a table, and tables of named objects' features."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsa_pyro.data.files import read_bytes
from rsa_pyro.data.location import ROW
from rsa_pyro.data.memory import require_memory
from rsa_pyro.data.table import TableSource, as_counts, as_numbers, locate, read_table, refuse, source_name
from rsa_pyro.data.text import clean, name_key
from rsa_pyro.errors import InputError, TooLargeError, suggest
from rsa_pyro.neural.corpus import Corpus
from rsa_pyro.neural.objects import Encoder, checked_positions, encode_contexts

_REQUIRED = ("utterance", "objects", "target")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("dev", "development", "val", "valid", "validation"), "dev"
)
_MISSING = ("", "na", "n/a", "nan", "null", "none")
_MOST_COUNTED = 1_000_000
# What a column without a name is called by our reader, by pandas and by readr.
_UNNAMED = re.compile(r"\(column \d+\)|unnamed: [\d.]+|\.\.\.\d+")
_EXAMPLE = '{"utterance": "dark blue", "objects": ["navy", "skyblue"], "target": 0}'


def read_corpus(source: TableSource, *, encoder: Encoder | None = None) -> Corpus:
    """Read rounds from JSON Lines (.jsonl), or from a CSV, TSV or xlsx file or a DataFrame.

    Each has an `utterance`, its `objects` (in a table, with | between them) and the `target`: a position from 0, or
    the object itself. `split`, `clicked` and `count`, the times that the round was played, are optional. `info` keeps
    the objects as written and the other columns, indexed by the file's rows.
    """
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() in (".jsonl", ".ndjson", ".json"):
        frame, where = _read_lines(Path(source).expanduser())
    else:
        frame = read_table(source, required=_REQUIRED, optional=["split", "clicked", "condition", "count"])

        def where(row: int) -> str:
            return locate(frame, frame.index[row])

    written = [
        [clean(each) for each in cell.split("|")] if isinstance(cell, str) else cell for cell in frame["objects"]
    ]
    contexts = encode_contexts(written, encoder, where)
    info = frame.drop(columns=["utterance", "target", "count"], errors="ignore")
    if "split" in info:
        info["split"] = [_split(cell, where(row)) for row, cell in enumerate(info["split"])]
    if "clicked" in info:
        known = np.array([name_key(cell) not in _MISSING for cell in info["clicked"]])
        clicks = _positions(np.where(known, info["clicked"].astype(object), 0), written, "click", where)
        info["clicked"] = np.where(known, checked_positions(clicks, contexts.present, "click", where), np.nan)
    targets = _positions(frame["target"], written, "target", where)
    corpus = replace(Corpus.of(list(frame["utterance"]), contexts, targets, encoder=encoder, where=where), info=info)
    return _repeated(corpus, frame) if "count" in frame else corpus


def _repeated(corpus: Corpus, frame: pd.DataFrame) -> Corpus:
    """Each round as many times as its `count`."""
    counts = as_counts(frame.assign(count=frame["count"].map(str, na_action="ignore")), "count").to_numpy()
    total, source, remedy = counts.sum(dtype=float), source_name(frame), "Scale the counts down."
    if not total:
        raise InputError(f"{source}: every count is 0. Give the number of times that each round was played.")
    if total > max(_MOST_COUNTED, len(corpus)):
        raise TooLargeError(f"{source}: the counts add up to {total:,.0f}; the limit is {_MOST_COUNTED:,}. {remedy}")
    require_memory(total * corpus.contexts.features[0].nbytes, f"Repeating the rounds of {source}", remedy)
    return corpus[np.repeat(np.arange(len(corpus)), counts)]


def _split(cell: object, where: str) -> str:
    if name_key(cell) not in _SPLITS:
        raise InputError(f"{where}: the split is {cell!r:.40}. Write train, dev or test.")
    return _SPLITS[name_key(cell)]


def _positions(cells: Any, contexts: Sequence[Any], what: str, where: Callable[[int], str]) -> list[Any]:
    return [
        position_in(context, cell, f"{where(row)}: the {what}")
        for row, (context, cell) in enumerate(zip(contexts, cells, strict=True))
    ]


def position_in(objects: Sequence[Any], written: Any, what: str) -> Any:
    """The position that is written as a number, or as one of the objects. Anything else comes back as it is."""
    named = [at for at, each in enumerate(objects) if name_key(each) == name_key(written)]
    if (position := _whole_number(text := name_key(written))) is None:
        exact = [at for at in named if str(objects[at]) == str(written)]
        return (exact or named or [written])[0]
    if named and position not in named and position in range(len(objects)):
        raise InputError(
            f"{what}, {text}, could be a position or the object {text}. "
            "Give the objects names that are not whole numbers, or write their features with decimals."
        )
    return named[0] if named and position not in named else position


def _whole_number(text: str) -> int | None:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def _read_lines(path: Path) -> tuple[pd.DataFrame, Callable[[int], str]]:
    rounds, numbers = [], []
    for number, line in enumerate(read_bytes(path).splitlines(), 1):
        if not line.strip():
            continue
        place = f"{path.name}, line {number}"
        try:
            fields = json.loads(line.decode("utf-8-sig"))
        except UnicodeDecodeError as error:
            raise InputError(f"{place}: this is not UTF-8 text. Save it as UTF-8.") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{place} is not JSON ({error}). Put one round on each line, as in {_EXAMPLE}") from error
        if not isinstance(fields, dict):
            raise InputError(f"{place} is not a round. Put one on each line, as in {_EXAMPLE}")
        rounds.append({name_key(name): value for name, value in fields.items()})
        numbers.append(number)
        for name in _REQUIRED:
            if name not in rounds[-1]:
                raise InputError(f"{place} has no {name!r}. Write each round as in {_EXAMPLE}")
    if not rounds:
        raise InputError(f"{path.name} is empty. Put one round on each line, as in {_EXAMPLE}")
    frame = pd.DataFrame(rounds, pd.Index(numbers, name=ROW), dtype=object)
    frame.attrs["source"] = path.name
    return frame, lambda row: f"{path.name}, line {numbers[row]}"


class FeatureTable:
    """An encoder for named objects, from a table with the column `object` and a column for each feature."""

    def __init__(self, source: TableSource) -> None:
        frame = read_table(source, required=["object"])
        self.source = source_name(frame)
        refuse(frame, "object", frame["object"].duplicated(), "has a row already. Keep one row for each object.")
        unnamed = [name for name in frame if _UNNAMED.fullmatch(name_key(name))]
        for name in unnamed:
            if set(map(_whole_number, map(str, frame[name]))) not in ({*range(at, at + len(frame))} for at in (0, 1)):
                raise InputError(
                    f"{self.source}: column {name!r} has no name of its own. "
                    "Name it if it is a feature, and remove it if it labels the rows."
                )
        # By name, so that a model does not depend on the order of the columns.
        columns = sorted(set(frame) - {"object", *unnamed}, key=lambda name: (name_key(name), str(name)))
        if not columns:
            raise InputError(f"{self.source} has no features. Add a column of numbers for each.")
        self.feature_names = tuple(map(name_key, columns))
        self.features = np.stack([as_numbers(frame, name) for name in columns], axis=1)
        self.rows = {str(name): row for row, name in enumerate(frame["object"])}

    def __call__(self, objects: Sequence[Any]) -> np.ndarray:
        names = [clean(str(each)) for each in objects]
        for name in names:
            if name not in self.rows:
                raise InputError(f"{self.source} has no row for the object {name!r}. {suggest(name, self.rows)}")
        return self.features[[self.rows[name] for name in names]]
