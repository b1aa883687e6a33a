"""Play a tape for many inputs at once, with the batch as the last axis of every tensor.

An RSA table's own axes are a few elements long, so only a last batch axis gives the processor long rows to work on.
Each rule below turns a step into a function of batched tensors. A step that no rule takes goes through `vmap`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rsa_pyro.engine.tape import Slot, Step, Tape, aten, leaves, substitute

Kernel = Callable[..., Any]  # takes the batched value of each slot that the step reads, in order
Rule = Callable[[Step], Kernel | None]
_RULES: dict[Any, Rule] = {}
_ARITHMETIC = {"add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge"}
_FUNCTIONS = {"neg", "exp", "log", "log1p", "sqrt", "sigmoid", "lgamma", "digamma", "abs", "where", "clamp"}


class Player:
    """A tape made ready to play. `work` counts the elements computed for one input, and `widest` the largest tensor."""

    def __init__(self, tape: Tape, device: torch.device) -> None:
        self.tape, self.device = tape, device
        self.random = any(step.random for step in tape.steps)
        sizes = [slot.shape.numel() for step in tape.steps if not step.op.is_view for slot in step.results]
        self.work, self.widest = sum(sizes), max([1, *sizes])
        needed = {*tape.guards, *(output for output in tape.outputs if isinstance(output, Slot))}
        self._program = []
        for step in reversed(tape.steps):
            reads = step.reads
            spent = set(reads) - needed
            needed |= spent
            self._program.append(
                (_kernel(step, device), reads or tape.inputs[:1], step.results, spent - set(tape.inputs))
            )
        self._program.reverse()

    def __call__(self, *inputs: Tensor) -> tuple[list[Tensor], Tensor]:
        """The outputs, and for which inputs they hold. Here the batch is the first axis of each."""
        size = len(inputs[0])
        batches = (x.to(self.device).movedim(0, -1).contiguous() for x in inputs)
        values = dict(zip(self.tape.inputs, batches, strict=True))
        for kernel, reads, results, spent in self._program:
            result = kernel(*[values[slot] for slot in reads])
            if isinstance(result, Tensor):
                values[results[0]] = result
            else:
                values.update(zip(results, result, strict=True))
            for slot in spent:
                del values[slot]
        holds = torch.ones(size, dtype=torch.bool, device=self.device)
        for slot, truth in self.tape.guards.items():
            holds = holds & (values[slot].reshape(size) == truth)
        return [
            values[output].movedim(-1, 0).cpu() if isinstance(output, Slot) else output.expand(size, *output.shape)
            for output in self.tape.outputs
        ], holds.cpu()


def _kernel(step: Step, device: torch.device) -> Kernel:
    if device.type == "cpu":
        return _choose_kernel(step)

    def move(leaf: Any) -> Any:
        return leaf.to(device) if isinstance(leaf, Tensor) else device if isinstance(leaf, torch.device) else leaf

    kwargs = {name: substitute(value, move) for name, value in step.kwargs.items()}
    with device:
        return _choose_kernel(Step(step.op, substitute(step.args, move), kwargs, step.results))


def _choose_kernel(step: Step) -> Kernel:
    if not step.random:
        rule = _RULES.get(step.op.overloadpacket, _pointwise if torch.Tag.pointwise in step.op.tags else None)
        if rule and (kernel := rule(step)):
            return kernel
    return _through_vmap(step)


def _rule(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.update({getattr(aten, name): rule for name in names})
        return rule

    return register


def _argument(step: Step, name: str) -> Any:
    for position, argument in enumerate(step.op._schema.arguments):
        if argument.name == name:
            return step.args[position] if position < len(step.args) else step.kwargs.get(name, argument.default_value)
    return None


def _fill(step: Step, tensors: Sequence[Tensor], constant: Callable[[Tensor], Tensor]) -> tuple[Any, dict[str, Any]]:
    """The step's arguments with `tensors` in place of its slots."""
    remaining = iter(tensors)

    def value(leaf: Any) -> Any:
        return next(remaining) if isinstance(leaf, Slot) else constant(leaf) if isinstance(leaf, Tensor) else leaf

    return substitute(step.args, value), {name: substitute(given, value) for name, given in step.kwargs.items()}


def _through_vmap(step: Step) -> Kernel:
    # An operation that writes or draws into a constant needs a copy of it for each input.
    spread = step.random or step.op._schema.is_mutable

    def one(anchor: Tensor, *tensors: Tensor) -> Any:
        def copy(tensor: Tensor) -> Tensor:
            return torch.where(anchor, tensor, tensor) if spread else tensor

        args, kwargs = _fill(step, [copy(tensor) for tensor in tensors], copy)
        return step.op(*args, **kwargs)

    mapped = torch.vmap(one, in_dims=-1, out_dims=-1, randomness="different")

    def kernel(*tensors: Tensor) -> list[Tensor]:
        anchor = tensors[0].new_ones(tensors[0].shape[-1], dtype=torch.bool)
        return [result.contiguous() for result in leaves(mapped(anchor, *tensors))]

    return kernel


