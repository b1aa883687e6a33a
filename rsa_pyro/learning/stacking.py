"""Any game as a function of its parameters, played for many rounds and runs at once. Runs are the last axis."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pyro
import torch
from pyro.poutine.messenger import Messenger
from torch import Tensor, nn
from torch.distributions import constraints, transform_to
from torch.utils._pytree import tree_flatten, tree_map

from rsa_pyro.errors import ModelError
from rsa_pyro.learning.estimators import Rounds, play
from rsa_pyro.learning.lexicon import Lexicon

Parameters = dict[str, Tensor]


class StackedGame:
    """A game's parameters are those of its torch modules, and its `pyro.param` sites. All are kept unconstrained.

    A game that sets `vectorized = True` gets whole stacks, inside plates. Any other sees one round of one run, through
    `vmap` or, if `looped` is set because its Python depends on what was sampled, through a loop.
    """

    def __init__(self, game: Callable[..., Any], example: tuple[Tensor, ...]) -> None:
        if not callable(game):
            raise ModelError(f"A game is a Pyro program that returns a reward, not a {type(game).__name__}.")
        self.game, self.looped = game, False
        self.vectorized = bool(getattr(game, "vectorized", False))
        self._holder = _Holder(game)
        self._owned = {name.removeprefix("game."): value for name, value in self._holder.named_parameters()}
        self.lexica = {
            f"{name}.weight".removeprefix("game."): module
            for name, module in self._holder.named_modules()
            if isinstance(module, Lexicon)
        }
        self.initial = {name: value.detach() for name, value in self._owned.items() if value.requires_grad}
        self.constraints: dict[str, Any] = {}
        self._declaring = True
        self.call(self.initial, lambda: play(lambda: game(*example)))
        self._declaring = False
        if not self.initial:
            raise ModelError("The game has nothing to learn. Give it a Lexicon, a torch module or a pyro.param site.")

    def call(self, parameters: Mapping[str, Tensor], function: Callable[[], Any]) -> Any:
        """Call `function` while the game has these parameters. Pyro's global parameter store is left alone."""
        owned = {f"game.{name}": value for name, value in parameters.items() if name in self._owned}
        with pyro.get_param_store().scope(), _ParamSites(partial(self._site, parameters)), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* was not registered in the param store")
            return torch.func.functional_call(self._holder, owned, (function,))

    def _site(self, parameters: Mapping[str, Tensor], name: str, start: Any, constraint: Any) -> Tensor:
        if any(start is value for value in self._holder.parameters()):
            return start  # A PyroModule is announcing one of its own.
        if name not in self.constraints:
            if isinstance(start, nn.Parameter) or self.vectorized:
                raise ModelError(f"Make the game a PyroModule that holds the parameter {name!r} as an attribute.")
            if not self._declaring or start is None:
                raise ModelError(f"Give pyro.param({name!r}, ...) a starting value, before any branch in the game.")
            self.constraints[name] = constraint
            self.initial[name] = transform_to(constraint).inv(start() if callable(start) else start).detach()
        return transform_to(self.constraints[name])(parameters[name])

    def constrained(self, parameters: Mapping[str, Tensor]) -> Parameters:
        """Stacked parameters, with those of `pyro.param` sites in their own ranges."""
        return {
            name: transform_to(self.constraints[name])(value.movedim(-1, 0)).movedim(0, -1)
            if name in self.constraints
            else value
            for name, value in parameters.items()
        }

    def each_run(self, function: Callable[[], Any], parameters: Parameters) -> Any:
        """What `function` returns with each run's parameters."""
        if self.vectorized:
            return self.call(parameters, function)
        return self._map(lambda own: self.call(own, function), -1)(parameters)

    def play(self, parameters: Parameters, examples: tuple[Tensor, ...], rounds: int, *, exact: bool) -> Rounds:
        """Rewards and scores of the shape (rounds, runs), for examples of the shape (rounds, runs, ...)."""
        some = next(iter(parameters.values()))
        shape = (rounds, some.shape[-1])

        def all_at_once() -> Any:
            with pyro.plate("(rounds)", shape[0], dim=-2), pyro.plate("(runs)", shape[1], dim=-1):
                return self.game(*examples)

        def one_run(own: Parameters, _: Tensor, *examples: Tensor) -> Rounds:
            def one_round(_: Tensor, *example: Tensor) -> Rounds:
                return play(lambda: self.game(*example), exact=exact)

            return self.call(own, lambda: self._map(one_round, 0)(some.new_empty(rounds), *examples))

        if self.vectorized:
            return self.call(parameters, lambda: play(all_at_once, shape, exact=exact))
        return self._map(one_run, -1)(parameters, some.new_empty(shape), *(each.movedim(1, -1) for each in examples))

    def _map(self, function: Callable[..., Any], axis: int) -> Callable[..., Any]:
        def mapped(*args: Any) -> Any:
            if self.looped:
                tensors, layout = tree_flatten(args)
                rows = zip(*(tensor.unbind(axis) for tensor in tensors), strict=True)
                return tree_map(
                    lambda *parts: torch.stack(parts, axis), *(function(*layout.unflatten(row)) for row in rows)
                )
            # vmap fails on a negative out_dims when a result does not vary.
            results = torch.vmap(function, in_dims=axis, randomness="different")(*args)
            return tree_map(lambda result: result.movedim(0, axis), results)

        return mapped


class _Holder(nn.Module):
    """Lets `functional_call` run any function while the game's parameters are swapped."""

    def __init__(self, game: Callable[..., Any]) -> None:
        super().__init__()
        self.game = game

    def forward(self, function: Callable[[], Any]) -> Any:
        return function()


class _ParamSites(Messenger):
    """Answers `pyro.param(name, start, constraint)` in place of the global store."""

    def __init__(self, answer: Callable[[str, Any, Any], Tensor]) -> None:
        super().__init__()
        self.answer = answer

    def _pyro_param(self, msg: Any) -> None:
        name, *start = msg["args"]
        if name not in pyro.get_param_store():  # A PyroParam puts itself in the store, which is ours for now.
            start = start or [msg["kwargs"].get("init_tensor")]
            msg["value"] = self.answer(name, start[0], msg["kwargs"].get("constraint", constraints.real))
            msg["done"] = True
