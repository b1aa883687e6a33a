"""Turn a tape into straight-line code, as an FX graph."""

from collections.abc import Callable, Mapping
from types import BuiltinFunctionType
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Proxy
from torch.fx.proxy import GraphAppendingTracer

from rsa_pyro.engine.tape import Slot, Step, Tape, aten, substitute

_TAKES_NUMBERS = {"add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge"}
_METHODS = {"expand", "permute", "transpose", "select", "unsqueeze", "sum", "amax", "cumsum", "gather", "scatter_add"}


class Writer:
    """Writes a tape's steps into a graph whose arguments are the tape's inputs and then `constants`.

    The graph returns the tape's outputs, and then whether all its guards held.
    """

    def __init__(self, tape: Tape, device: torch.device) -> None:
        self.tape, self.device = tape, device
        self.constants: list[Tensor] = []
        self._graph = Graph()
        self._tracer = GraphAppendingTracer(self._graph)
        self.values: dict[Slot, Any] = {slot: self._argument() for slot in tape.inputs}
        for step in tape.steps:
            result: Any = self.write(step)
            several = [str(returned.type) for returned in step.op._schema.returns] != ["Tensor"]
            self.values.update((slot, result[at] if several else result) for at, slot in enumerate(step.results))
        # A copy keeps the caller from changing a constant, or an input that is passed through.
        outputs = [self.value(output).clone(memory_format=torch.contiguous_format) for output in tape.outputs]
        self._graph.output(tuple(output.node for output in (*outputs, self._guards_hold())))
        self.module = GraphModule({}, self._graph)

    def _argument(self) -> Proxy:
        last = self._graph.find_nodes(op="placeholder")[-1:]
        with self._graph.inserting_after(*last) if last else self._graph.inserting_before():
            return Proxy(self._graph.placeholder(f"x{len(self._graph.nodes)}"), self._tracer)

    def _guards_hold(self) -> Proxy:
        holds = self.value(torch.tensor(True, device=self.device))
        for slot, truth in self.tape.guards.items():
            found = self.values[slot].reshape(()) if slot.shape else self.values[slot]
            holds = holds & (found if truth else ~found)
        return holds

    def call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Proxy:
        return self._tracer.create_proxy("call_function", function, args, kwargs)

    def constant(self, tensor: Tensor) -> Proxy:
        self.constants.append(tensor)
        return self._argument()

    def value(self, operand: Any) -> Any:
        if isinstance(operand, Slot):
            return self.values[operand]
        return self.constant(operand) if isinstance(operand, Tensor) else operand

    def arguments(self, step: Step) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
        return substitute(step.args, self.value), {k: substitute(v, self.value) for k, v in step.kwargs.items()}

    def write(self, step: Step) -> Proxy:
        args, kwargs = self.arguments(step)
        if step.op in (aten.view.default, aten._unsafe_view.default):
            return args[0].reshape(args[1])  # A tape keeps no strides.
        if step.op._schema.is_mutable:
            args = (args[0].clone(), *args[1:])  # On a tape, no step changes another's result.
        return self.call(step.op, *args, **kwargs)


class DirectWriter(Writer):
    """For running as it stands. torch's Python functions cost half as much a call as the operators behind them."""

    def write(self, step: Step) -> Proxy:
        name = step.op.overloadpacket.__name__
        function = getattr(torch, name, None)
        plain = torch.Tag.pointwise in step.op.tags and (len(step.args) <= 2 or name in ("where", "clamp"))
        if name not in _METHODS and not (plain and isinstance(function, BuiltinFunctionType) and name[-1] != "_"):
            return super().write(step)
        (first, *rest), kwargs = self.arguments(step)
        if (
            name == "pow"
            and isinstance(step.args[0], Slot)
            and type(rest[0]) in (int, float)
            and rest[0] in range(4, 32)
        ):
            return _by_squaring(first, int(rest[0])) if step.args[0].dtype.is_floating_point else first ** rest[0]
        if name in _METHODS:
            return getattr(first, name)(*rest, **kwargs)
        like = step.args[0]
        if name in _TAKES_NUMBERS and isinstance(like, Slot) and like.dtype in (torch.float32, torch.float64):
            # A Python number would be made into a tensor at every call.
            rest = [self.constant(torch.tensor(x, dtype=like.dtype)) if type(x) in (int, float) else x for x in rest]
        return self.call(function, first, *rest, **kwargs)  # type: ignore[arg-type]


def _by_squaring(base: Any, power: int) -> Any:
    """torch's `pow` is ten times slower than this for a whole power above 3."""
    if power == 1:
        return base
    half = _by_squaring(base, power // 2)
    return half * half * base if power % 2 else half * half
