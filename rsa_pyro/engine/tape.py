"""Record the tensor operations that depend on a function's inputs.

Everything else that the function does (Pyro's handlers, pandas, arithmetic on constants) happens once, while recording.
`make_fx` would give a like graph, but takes longer to load than a small model takes to fit, and refuses branches.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
_IDENTITIES = {aten.detach.default, aten.alias.default, aten.clone.default, aten.lift_fresh.default}
_SHAPE_ONLY = {aten.zeros_like, aten.ones_like, aten.full_like, aten.empty_like, aten.new_zeros, aten.new_ones}
_SHAPE_ONLY |= {aten.new_full, aten.new_empty, aten.new_empty_strided}
_RESHAPES = {aten.view, aten._unsafe_view, aten.expand, aten.squeeze}
# Operation -> (the operand that changes nothing, the places where it may stand).
_NEUTRAL = {aten.mul: (1, (0, 1)), aten.add: (0, (0, 1)), aten.sub: (0, (1,)), aten.div: (1, (1,)), aten.pow: (1, (1,))}


@dataclass(frozen=True, eq=False)
class Slot:
    """A tensor that depends on the inputs."""

    shape: torch.Size
    dtype: torch.dtype


@dataclass(frozen=True)
class Step:
    """One aten operation. Its arguments are slots or constants."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[Slot, ...]

    @property
    def reads(self) -> list[Slot]:
        return [leaf for leaf in leaves((self.args, tuple(self.kwargs.values()))) if isinstance(leaf, Slot)]

    @property
    def random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.op.tags


@dataclass
class Tape:
    """One path through a function. It holds for the inputs on which every guard has its recorded truth value."""

    inputs: list[Slot] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    guards: dict[Slot, bool] = field(default_factory=dict)
    outputs: list[Slot | Tensor] = field(default_factory=list)


def leaves(nested: Any) -> list[Any]:
    """The items of nested lists and tuples."""
    return [leaf for item in nested for leaf in leaves(item)] if isinstance(nested, list | tuple) else [nested]


def substitute(nested: Any, replace: Callable[[Any], Any]) -> Any:
    """Nested lists and tuples, as tuples, with each item replaced."""
    return tuple(substitute(item, replace) for item in nested) if isinstance(nested, list | tuple) else replace(nested)