def _widen(operand: Any) -> Any:
    return operand.unsqueeze(-1) if isinstance(operand, Tensor) and operand.ndim else operand


@_rule("_to_copy", "masked_fill", "masked_fill_", "log_sigmoid_forward", "softplus", "softplus_backward", "rsub")
@_rule("special_log_ndtr", "floor_divide")
def _pointwise(step: Step) -> Kernel | None:
    op, kwargs = step.op, step.kwargs
    if len(step.results) > 1:
        return None
    if op._schema.is_mutable:
        op = getattr(aten, op.overloadpacket.__name__.rstrip("_"), None)
        if op is None or any(
            getattr(a, "dtype", None) not in (None, torch.bool, step.args[0].dtype) for a in step.args
        ):
            return None
    args = [_widen(arg) for arg in step.args]
    places = [place for place, arg in enumerate(args) if isinstance(arg, Slot)]
    if len(places) != len(step.reads):
        return None
    if op is step.op and (name := op.overloadpacket.__name__) in _ARITHMETIC | _FUNCTIONS:
        op = getattr(torch, name)  # half the cost of a call to the operator behind it
        if name in _ARITHMETIC and getattr(args[0], "dtype", None) == torch.float64:
            # A Python number would be made into a tensor at every call.
            args = [torch.tensor(arg, dtype=torch.float64) if type(arg) in (int, float) else arg for arg in args]
    if len(places) == len(args) and not kwargs:
        return op
    if places == [0] and len(args) == 2 and not kwargs:
        return lambda x: op(x, args[1])

    def kernel(*tensors: Tensor) -> Tensor:
        filled = args.copy()
        for place, tensor in zip(places, tensors, strict=True):
            filled[place] = tensor
        return op(*filled, **kwargs)

    return kernel


@_rule("binary_cross_entropy_with_logits")
def _cross_entropy(step: Step) -> Kernel | None:
    """Pointwise, but it does not broadcast."""
    if _argument(step, "reduction") or any(weight is not None for weight in step.args[2:4]):
        return None
    return lambda *tensors: step.op(*torch.broadcast_tensors(*_fill(step, tensors, _widen)[0][:2]), *step.args[2:])


@_rule("sum", "mean", "amax", "amin", "logsumexp", "all", "any", "_is_all_true", "max", "min")
def _reduction(step: Step) -> Kernel | None:
    name = step.op.overloadpacket.__name__
    if name in ("max", "min") and step.op._overloadname != "default":
        return _pointwise(step) if step.op._overloadname == "other" else _along_an_axis(step)
    (source,), (result,) = step.reads, step.results
    given = _argument(step, "dim")
    every = range(len(source.shape))
    axes = [axis % len(every) for axis in (every if given is None or not leaves(given) else leaves(given)) if every]
    if all(source.shape[axis] == 1 for axis in axes):
        return lambda x: x.reshape(*result.shape, -1).to(result.dtype)
    if name in ("all", "any", "_is_all_true") and source.dtype == torch.bool:
        # The same answer from the byte kernels, which are vectorised where the Boolean ones are not.
        extreme = torch.amax if name == "any" else torch.amin
        return lambda x: extreme(x.view(torch.uint8), axes, len(result.shape) == len(every)).view(torch.bool)
    reduce = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    return lambda x: reduce(x, axes, len(result.shape) == len(every), **step.kwargs)


@_rule("_softmax", "_log_softmax", "_softmax_backward_data", "_log_softmax_backward_data", "cumsum", "cumprod")
@_rule("logcumsumexp", "select", "slice", "unbind", "split", "split_with_sizes", "argmax", "argmin")
def _along_an_axis(step: Step) -> Kernel | None:
    count, axis = len(step.reads), _argument(step, "dim")
    if axis is None or not step.reads[0].shape or any(isinstance(arg, Tensor) for arg in step.args):
        return None
    rest = list(step.args[count:])
    place = [argument.name for argument in step.op._schema.arguments].index("dim") - count
    if place < len(rest):
        rest[place] = axis % len(step.reads[0].shape)
    elif axis < 0:
        return None
    return lambda *tensors: step.op(*tensors, *rest, **step.kwargs)


@_rule("view", "_unsafe_view", "squeeze", "squeeze_", "unsqueeze", "unsqueeze_")
def _reshape(step: Step) -> Kernel | None:
    (source,), (result,) = step.reads, step.results
    return (lambda x: x.reshape(*result.shape, x.shape[-1])) if source.dtype == result.dtype else None


@_rule("expand")
def _expand(step: Step) -> Kernel:
    shape = (*step.results[0].shape, -1)
    return lambda x: x.expand(shape)


