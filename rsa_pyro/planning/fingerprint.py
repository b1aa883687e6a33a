"""A hash of a job that changes whenever the user's code, or a value that it refers to, does."""

import dis
import re
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pandas as pd
import torch
from joblib.hashing import NumpyHasher

from rsa_pyro.errors import InputError

_LIBRARIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")] + [Path(__file__).parents[1]]
_INNER = re.compile(r"__\w+__$|_abc_")  # what Python itself puts in a class or a module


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


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _referred_to(function: FunctionType) -> dict[str, Any]:
    """The globals that a function reads, and the modules that it imports."""
    found = {}
    for step in () if _is_library(function.__globals__.get("__name__", "")) else _instructions(function.__code__):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
            found[step.argval] = function.__globals__[step.argval]
        elif step.opname == "IMPORT_NAME":
            for name in (step.argval, f".{step.argval}"):
                with suppress(ImportError, TypeError, ValueError):
                    found[f"import {name}"] = import_module(name, function.__globals__.get("__package__"))
    return found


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
            return [{name: value for name, value in vars(thing).items() if not _INNER.match(name)}]
        case FunctionType() if not _is_library(thing.__module__) or "<" in thing.__qualname__:
            enclosed = [cell.cell_contents for cell in thing.__closure__ or ()]
            defaults = thing.__defaults__, thing.__kwdefaults__
            return [thing.__code__, defaults, enclosed, _referred_to(thing)]
        case type() if not _is_library(thing.__module__):
            own = {name: value for name, value in vars(thing).items() if callable(value) or not _INNER.match(name)}
            return [thing.__bases__, own]
        case classmethod() | staticmethod():
            return [thing.__func__]
        case property():
            return [thing.fget]
        case cached_property():
            return [thing.func]
    # A function behind a cache or another decorator that is an object.
    is_wrapper = type(thing) is not FunctionType and "__wrapped__" in getattr(thing, "__dict__", ())
    return [thing.__wrapped__] if is_wrapper and _is_library(type(thing).__module__) else None


class _Hasher(NumpyHasher):
    def reducer_override(self, thing: Any) -> Any:
        content = _content(thing)
        # As state, the content may refer back to the thing, as a recursive function does.
        return NotImplemented if content is None else (list, (), content)
