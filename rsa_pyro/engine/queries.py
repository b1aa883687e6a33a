"""Make a model quick to query again and again."""

from collections.abc import Callable, Iterator
from functools import partial, wraps
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.core.scaled import Scaled
from rsa_pyro.core.table import Table
from rsa_pyro.engine.program import Program, UntraceableError, trace
from rsa_pyro.errors import ModelError

Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")
Rebuild = Callable[[Iterator[Tensor]], Any]

_MOST_RECORDINGS = 32


def jit(model: Callable[Arguments, Answer], *, compile: bool = False) -> Callable[Arguments, Answer]:
    """The same function, recorded on its first call, so that later calls do only the arithmetic that must be redone.

    `model` returns a table, an agent or a tensor, or a tuple, list or dict of them. Its float and tensor arguments may
    change freely. Each new tensor shape, integer or text makes a new recording, and everything else that the model
    reads is fixed when it is recorded. A call that needs gradients, or is made inside `fit`, `vmap` or another
    `jit`, goes to `model` itself.
    `compile` turns each recording into machine code, which takes seconds.
    """
    recordings: dict[tuple[Any, ...], tuple[Program, Rebuild]] = {}

    @wraps(model)
    def quick(*args: Any, **named: Any) -> Any:
        # An outer recording, such as a fit's, cannot see into machine code, and would take its answer as a constant.
        if torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active():
            return model(*args, **named)
        key: tuple[Any, ...] = tuple(named)
        tensors = []
        for value in (*args, *named.values()):
            if isinstance(value, Tensor):
                if value.requires_grad and torch.is_grad_enabled():
                    return model(*args, **named)
                key += ((value.shape, value.dtype, value.device),)
                tensors.append(value.detach().contiguous())
            elif type(value) is float or _varies(value):
                key += (float,)
                tensors.append(torch.from_numpy(np.array(value, float)))  # Quicker than any of torch's own ways.
            else:
                key += ((value,),)
        if not tensors:
            return model(*args, **named)
        if (recording := recordings.get(key)) is None:
            if len(recordings) >= _MOST_RECORDINGS:
                del recordings[next(iter(recordings))]
            recording = recordings[key] = _record(model, args, named, tensors, compile)
        program, rebuild = recording
        outputs = program.attempt(tensors)
        return model(*args, **named) if outputs is None else rebuild(iter(outputs))

    return quick


def _varies(value: Any) -> bool:
    """Whether an argument is an input of the recording, or fixed in it."""
    if value is None or isinstance(value, Integral | str):
        return False
    if isinstance(value, Real | Tensor):
        return True
    raise ModelError(
        f"A model under jit takes numbers, tensors and text, not a {type(value).__name__}. "
        "Pass its numbers as a tensor, and build it inside the model."
    )


def _record(
    model: Callable[..., Any], args: tuple[Any, ...], named: dict[str, Any], example: list[Tensor], compile: bool
) -> tuple[Program, Rebuild]:
    rebuilds: list[Rebuild] = []

    def flat(*tensors: Tensor) -> list[Tensor]:
        inputs = iter(tensors)
        values = [next(inputs) if _varies(value) else value for value in (*args, *named.values())]
        outputs: list[Tensor] = []
        with torch.enable_grad():
            answer = model(*values[: len(args)], **dict(zip(named, values[len(args) :], strict=True)))
        rebuilds.append(_take_apart(answer, outputs))
        if any(output.requires_grad for output in outputs):
            raise UntraceableError("The model reads a learnable tensor, which jit would freeze. Make it an argument.")
        return outputs

    program = trace(flat, *example)
    return program.compile() if compile else program, rebuilds[0]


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
