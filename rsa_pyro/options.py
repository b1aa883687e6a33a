"""Checks on the numbers and names that set up a game or its training."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from rsa_pyro.errors import InputError, suggest


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def require_number(name: str, value: object, *, may_be_zero: bool = False) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (value == 0 and not may_be_zero):
        raise InputError(f"{name} must be a finite number, {'0 or more' if may_be_zero else 'above 0'}, not {value!r}.")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggest(value, choices)}")
