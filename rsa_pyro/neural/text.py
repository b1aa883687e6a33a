"""Utterances as sequences of words or characters, and their numbers in a vocabulary."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.data.text import clean
from rsa_pyro.errors import InputError, TooLargeError
from rsa_pyro.options import require_choice

UNITS = ("word", "character")
PAD, END, UNKNOWN = range(3)
RESERVED = ("<pad>", "<end>", "<unknown>")
MOST_CHARACTERS = 1000
# With fewer utterances than this, most of the useful words are seen only once.
_SMALL_SAMPLE = 2000
_MOST_REMEMBERED = 200_000
# Not \w, which would cut words at the combining marks of scripts such as Devanagari.
_PUNCTUATION = r"!-/:-@\[-`{-~\u00a1-\u00bf\u2010-\u205e\u3001-\u303f\uff01-\uff0f"
_WORD = re.compile(rf"[^\s{_PUNCTUATION}]+|\S")
_ENDING = re.compile(r"(.{3,})(er|est|ish)")


def checked_utterance(utterance: object, where: str = "The utterance") -> str:
    if not isinstance(utterance, str):
        raise InputError(f"{where} must be text, not {utterance!r:.60}. Put it in quotes.")
    if len(utterance) > MOST_CHARACTERS:
        raise TooLargeError(f"{where} has {len(utterance):,} characters; the limit is {MOST_CHARACTERS:,}. Shorten it.")
    if not (text := clean(utterance)).strip():
        raise InputError(f"{where} is empty. Give what was said; for silence, use a word such as 'silence'.")
    return text


def tokenize(text: str, unit: str = "word") -> list[str]:
    """Lower-case symbols. Punctuation and the endings -er, -est and -ish are words: `Darker!` is dark, +er, !."""
    text = " ".join(text.lower().replace("’", "'").split())
    if unit == "character":
        return list(text)
    words: list[str] = []
    for word in _WORD.findall(text):
        words += (parts[1], f"+{parts[2]}") if (parts := _ENDING.fullmatch(word)) else (word,)
    return words


@dataclass(frozen=True)
class Vocabulary:
    """The symbols that a model knows. All others share one number."""

    symbols: Sequence[str] = RESERVED
    unit: str = "word"

    def __post_init__(self) -> None:
        require_choice("unit", self.unit, UNITS)

    def extended(self, utterances: Sequence[str]) -> Vocabulary:
        """With the symbols of these utterances too, save those that a large sample has only once."""
        counts = Counter(chain.from_iterable(tokenize(text, self.unit) for text in utterances))
        least = 1 if len(utterances) < _SMALL_SAMPLE else 2
        new = [symbol for symbol, count in counts.most_common() if count >= least and symbol not in self.numbers]
        return Vocabulary((*self.symbols, *new), self.unit)

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {symbol: number for number, symbol in enumerate(self.symbols)}

    @cached_property
    def _remembered(self) -> dict[str, tuple[int, ...]]:
        return {}

    def _sequence(self, text: str) -> tuple[int, ...]:
        if (sequence := self._remembered.get(text)) is None:
            if len(self._remembered) > _MOST_REMEMBERED:
                self._remembered.clear()
            sequence = (*(self.numbers.get(symbol, UNKNOWN) for symbol in tokenize(text, self.unit)), END)
            self._remembered[text] = sequence
        return sequence

    def encode(self, utterances: Iterable[str]) -> Tensor:
        """Numbers of shape (utterances, longest). Each row closes with `END` and is filled up with `PAD`."""
        sequences = list(map(self._sequence, utterances))
        lengths = np.fromiter(map(len, sequences), dtype=np.int64)
        filled = np.arange(lengths.max()) < lengths[:, None]
        numbers = np.full(filled.shape, PAD, dtype=np.int64)
        numbers[filled] = np.fromiter(chain.from_iterable(sequences), dtype=np.int64)
        return torch.from_numpy(numbers)

    def text(self, numbers: Iterable[int]) -> str:
        symbols = [self.symbols[number] for number in numbers if number > END]
        if self.unit == "character":
            return "".join(symbols)
        return re.sub(r" \+(?=\w)| (?=[,.!?])| (?=')|(?<=') ", "", " ".join(symbols))

    def unknown(self, utterance: str) -> list[str]:
        return [symbol for symbol in dict.fromkeys(tokenize(utterance, self.unit)) if symbol not in self.numbers]
