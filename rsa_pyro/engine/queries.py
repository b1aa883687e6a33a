"""Make a model quick to query again and again."""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import Table
from rsa_pyro.engine.program import UntraceableError, trace
from rsa_pyro.errors import ModelError

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Rebuild = Callable[[Iterator[Tensor]], Any]

_MOST_RECORDINGS = 32


class _OffTheTape(Exception):
    """The arguments fail a check or take another branch than the recorded ones did."""


def jit(model: Callable[Arguments, Answer], *, compile: bool = False) -> Callable[Arguments, Answer]:
    """The same function, recorded on its first call, so that later calls do only the arithmetic that must be redone.

    `model` returns a table, an agent or a tensor, or a tuple, list or dict of them. Its float and tensor arguments may
    change freely. Each new tensor shape, integer or text makes a new recording, and everything else that the model
    reads is fixed when it is recorded. A call that needs gradients goes to `model` itself.
    `compile` turns each recording into machine code, which takes seconds.
    """
    recordings: dict[tuple[Any, ...], Callable[..., Any]] = {}

    @wraps(model)
    def quick(*args: Any, **named: Any) -> Any:
        key: list[Any] = list(named)
        tensors = []
        for value in (*args, *named.values()):
            if (tensor := _varying(value)) is None:
                key.append((value,))
            elif tensor.requires_grad and torch.is_grad_enabled():
                return model(*args, **named)
            else:
                key.append((tensor.shape, tensor.dtype, tensor.device))
                tensors.append(tensor)
        if not tensors:
            return model(*args, **named)
        if (recording := recordings.get(tuple(key))) is None:
            if len(recordings) >= _MOST_RECORDINGS:
                del recordings[next(iter(recordings))]
            recording = recordings[tuple(key)] = _record(model, args, named, tensors, compile)
        try:
            return recording(*tensors)
        except _OffTheTape:
            pass
        return model(*args, **named)

    return quick


def _varying(value: Any) -> Tensor | None:
    """An argument as a tensor, or None if it is fixed in the recording."""
    if isinstance(value, float):
        return torch.scalar_tensor(value, dtype=torch.float64)
    if isinstance(value, Tensor):
        return value
    if value is None or isinstance(value, Integral | str):
        return None
    if isinstance(value, Real):
        return _varying(float(value))
    raise ModelError(
        f"A model under jit takes numbers, tensors and text, not a {type(value).__name__}. "
        "Pass its numbers as a tensor, and build it inside the model."
    )


def _record(
    model: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], example: list[Tensor], compile: bool
) -> Callable[..., Any]:
    rebuilds: list[Rebuild] = []

    def flat(*tensors: Tensor) -> list[Tensor]:
        if rebuilds:
            raise _OffTheTape
        inputs = iter(tensors)
        values = [value if _varying(value) is None else next(inputs) for value in (*args, *named.values())]
        outputs: list[Tensor] = []
        with torch.enable_grad():
            answer = model(*values[: len(args)], **dict(zip(named, values[len(args) :], strict=True)))
        rebuilds.append(_take_apart(answer, outputs))
        if any(output.requires_grad for output in outputs):
            raise UntraceableError("The model reads a learnable tensor, which jit would freeze. Make it an argument.")
        return outputs

    program = trace(flat, *example)
    program, rebuild = program.compile() if compile else program, rebuilds[0]
    return lambda *tensors: rebuild(iter(program(*tensors)))


def _take_apart(answer: Any, tensors: list[Tensor]) -> Rebuild:
    """Append an answer's tensors, and return the way to make a like answer from others."""
    if isinstance(answer, Tensor):
        tensors.append(answer)
        return next
    if isinstance(answer, Table):
        tensors.extend(part for part in (answer.numbers.mantissa, answer.numbers.scale) if part is not None)
        return partial(_table_like, answer)
    if type(answer) is dict:
        by_key = {key: _take_apart(part, tensors) for key, part in answer.items()}
        return lambda fresh: {key: rebuild(fresh) for key, rebuild in by_key.items()}
    if type(answer) in (tuple, list):
        parts = [_take_apart(part, tensors) for part in answer]
        return lambda fresh: type(answer)(rebuild(fresh) for rebuild in parts)
    raise UntraceableError(
        f"A model under jit returns tables or tensors, not a {type(answer).__name__}. Take that from its result."
    )


def _table_like(table: Table, fresh: Iterator[Tensor]) -> Table:
    scale, binary = table.numbers.scale, table.numbers.binary
    return table.with_numbers(Scaled(next(fresh), None if scale is None else next(fresh), binary))
