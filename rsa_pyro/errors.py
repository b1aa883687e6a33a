"""The errors that users are meant to read. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class RSAError(Exception):
    """Base of every error that names its own cause and remedy."""


class InputError(RSAError, ValueError):
    """A file, option or argument is wrong."""


class ModelError(InputError):
    """A model is put together wrongly, or is asked a question that has no answer."""


class TooLargeError(InputError):
    """A job would not fit in memory, and was refused before taking any."""


class ConvergenceError(RSAError, RuntimeError):
    """A sampler did not converge, so there is no result."""


def suggest(wrong: object, choices: Iterable[object], *, most: int = 12) -> str:
    """A sentence that offers the nearest choice, or else lists the choices."""
    choices = list(choices)
    by_text = {str(choice).casefold(): choice for choice in choices}
    if nearest := get_close_matches(str(wrong).casefold(), by_text, n=1):
        return f"Did you mean {by_text[nearest[0]]!r}?"
    listed = ", ".join(map(repr, choices[:most]))
    return f"Choose from {listed}{', ...' if len(choices) > most else '.'}"
