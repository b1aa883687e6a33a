"""Compile a tape with TorchInductor, into code that runs on one thread and releases Python's lock."""

import gc
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Proxy

from rsa_pyro.engine.graphs import Writer
from rsa_pyro.engine.tape import Slot, Step, Tape, aten

Compiled = Callable[[Sequence[Tensor]], Sequence[Tensor]]

# Along an axis this short, touching every entry with vector instructions beats looking up one at a time.
_SHORT_AXIS = 16
# Each argument costs as much as arithmetic on hundreds of numbers, so constants up to this size share one.
_SMALL_CONSTANT = 1024
_CPU_OPTIONS = {
    "cpp_wrapper": True,
    "cpp.threads": 1,
    "cpp.enable_floating_point_contract_flag": "fast",
    "cpp.fallback_scatter_reduce_sum": False,
    # So that a tree of selections is not broken up by stores.
    "realize_acc_reads_threshold": _SHORT_AXIS + 4,
    "realize_opcount_threshold": 200,
}
_OPTIONS = {"compile_threads": 1, "fallback_random": True, "size_asserts": False, "pattern_matcher": False}


class _InductorWriter(Writer):
    """Phrases each step in the way that Inductor makes the best loops of."""

    def __init__(self, tape: Tape, device: torch.device) -> None:
        self._broadcast = _broadcast_slots(tape)
        self._expansions = {step.results[0]: step.args[0] for step in tape.steps if step.op is aten.expand.default}
        self._packs: dict[tuple[torch.dtype, torch.device], tuple[int, Proxy]] = {}
        super().__init__(tape, device)

    def constant(self, tensor: Tensor) -> Proxy:
        if tensor.numel() and (tensor == (first := tensor.flatten()[0])).all():
            return self.call(aten.full.default, tensor.shape, first.item(), dtype=tensor.dtype, device=tensor.device)
        if not 0 < tensor.numel() <= _SMALL_CONSTANT:
            return super().constant(tensor)
        if (kind := (tensor.dtype, tensor.device)) not in self._packs:
            self._packs[kind] = len(self.constants), super().constant(tensor.new_empty(0))
        at, pack = self._packs[kind]
        start, self.constants[at] = len(self.constants[at]), torch.cat([self.constants[at], tensor.flatten()])
        return pack.narrow(0, start, tensor.numel()).view(tuple(tensor.shape))

    def write(self, step: Step) -> Proxy:
        if not step.results[0].dtype.is_floating_point or self.device.type != "cpu":
            return super().write(step)
        if step.op is aten.gather.default and step.args[0].shape[step.args[1]] <= _SHORT_AXIS:
            return self._select(*step.args[:3])
        if step.op is aten.cumsum.default and not step.kwargs and 0 < step.args[0].shape.numel() > 1:
            return self._running_sum(*step.args)
        value = super().write(step)
        # Inductor would work out a broadcast value again for every element that reads it.
        stored = torch.Tag.pointwise in step.op.tags and step.results[0] in self._broadcast
        return _stored(value, step.results[0].shape) if stored else value

    def _select(self, source: Slot | Tensor, axis: int, index: Slot | Tensor) -> Proxy:
        """`gather` as a tree of selections, on one bit of the position at each level. Out of range, it gives NaN."""
        table, compact = self.value(source), self._expansions.get(index, index) if isinstance(index, Slot) else index
        positions = self.value(compact).int()

        def where_it(holds: Proxy) -> Proxy:
            # Worked out once and kept as floats, since AVX2 is slow to make a mask for floats from integers.
            return _stored(holds.float(), compact.shape).gt(0).expand(tuple(index.shape))

        for other, (available, wanted) in enumerate(zip(source.shape, index.shape, strict=True)):
            if other != axis % len(source.shape) and wanted < available:
                table = table.narrow(other, 0, wanted)
        entries, bit = [table.narrow(axis, position, 1) for position in range(source.shape[axis])], 1
        while len(entries) > 1:
            odd = where_it((positions & bit) != 0)
            pairs = [entries[at : at + 2] for at in range(0, len(entries), 2)]
            entries, bit = (
                [self.call(torch.where, odd, *pair[::-1]) if pair[1:] else pair[0] for pair in pairs],
                2 * bit,
            )
        return self.call(
            torch.where, where_it((positions >= 0) & (positions < source.shape[axis])), entries[0], math.nan
        )

    def _running_sum(self, source: Slot, axis: int) -> Proxy:
        """`cumsum`, for which Inductor has no loop of its own on a CPU."""
        axis %= len(source.shape)
        size = source.shape[axis]
        if size > _SHORT_AXIS:
            return self.call(aten.cumsum.default, self.values[source], axis)
        table = _stored(self.values[source], source.shape)
        counted = (
            torch.ones(size, size, dtype=torch.bool).tril().reshape(size, size, *[1] * len(source.shape[axis + 1 :]))
        )
        return self.call(torch.where, self.constant(counted), table.unsqueeze(axis), 0).sum(axis + 1)


