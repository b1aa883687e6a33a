"""Trace a function of tensors once, then call it with none of Pyro's overhead."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map

from rsa_pyro.engine import compiling
from rsa_pyro.engine.draws import EAGER, watching_draws
from rsa_pyro.engine.graphs import DirectWriter
from rsa_pyro.engine.tape import Slot, Tape, aten, leaves, record
from rsa_pyro.errors import ModelError

# A rough model of a traced call. It stands in for a timing, so that the same job always takes the same path.
_SECONDS_PER_STEP = 2e-6
_SECONDS_PER_ELEMENT = 2e-10
_SECONDS_TO_START_COMPILING = 5
_SECONDS_TO_COMPILE_A_STEP = 0.02


class UntraceableError(ModelError):
    """A function's work depends on its inputs' values in a way that tracing cannot follow."""


class Program:
    """A traced function. Call it as the original, with tensors of the shapes and types that it was traced on.

    Whatever did not depend on the arguments was worked out once, when tracing. An input that fails a check or takes
    another branch goes to the original function, so it gets that function's own error or result. Results carry no
    gradient: take gradients inside the function. Several threads may call one program at once.
    """

    def __init__(self, function: Callable[..., Any], example: tuple[Any, ...]) -> None:
        self.function = function
        tensors, self._arguments = tree_flatten(example)
        if not tensors or not all(isinstance(tensor, Tensor) for tensor in tensors):
            raise ModelError("A traced function takes tensors, or tuples and dicts of them. Close over anything else.")
        self._example = [tensor.detach().contiguous() for tensor in tensors]
        self._signature = [(tensor.shape, tensor.dtype) for tensor in tensors]
        self.tape = self._record()
        writer = DirectWriter(self.tape, tensors[0].device)
        forward, constants = writer.module.forward, writer.constants
        self._run: compiling.Compiled = lambda tensors: forward(*tensors, *constants)
        self.compiled = False

    def _record(self) -> Tape:
        def flat(*tensors: Tensor) -> list[Tensor]:
            outputs, self._results = tree_flatten(self.function(*self._arguments.unflatten(tensors)))
            return outputs

        with EAGER:
            tape, drew = watching_draws(lambda: record(flat, *self._example))
            if drew:
                raise UntraceableError("The function draws random numbers from Python or NumPy. Draw them with torch.")
        if tape is None or any(step.op is aten.index.Tensor and _has_mask(step.args[1]) for step in tape.steps):
            raise UntraceableError(
                "The function cannot be traced: it turns a tensor that depends on its arguments into a Python or NumPy "
                "value, or indexes by such a mask. Keep to torch operations such as torch.where, or call it directly."
            )
        return tape

    @cached_property
    def random(self) -> bool:
        """Whether it draws from torch's global generator."""
        return any(step.random for step in self.tape.steps)

    def __call__(self, *args: Any) -> Any:
        tensors = args if all(type(arg) is Tensor for arg in args) else self._arguments.flatten_up_to(args)
        if (found := [(tensor.shape, tensor.dtype) for tensor in tensors]) != self._signature:
            raise ModelError(f"This program was traced for {_describe(self._signature)}, not {_describe(found)}.")
        if (outputs := self.attempt([tensor.detach().contiguous() for tensor in tensors])) is not None:
            return self._results.unflatten(outputs)
        with EAGER:
            return tree_map(Tensor.detach, self.function(*args))

    def attempt(self, tensors: Sequence[Tensor]) -> list[Tensor] | None:
        """The flat results, or None for inputs that need the original function.

        Nothing is checked: the tensors must be detached, contiguous, and of the traced shapes and types.
        """
        # The original must see the same draws, or the branches that were not traced would be taken too seldom.
        generator = torch.get_rng_state() if self.tape.guards and self.random else None
        try:
            *outputs, holds = self._run(tensors)
        except (RuntimeError, IndexError):  # The input ran on past the check that would have stopped it.
            holds = None
        if holds:
            return outputs
        if generator is not None:
            torch.set_rng_state(generator)
        return None

    def seconds(self) -> float:
        """Roughly how long a call takes without compiling."""
        elements = sum(step.results[0].shape.numel() for step in self.tape.steps if not step.op.is_view)
        return len(self.tape.steps) * _SECONDS_PER_STEP + elements * _SECONDS_PER_ELEMENT

    def compile(self) -> Program:
        """The same program as machine code, which takes seconds to make. Without a C++ compiler, this one."""
        program = copy(self)
        try:
            if self.compiled or not compiling.has_compiler():
                return self
            with EAGER:
                program._run, program.compiled = self._compile(), True
        except (RuntimeError, OSError) as error:  # A compiler without Python's headers, or a cache that is read-only.
            reason = str(error).strip().splitlines()[0]
            warnings.warn(f"Compiling failed, so this runs uncompiled and slower ({reason}).", stacklevel=2)
        return program

    def _compile(self) -> compiling.Compiled:
        return compiling.compile_tape(self.tape, self._example)

    def compile_if_repaid(self, calls: int) -> Program:
        """Compile if that many calls would otherwise take longer than compiling does."""
        return self.compile() if calls * self.seconds() > compile_seconds(self.tape) else self


class _Loop(Program):
    def __init__(self, step: Callable[[Any, Any], Any], state: Any, items: Any) -> None:
        super().__init__(step, (state, tree_map(lambda rows: rows[0], items)))
        carried, once = len(tree_leaves(state)), self._run
        self._example = [tensor.detach().contiguous() for tensor in tree_leaves((state, items))]
        self._signature = [(tensor.shape, tensor.dtype) for tensor in self._example]
        self._carried, self._rows = carried, len(self._example[carried])

        def eagerly(state: Any, items: Any) -> Any:
            for row in range(self._rows):
                state = step(state, tree_map(lambda rows: rows[row], items))  # noqa: B023
            return state

        def run(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
            state = list(tensors[:carried])
            for item in zip(*tensors[carried:], strict=True):
                *state, holds = once([*state, *item])
                if not holds:
                    break
            return *state, holds

        self.function, self._run = eagerly, run

    def seconds(self) -> float:
        return self._rows * super().seconds()

    def _compile(self) -> compiling.Compiled:
        return compiling.compile_tape(self.tape, self._example, self._carried)


def compile_seconds(tape: Tape) -> float:
    """Roughly how long compiling takes."""
    return _SECONDS_TO_START_COMPILING + len(tape.steps) * _SECONDS_TO_COMPILE_A_STEP


def trace(function: Callable[..., Any], *example: Any) -> Program:
    """Run `function(*example)` once, and return a quicker function that does the same tensor operations."""
    return Program(function, example)


def trace_loop(step: Callable[[Any, Any], Any], state: Any, items: Any) -> Program:
    """A program `(state, items) -> state` that sets `state = step(state, item)` for each row of `items`."""
    return _Loop(step, state, items)


def _has_mask(indices: Any) -> bool:
    return any(isinstance(index, Slot) and index.dtype == torch.bool for index in leaves(indices))


def _describe(signature: Sequence[tuple[torch.Size, torch.dtype]]) -> str:
    return ", ".join(f"{str(dtype).removeprefix('torch.')}{list(shape)}" for shape, dtype in signature)
