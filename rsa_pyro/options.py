"""Checks on the numbers and names that set up a model, a game or a run."""

import math
from collections.abc import Collection, Hashable
from numbers import Integral, Real

from rsa_pyro.errors import InputError, suggest

MOST_DEPTH = 100
# Stored files hold a seed as a signed 64-bit number.
LARGEST_SEED = 2**63 - 1


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be a whole number, {span}, not {value!r}.")
    return int(value)


def require_seed(seed: object) -> int:
    return require_count("seed", seed, 0, LARGEST_SEED)


def require_number(name: str, value: object, *, may_be_zero: bool = False) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (value == 0 and not may_be_zero):
        raise InputError(f"{name} must be a finite number, {'0 or more' if may_be_zero else 'above 0'}, not {value!r}.")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(value, choices)}")


def split_names(text: str) -> list[str]:
    """The names in a list such as "Literal, pragmatic"."""
    return [name.strip().lower() for name in text.split(",")]
