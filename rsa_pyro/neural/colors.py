"""The published corpora of colours and of colour grids, and meanings over colour space."""

from collections.abc import Sequence
from os import PathLike

import numpy as np
import pandas as pd
import torch

from rsa_pyro.data.datasets import mcdowell2019, monroe2017
from rsa_pyro.data.datasets.corpus import ColourCorpus
from rsa_pyro.neural.corpus import Corpus
from rsa_pyro.neural.listener import NeuralListener
from rsa_pyro.neural.objects import Contexts, hsl_colors


def color_corpus(path: str | PathLike[str] | None = None) -> Corpus:
    """Monroe et al.'s (2017) descriptions of one colour among three. See `datasets.monroe2017`."""
    return _as_corpus(monroe2017(path))


def grid_corpus(path: str | PathLike[str] | None = None) -> Corpus:
    """McDowell and Goodman's (2019) descriptions of one grid among three. See `datasets.mcdowell2019`."""
    return _as_corpus(mcdowell2019(path))


def _as_corpus(published: ColourCorpus) -> Corpus:
    rounds, hsl = published.rounds, published.hsl
    contexts = Contexts.of(hsl_colors(hsl.reshape(-1, *hsl.shape[2:])), torch.ones(hsl.shape[:2], dtype=torch.bool))
    layout = "|".join([" ".join(["hsl(%g, %g%%, %g%%)"] * contexts.space.parts)] * hsl.shape[1])
    written = [layout % tuple(numbers) for numbers in hsl.reshape(len(hsl), -1).tolist()]
    info = rounds.drop(columns=["text", "target"]).assign(objects=written)
    return Corpus.of(list(rounds["text"]), contexts, list(rounds["target"]), info)


def color_meanings(listener: NeuralListener, utterances: Sequence[str], lightness: float = 50) -> pd.DataFrame:
    """Each utterance's `meaning` over a grid of `hue` and `saturation`, for `plots.neural.plot_color_meanings`."""
    hue, saturation = (axis.ravel() for axis in np.meshgrid(np.arange(0, 360, 5), np.arange(0, 101, 5)))
    meanings = listener.meanings(utterances, hsl_colors(np.stack([hue, saturation, np.full(len(hue), lightness)], 1)))
    grid = pd.DataFrame({"hue": hue, "saturation": saturation, "lightness": lightness})
    maps = (
        grid.assign(utterance=text, meaning=row.double().numpy())
        for text, row in zip(utterances, meanings, strict=True)
    )
    return pd.concat(maps, ignore_index=True)
