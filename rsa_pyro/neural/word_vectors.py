"""Pretrained word vectors from a text file in GloVe's format."""

from collections.abc import Collection, Iterable
from os import PathLike
from pathlib import Path

import numpy as np

from rsa_pyro.data.text import clean
from rsa_pyro.errors import InputError

_FORMAT = "Each line needs a word and its numbers, with spaces between them and decimal points, as in: blue 0.12 -0.5"


def read_word_vectors(path: str | PathLike[str], words: Collection[str]) -> dict[str, np.ndarray]:
    """The vectors of those of the lower-case `words` that the file has. Only they are kept in memory."""
    path = Path(path).expanduser()
    try:
        with path.open(encoding="utf-8-sig") as lines:
            vectors = _read(lines, set(words), path.name)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path.name} is not UTF-8 text. Unpack it, or save the vectors as UTF-8 text.") from error
    if not vectors:
        raise InputError(f"{path.name} has a vector for none of the corpus's words. {_FORMAT}")
    return vectors


def _read(lines: Iterable[str], words: set[str], source: str) -> dict[str, np.ndarray]:
    exact: dict[str, np.ndarray] = {}
    other_case: dict[str, np.ndarray] = {}
    width = 0
    for number, line in enumerate(lines, 1):
        word, *rest = line.split(maxsplit=1) or [""]
        word = clean(word)
        if not rest or (width and word.lower() not in words):
            continue
        cells = rest[0].split()
        if not width and len(cells) == 1 and word.isdigit():
            continue  # word2vec and fastText start with the numbers of words and of dimensions.
        if width and len(cells) > width and not _is_number(cells[0]):
            continue  # A phrase that starts with one of the words.
        width = width or len(cells)
        if wrong := [cell for cell in cells if not _is_number(cell)]:
            raise InputError(f"{source}, line {number}: {wrong[0]!r:.40} is not a finite number. {_FORMAT}")
        if len(cells) != width:
            raise InputError(f"{source}, line {number}: {word!r} has {len(cells)} numbers, not {width}. {_FORMAT}")
        if word.lower() in words:
            (exact if word in words else other_case).setdefault(word.lower(), np.array(cells, dtype=np.float32))
    return other_case | exact


def _is_number(text: str) -> bool:
    try:
        return abs(float(text)) < float(np.finfo(np.float32).max)
    except ValueError:
        return False
