"""Descriptions of one grid of nine colours among three."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd

from rsa_pyro.data.datasets.corpus import BETWEEN_MESSAGES, COLUMNS, ColourCorpus, corpus
from rsa_pyro.data.files import read_bytes
from rsa_pyro.errors import InputError

CITATION = "McDowell & Goodman (2019). Learning from Omission. Proceedings of ACL, 619-628."


def mcdowell2019(path: str | os.PathLike[str] | None = None) -> ColourCorpus:
    """The colour grids of McDowell & Goodman (2019), from a JSON Lines file with one round a line.

    There is no download. Without `path`, it reads mcdowell2019/colorGrids.jsonl in $RSA_PYRO_DATA.
    """
    if path is None:
        if not (folder := os.environ.get("RSA_PYRO_DATA")):
            raise InputError(
                "The colour grids have no download. Give the path of colorGrids.jsonl, "
                "or set RSA_PYRO_DATA to a folder that holds mcdowell2019/colorGrids.jsonl."
            )
        path = Path(folder, "mcdowell2019", "colorGrids.jsonl")
    file = Path(path).expanduser()
    rows, grids = [], []
    for number, line in enumerate(read_bytes(file).splitlines(), 1):
        if not line.strip():
            continue
        try:
            played = json.loads(line)
            order = played["speakerOrder"]
            said = [text for role, text in played["messages"] if role == "speaker"]
            names = [played[key] for key in ("gameid", "roundNum", "split", "condition")]
            positions = [order.index(played[key]) for key in ("target", "clicked")]
            # The file holds no message from after the click.
            rows.append([*names, BETWEEN_MESSAGES.join(said), len(said), *positions, 0])
            grids.append(np.array(played["objs"], dtype=int)[order].reshape(3, 9, 3))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{file.name}, line {number} is not a round of the colour grids ({type(error).__name__}: {error}). "
                "docs/data.md gives the format."
            ) from error
    if not rows:
        raise InputError(f"{file.name} is empty.")
    return corpus(pd.DataFrame(rows, columns=COLUMNS), np.stack(grids), CITATION)
