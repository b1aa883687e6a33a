"""When two spellings are the same text or nearly so, and how a count reads."""

import unicodedata
from collections.abc import Collection
from difflib import SequenceMatcher, get_close_matches
from string import digits

_INVISIBLE = " \t\r\n\x00\u200b\ufeff"
_WIDE_SPACES = str.maketrans(dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "))
# One slip in four letters, and fewer than set subordinate apart from superordinate.
_ALIKE, _MOST_SLIPS = 0.75, 2


def clean(text: str) -> str:
    """Remove differences that nobody can see: spaces at the ends, kinds of space, and how accents are stored."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_WIDE_SPACES)
    return text.strip(_INVISIBLE)


def name_key(name: object) -> str:
    """Equal for column names that differ only in letter case or spacing."""
    return " ".join(clean(str(name)).casefold().split())


def lookalikes(word: str, others: Collection[str]) -> list[str]:
    """Those of which `word` could be a misspelling, nearest first. Names such as dog1 and dog2 are no slips."""
    stem = word.rstrip(digits)
    numbered = {other for other in others if stem != word and other != stem == other.rstrip(digits)}
    alike = get_close_matches(word, set(others) - numbered - {word}, cutoff=_ALIKE)
    # In a word of three letters, any other slip is as likely to be another word.
    swapped = [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1) if stem == word]
    alike += [other for other in swapped if other in others and other not in (word, *alike) and len(word) > 2]
    return [other for other in alike if _slips(word, other) <= _MOST_SLIPS]


def _slips(word: str, other: str) -> int:
    return max(len(word), len(other)) - sum(
        run.size for run in SequenceMatcher(None, word, other).get_matching_blocks()
    )


def counted(number: int, noun: str) -> str:
    """As in "1 trial" and "1,200 trials"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
