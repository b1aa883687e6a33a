"""When two spellings are the same text, and how a count reads."""

import unicodedata

_INVISIBLE = " \t\r\n\x00\u200b\ufeff"
_WIDE_SPACES = str.maketrans(dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " "))


def clean(text: str) -> str:
    """Remove differences that nobody can see: spaces at the ends, kinds of space, and how accents are stored."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_WIDE_SPACES)
    return text.strip(_INVISIBLE)


def name_key(name: object) -> str:
    """Equal for column names that differ only in letter case or spacing."""
    return " ".join(clean(str(name)).casefold().split())


def counted(number: int, noun: str) -> str:
    """As in "1 trial" and "1,200 trials"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
