"""Reference games: Qing & Franke's counts, and simulated listeners on many displays."""

import numpy as np
import pandas as pd

from fitting_cases import Case
from rsa_pyro.suite import ReferenceGame


def qing_franke() -> Case:
    example = ReferenceGame.example()
    # Objects: blue circle, green square, blue square. Words: blue, green, circle, square.
    arrays = {
        "meaning": [[1, 0, 1, 0], [0, 1, 0, 1], [1, 0, 0, 1]],
        "salience": [71, 139, 30],
        "costly": [1, 1, 0, 0],
        "said": [[9, 0, 135, 0], [0, 119, 0, 25], [63, 0, 0, 81]],
        "chosen": [[65, 0, 0, 0], [0, 0, 0, 117], [115, 0, 0, 62]],
    }
    settings = {"priors": example.priors, "fix": example.fix}
    return Case(ReferenceGame(**example.options), example.data, "reference_game:costs", arrays, settings)


def many_displays(displays: int = 200, objects: int = 4, words: int = 6, people: int = 20) -> Case:
    random = np.random.default_rng(0)
    meaning, chosen, rows = np.zeros((displays, objects, words)), np.zeros((displays, objects, words)), []
    for lexicon, counts in zip(meaning, chosen, strict=True):
        lexicon[:] = random.choice(np.arange(1, 2**words), objects, replace=False)[:, None] >> np.arange(words) & 1
        heard = random.choice(np.flatnonzero(lexicon.any(0)))
        speaker = (lexicon / lexicon.sum(0).clip(min=1)) ** 2.5
        listener = (speaker / speaker.sum(1, keepdims=True))[:, heard]
        counts[:, heard] = random.multinomial(people, 0.95 * listener / listener.sum() + 0.05 / objects)
        labels = [" ".join(f"w{word}" for word in np.flatnonzero(features)) for features in lexicon]
        rows += [
            ("listener", "|".join(labels), f"w{heard}", *cell) for cell in zip(labels, counts[:, heard], strict=True)
        ]
    trials = pd.DataFrame(rows, columns=["role", "objects", "prompt", "response", "count"])
    return Case(ReferenceGame(), trials, "reference_game:listeners", {"meaning": meaning, "chosen": chosen})


CASES = {"reference game, Qing & Franke": qing_franke, "reference game, 200 displays": many_displays}
