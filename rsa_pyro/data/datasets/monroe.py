"""Descriptions of one colour swatch among three."""

from os import PathLike
from pathlib import Path

import numpy as np

from rsa_pyro.data.datasets.corpus import BETWEEN_MESSAGES, ColourCorpus, corpus
from rsa_pyro.data.datasets.download import fetch, read_columns, same

CITATION = (
    "Monroe, Hawkins, Goodman & Potts (2017). Colors in Context. "
    "Transactions of the Association for Computational Linguistics 5, 325-338."
)
_SWATCHES = ("click", "alt1", "alt2")
# The published splits cut the file, in its own order, at these games.
_FIRST_GAMES = {"1124-1": "train", "2641-2": "dev", "5913-4": "test"}


def monroe2017(path: str | PathLike[str] | None = None) -> ColourCorpus:
    """The rounds of Monroe et al. (2017) in which the speaker wrote something. `path` is a filteredCorpus.csv."""
    colours = [f"{swatch}Col{channel}" for swatch in _SWATCHES for channel in "HSL"]
    places = [f"{swatch}LocS" for swatch in _SWATCHES]
    statuses = [f"{swatch}Status" for swatch in _SWATCHES]
    messages = read_columns(
        fetch("monroe2017", "filteredCorpus.csv") if path is None else Path(path),
        text={"game": "gameid", "text": "contents", **same("condition", "role", *statuses)},
        integers={"round": "roundNum", **same(*colours, *places)},
        numbers=same("msgTime", "clkTime"),
    )
    messages["split"] = messages["game"].map(_FIRST_GAMES).ffill()
    messages = messages[messages["role"] == "speaker"]
    is_late = (messages["msgTime"] > messages["clkTime"]).groupby([messages["game"], messages["round"]], sort=False)
    rounds = messages.drop_duplicates(["game", "round"], ignore_index=True)
    texts: dict[tuple[str, int], list[str]] = {}
    for game, number, text in messages[["game", "round", "text"]].to_numpy():
        texts.setdefault((game, number), []).append(text)

    # The file lists the clicked swatch first, which would give the answer away.
    on_screen = rounds[places].to_numpy().argsort(axis=1)
    hsl = np.take_along_axis(rounds[colours].to_numpy().reshape(-1, 3, 3), on_screen[:, :, None], axis=1)
    rounds = rounds.assign(
        text=[BETWEEN_MESSAGES.join(each) for each in texts.values()],
        n_messages=[len(each) for each in texts.values()],
        n_after_click=is_late.sum().to_numpy(),
        target=np.take_along_axis((rounds[statuses] == "target").to_numpy(), on_screen, axis=1).argmax(axis=1),
        clicked=rounds["clickLocS"] - 1,
    )
    return corpus(rounds, hsl, CITATION)