@_rule("permute", "transpose", "t")
def _permute(step: Step) -> Kernel:
    rank = len(step.reads[0].shape)
    lengths = step.op(torch.empty(tuple(range(rank))), *step.args[1:]).shape  # axis i has length i
    return lambda x: x.permute(*lengths, rank)


@_rule("cat", "stack")
def _join(step: Step) -> Kernel:
    parts, axis = step.args[0], _argument(step, "dim") % len(step.results[0].shape)

    def kernel(*tensors: Tensor) -> Tensor:
        remaining, size = iter(tensors), tensors[0].shape[-1]
        batched = [next(remaining) if isinstance(p, Slot) else p[..., None].expand(*p.shape, size) for p in parts]
        return step.op([part for part in batched if part.numel()] or batched, axis)

    return kernel


def _positions(slot: Slot | Tensor) -> Tensor:
    return torch.arange(slot.shape.numel()).view(slot.shape)


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


@_rule("index", "index_select", "gather", "take", "flip", "roll", "repeat", "diagonal")
def _rearrange(step: Step) -> Kernel | None:
    """Whatever only moves elements about is one copy of whole rows."""
    source, *rest = step.args
    if step.reads != [source] or not isinstance(source, Slot):
        return None
    taken = step.op(_positions(source), *rest, **step.kwargs)
    rows = taken.flatten()
    return lambda x: _rows(x).index_select(0, rows).view(*taken.shape, x.shape[-1])


@_rule("select_backward", "slice_backward")
def _embed(step: Step) -> Kernel:
    _, shape, axis, *where = step.args
    axis %= len(shape)
    return lambda x: step.op(x, (*shape, x.shape[-1]), axis, *where)


@_rule("index_put", "index_put_", "_index_put_impl_", "index_add", "index_add_", "scatter_add", "scatter_add_")
def _scatter(step: Step) -> Kernel | None:
    """The gradient of `_rearrange`, and assignment to chosen elements."""
    name, base, added = step.op.overloadpacket.__name__, step.args[0], True
    if "index_put" in name:
        _, index, values = step.args[:3]
        added = _argument(step, "accumulate")
        if len(index) == 1 and index[0].dtype == torch.bool and index[0].shape == base.shape and not values.shape:
            return None if added else _under_a_mask(step)
    else:
        _, axis, index, values = step.args[:4]
    if step.kwargs or not isinstance(values, Slot) or any(isinstance(leaf, Slot) for leaf in leaves(index)):
        return None
    if "index_put" in name:
        target = aten.index.Tensor(_positions(base), index)
    else:
        target = (torch.gather if "scatter" in name else torch.index_select)(_positions(base), axis, index)
    if "scatter" in name and target.shape != values.shape:
        return None
    rows, write = target.flatten(), Tensor.index_add if added else Tensor.index_copy

    def kernel(*tensors: Tensor) -> Tensor:
        size = tensors[-1].shape[-1]
        start = _rows(tensors[0]) if isinstance(base, Slot) else base.reshape(-1, 1).expand(-1, size)
        return write(start, 0, rows, _rows(tensors[-1].expand(*target.shape, size))).view(*base.shape, size)

    return kernel


def _under_a_mask(step: Step) -> Kernel:
    def kernel(*tensors: Tensor) -> Tensor:
        base, (mask,), value, *_ = _fill(step, tensors, _widen)[0]
        return torch.where(mask, value.to(base), base)

    return kernel


@_rule("copy_", "fill_")
def _assign(step: Step) -> Kernel | None:
    target, source = step.args[:2]
    if not isinstance(source, Slot):
        return None
    return lambda *tensors: tensors[-1].expand(*target.shape, -1).to(target.dtype)


@_rule("mm", "bmm", "mv", "dot")
def _product(step: Step) -> Kernel | None:
    left, right = step.args
    shape = step.results[0].shape
    inner = left.shape[-1]
    stack = left.shape[0] if len(left.shape) == 3 else 1
    if not inner or not shape.numel():
        return None
    n, m = (math.prod(side.shape) // (stack * inner) for side in (left, right))
    if isinstance(left, Tensor):
        matrix = left.reshape(stack, n, inner)
        return lambda x: (matrix @ x.reshape(stack, inner, -1)).view(*shape, -1)
    if isinstance(right, Tensor):
        matrix = right.reshape(stack, inner, m).mT.contiguous()

        def by_constant(x: Tensor) -> Tensor:
            product = matrix @ x.reshape(stack, n, inner, -1).transpose(1, 2).reshape(stack, inner, -1)
            return product.view(stack, m, n, -1).transpose(1, 2).reshape(*shape, -1)

        return by_constant
    if min(n, inner, m) > 4:
        return None
    return lambda x, y: (x.reshape(stack, n, inner, 1, -1) * y.reshape(stack, 1, inner, m, -1)).sum(2).view(*shape, -1)
