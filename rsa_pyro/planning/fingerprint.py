"""A hash of a job that changes whenever the user's code, or a value that it refers to, does."""

import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pandas as pd
import torch
from joblib.hashing import NumpyHasher

from rsa_pyro.errors import InputError

_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")] + [Path(__file__).parents[1]]


def fingerprint(thing: object) -> str:
    try:
        return _Hasher("sha256").hash(thing)
    except (PicklingError, TypeError) as error:
        raise InputError(
            f"The job refers to something that cannot be sent to a worker ({error.args[0]}). Create it inside the job."
        ) from error


def _is_library(module_name: str) -> bool:
    if module_name == "__main__" or (module := sys.modules.get(module_name)) is None:
        return False
    file = getattr(module, "__file__", None)
    return file is None or "site-packages" in file or any(map(Path(file).is_relative_to, _LIBRARIES))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _content(thing: Any) -> Any:
    """What stands for `thing`, where pickle would give only a name or an address. None if pickle will do."""
    match thing:
        case torch.Tensor():
            return [thing.numpy(force=True)]
        case pd.DataFrame():
            return [thing.to_csv(), str(thing.dtypes.to_dict())]
        case CodeType():
            return [thing.co_code, thing.co_consts, thing.co_names, thing.co_varnames]
        case ModuleType() if _is_library(thing.__name__):
            return [thing.__name__]
        case ModuleType():
            return [{name: value for name, value in vars(thing).items() if not name.startswith("__")}]
        case FunctionType() if not _is_library(thing.__module__) or "<" in thing.__qualname__:
            used = set() if _is_library(thing.__module__) else set(_names(thing.__code__)) & thing.__globals__.keys()
            enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
            defaults = thing.__defaults__, thing.__kwdefaults__
            return [thing.__code__, defaults, enclosed, {name: thing.__globals__[name] for name in used}]
        case type() if not _is_library(thing.__module__):
            own = {name: value for name, value in vars(thing).items() if name[0] != "_" or callable(value)}
            return [thing.__bases__, own]
        case classmethod() | staticmethod():
            return [thing.__func__]
        case property():
            return [thing.fget]
        case cached_property():
            return [thing.func]
    # A function behind a cache or another decorator that is an object.
    return [thing.__wrapped__] if type(thing) is not FunctionType and "__wrapped__" in dir(thing) else None


class _Hasher(NumpyHasher):
    def reducer_override(self, thing: Any) -> Any:
        content = _content(thing)
        # As state, the content may refer back to the thing, as a recursive function does.
        return NotImplemented if content is None else (list, (), content)
