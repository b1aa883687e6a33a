"""What the two corpora of colour reference games have in common."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

BETWEEN_MESSAGES = " ~ "
COLUMNS = ["game", "round", "split", "condition", "text", "n_messages", "target", "clicked", "n_after_click"]


@dataclass(frozen=True)
class ColourCorpus:
    """Objects stand in the order of the speaker's screen, which says nothing about the target or the click.

    Attributes:
        rounds: `game`, `round`, `split` (train, dev or test), `condition` (far, split or close), the speaker's
            `n_messages` joined by " ~ " as `text`, the positions `target` and `clicked` (0 to 2), and `correct`.
            `n_after_click` counts those messages whose time stamp is later than the click's.
        hsl: hue (0-360), saturation and lightness (0-100), by the index of `rounds`. Swatches have the shape
            (round, object, 3), and grids (round, object, cell, 3) with nine cells, row by row.
    """

    rounds: pd.DataFrame
    hsl: np.ndarray
    citation: str


def corpus(rounds: pd.DataFrame, hsl: np.ndarray, citation: str) -> ColourCorpus:
    return ColourCorpus(rounds[COLUMNS].assign(correct=rounds["target"] == rounds["clicked"]), hsl, citation)