def _stored(value: Proxy, shape: Sequence[int]) -> Proxy:
    """Asking for strides makes Inductor keep a value in memory."""
    return value.contiguous().as_strided(tuple(shape), torch.empty(tuple(shape), device="meta").stride())


def _broadcast_slots(tape: Tape) -> set[Slot]:
    broadcast: set[Slot] = set()
    for step in reversed(tape.steps):
        size, passes_on = step.results[0].shape.numel(), step.op.is_view and step.results[0] in broadcast
        broadcast.update(slot for slot in step.reads if passes_on or slot.shape.numel() < size)
    return broadcast


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading and running Inductor makes millions of objects, and looking for garbage in them takes seconds."""
    with ExitStack() as restore:
        if gc.isenabled():
            restore.callback(gc.enable)
        gc.disable()
        yield


@_collector_paused()
def has_compiler() -> bool:
    from torch._inductor.cpp_builder import get_cpp_compiler

    try:
        get_cpp_compiler()
    except RuntimeError:
        return False
    return True


def compile_tape(tape: Tape, inputs: Sequence[Tensor], carried: int | None = None) -> Compiled:
    """A function from a tape's inputs to its outputs and then whether its guards held.

    With `carried`, it loops: that many inputs are replaced by the outputs, once for each row of the other inputs.
    """
    writer = _InductorWriter(tape, inputs[0].device)
    constants = writer.constants
    layouts = tuple((each.shape, each.stride(), each.dtype, each.device) for each in (*inputs, *constants))
    compiled = _compile(_Job(writer.module.code, layouts, len(constants), carried, writer.module))
    return lambda tensors: compiled([*tensors, *constants])


@dataclass(frozen=True)
class _Job:
    """Constants are arguments, so programs that differ only in their data are equal jobs, and compiled once."""

    code: str
    layouts: tuple[Any, ...]
    constants: int
    carried: int | None
    module: GraphModule = field(compare=False)


@contextmanager
def _dropping_broken_library() -> Iterator[None]:
    """A run that was killed while linking leaves half a library, which the cache would offer for ever."""
    try:
        yield
    except RuntimeError as error:
        from torch._inductor.runtime.cache_dir_utils import cache_dir

        cause = getattr(error, "inner_exception", None)
        if isinstance(cause, ImportError) and cause.path and Path(cause.path).is_relative_to(cache_dir()):
            Path(cause.path).unlink(missing_ok=True)
        raise


@lru_cache(maxsize=16)
@_collector_paused()
@_dropping_broken_library()
def _compile(job: _Job) -> Compiled:
    from torch._functorch import config
    from torch._guards import TracingContext, tracing
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner
    from torch._subclasses import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    arguments = [torch.empty_strided(*layout, dtype=dtype, device=device) for *layout, dtype, device in job.layouts]
    inputs = arguments[: len(arguments) - job.constants]
    module = job.module if job.carried is None else _looped(job.module, inputs, job.constants, job.carried)
    options = _OPTIONS | (_CPU_OPTIONS if inputs[0].device.type == "cpu" else {})
    graphs: list[Any] = []

    def compile_and_keep(*args: Any, **kwargs: Any) -> Any:
        graphs.append(compile_fx_inner(*args, **kwargs))
        return graphs[-1]

    # A loop needs a shape environment, though no shape here varies.
    context = TracingContext(FakeTensorMode(shape_env=ShapeEnv()))
    with torch.no_grad(), tracing(context), config.patch(enable_autograd_cache=False):  # A hit would skip the graph.
        compile_fx(module, arguments, compile_and_keep, options, ignore_shape_env=True)
    # What compile_fx returns wraps this for gradients, aliases and mutation. A tape has none of them, and for a small
    # model the wrapping takes as long as the work.
    return graphs[0].current_callable


def _looped(step: GraphModule, inputs: Sequence[Tensor], constants: int, carried: int) -> GraphModule:
    rows, device = len(inputs[carried]), inputs[0].device

    def more(row: Tensor, *_: Tensor) -> Tensor:
        return row < rows

    def advance(row: Tensor, held: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        items = [each.index_select(0, row[None])[0] for each in tensors[carried : len(inputs)]]
        *state, holds = step(*tensors[:carried], *items, *tensors[len(inputs) :])
        return row + 1, held & holds, *state

    def loop(*tensors: Tensor) -> Any:
        start = torch.zeros((), dtype=torch.int64, device=device), torch.ones((), dtype=torch.bool, device=device)
        _, held, *state = torch.ops.higher_order.while_loop(
            more, advance, (*start, *tensors[:carried]), tensors[carried:]
        )
        return *state, held

    graph = Graph()
    result = graph.call_function(loop, tuple(graph.placeholder(f"x{at}") for at in range(len(inputs) + constants)))
    graph.output(tuple(graph.call_function(operator.getitem, (result, at)) for at in range(carried + 1)))
    return GraphModule({}, graph)