def record(function: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> Tape | None:
    """Run `function` once and return its tape, or None if values left torch, as they do in `.item()`."""
    recorder = _Recorder()
    inputs = tuple(tensor.clone() for tensor in inputs)
    tape = recorder.tape
    tape.inputs = [recorder.bind(tensor, _slot_like(tensor)) for tensor in inputs]
    with _Escapes(recorder), recorder:
        outputs = function(*inputs)
    tape.outputs = [recorder.operand(tensor) for tensor in outputs]
    needed = {*tape.guards, *(output for output in tape.outputs if isinstance(output, Slot))}
    kept = []
    for step in reversed(tape.steps):
        if needed.intersection(step.results):
            needed.update(step.reads)
            kept.append(step)
    tape.steps = kept[::-1]
    return tape if recorder.faithful else None


def _slot_like(tensor: Tensor) -> Slot:
    return Slot(tensor.shape, tensor.dtype)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _addresses(tensor: Tensor) -> Tensor:
    """Where each element lies in the tensor's storage."""
    everywhere = torch.arange(tensor.untyped_storage().nbytes() // tensor.element_size())
    return everywhere.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.tape = Tape()
        self.faithful = True
        # By id: the tensor (kept so its id stays unique), its slot, and how many writes to its storage it reflects.
        self.known: dict[int, tuple[Tensor, Slot | Tensor, int]] = {}
        self.writes: dict[int, list[tuple[Tensor, Slot | Tensor]]] = defaultdict(list)
        self.seen: dict[Any, tuple[Slot, ...]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import the compiler, which takes a second

    def bind(self, tensor: Tensor, slot: Any) -> Any:
        self.known[id(tensor)] = (tensor, slot, len(self.writes.get(_storage(tensor), ())))
        return slot

    def varies(self, value: Any) -> bool:
        if not isinstance(value, Tensor):
            return False
        # Above the dispatcher, a tensor inside vmap or grad is a wrapper with no storage of its own.
        value = torch.func.debug_unwrap(value)
        return id(value) in self.known or _storage(value) in self.writes

    def operand(self, value: Any) -> Any:
        """The slot that holds a tensor's present value, or a copy of a constant."""
        if not isinstance(value, Tensor):
            return value
        _, slot, applied = self.known.get(id(value)) or (value, value.detach().clone(), 0)
        if not self.varies(value):
            return slot
        for written, contents in self.writes.get(_storage(value), [])[applied:]:
            slot = self._overlay(value, slot, written, contents)
        return self.bind(value, slot)

    def _overlay(self, tensor: Tensor, old: Any, source: Tensor, contents: Any) -> Slot:
        """`tensor`, with the elements that it shares in memory with `source` taken from `contents`."""
        wanted, offered = _addresses(tensor), _addresses(source).flatten()
        position = wanted.new_full((tensor.untyped_storage().nbytes() // tensor.element_size(),), -1)
        position[offered] = torch.arange(len(offered))
        (taken,) = self._emit(aten.take.default, (contents, position[wanted].clamp(min=0)), {}, [tensor])
        return self._emit(aten.where.self, (position[wanted] >= 0, taken, old), {}, [tensor])[0]

    def _emit(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any], results: list[Tensor]) -> tuple[Slot, ...]:
        step = Step(op, args, kwargs, tuple(map(_slot_like, results)))
        key = (op, substitute((args, tuple(kwargs.items())), _identity))
        if step.random or key not in self.seen:
            self.tape.steps.append(step)
            self.seen[key] = step.results
        return self.seen[key]

    def __torch_dispatch__(self, op: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        random = torch.Tag.nondeterministic_seeded in op.tags
        varies = random or any(map(self.varies, leaves((args, tuple(kwargs.values())))))
        if not varies or not self.faithful or op.overloadpacket in _SHAPE_ONLY:
            return op(*args, **kwargs)
        operands = substitute(args, self.operand)
        options = {name: substitute(value, self.operand) for name, value in kwargs.items()}
        self.faithful = False  # and so it stays if the operation raises
        result = op(*args, **kwargs)
        self.faithful = self._note(op, args, operands, options, result)
        return result

    def _note(self, op: Any, args: Any, operands: Any, options: dict[str, Any], result: Any) -> bool:
        """Put an operation on the tape, and say whether that could be done."""
        if op is aten._local_scalar_dense.default and isinstance(result, bool):
            self.tape.guards[operands[0]] = result
            return True
        if op is aten._linalg_check_errors.default:
            (failed,) = self._emit(aten.any.default, operands[:1], {}, [torch.tensor(False)])
            self.tape.guards[failed] = False
            return True
        results = leaves(result)
        if not all(isinstance(tensor, Tensor) for tensor in results) or any(a.is_out for a in op._schema.arguments):
            return False
        if torch.Tag.dynamic_output_shape in op.tags and op is not aten.index.Tensor:
            return False
        if op in _IDENTITIES or (op.overloadpacket in _RESHAPES and result.shape == operands[0].shape):
            slots = operands[:1]
        elif not options and (same := _passed_on(op, operands, results[0])):
            slots = (same,)
        elif op is aten.as_strided.default:
            slots = (self._overlay(result, result.detach().clone(), args[0], operands[0]),)
        else:
            slots = self._emit(op, operands, options, results)
        if op._schema.is_mutable and torch.Tag.inplace_view not in op.tags:
            self.writes[_storage(args[0])].append((args[0], slots[0]))
        for tensor, slot in zip(results, slots, strict=True):
            self.bind(tensor, slot)
        return True


def _passed_on(op: Any, operands: tuple[Any, ...], result: Tensor) -> Slot | None:
    """The operand that an operation such as adding 0 leaves as it is, if there is one."""
    neutral, places = _NEUTRAL.get(op.overloadpacket, (0, ()))
    for place in places if len(operands) == 2 else ():
        operand, other = operands[place], operands[1 - place]
        if isinstance(operand, Slot) or not isinstance(other, Slot):
            continue
        if (other.shape, other.dtype) == (result.shape, result.dtype) and torch.as_tensor(operand == neutral).all():
            return other
    return None


def _is_position(index: Tensor) -> bool:
    return not index.ndim and index.dtype == torch.int64


def _identity(value: Any) -> Any:
    """Equal for arguments that are certainly the same."""
    if isinstance(value, Tensor):
        return (value.dtype, value.shape, repr(value.item())) if value.numel() == 1 else id(value)
    return value if isinstance(value, Slot) else repr(value)


class _Escapes(TorchFunctionMode):
    """Notices the ways out of torch that do not pass through the dispatcher."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        if func is Tensor.__getitem__ and self.recorder.varies(index := args[1]) and _is_position(index):
            return aten.index.Tensor(args[0], [index])  # torch would turn this index into a Python int
        exports = func in (Tensor.tolist, Tensor.numpy, Tensor.__array__)
        copies = func in (torch.tensor, torch.as_tensor) and args and not isinstance(args[0], Tensor)
        if (exports or copies) and any(map(self.recorder.varies, leaves(args[0]))):
            self.recorder.faithful = False
        return func(*args, **(kwargs or {}))
