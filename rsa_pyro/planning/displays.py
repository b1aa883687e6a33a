"""Candidate displays for a reference game."""

import itertools
import math
from collections.abc import Sequence

import pandas as pd

from rsa_pyro.errors import InputError, TooLargeError
from rsa_pyro.options import require_count

MOST_DISPLAYS = 2000


def reference_trials(*dimensions: str | Sequence[str], objects: int = 3) -> pd.DataFrame:
    """Every speaker and listener trial on every display of that many objects, which need not all differ.

    An object has one feature from each dimension, such as "blue|green" and "circle|square".
    """
    require_count("objects", objects, least=2)
    features = [[word.strip() for word in (each.split("|") if isinstance(each, str) else each)] for each in dimensions]
    words = [word.casefold() for each in features for word in each]
    if len(set(words)) < max(len(words), 2) or any(len(word.split()) != 1 for word in words):
        raise InputError("Give each dimension's features as different single words, such as 'blue|green'.")
    if math.comb(math.prod(map(len, features)) + objects - 1, objects) > MOST_DISPLAYS:
        raise TooLargeError(f"These features make over {MOST_DISPLAYS:,} displays. Use fewer features or objects.")
    rows = []
    for display in itertools.combinations_with_replacement(itertools.product(*features), objects):
        listed = "|".join(map(" ".join, display))
        rows += [("speaker", listed, " ".join(thing)) for thing in dict.fromkeys(display)]
        rows += [("listener", listed, word) for word in dict.fromkeys(itertools.chain(*display))]
    return pd.DataFrame(rows, columns=["role", "objects", "prompt"])
