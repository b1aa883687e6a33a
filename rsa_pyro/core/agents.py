"""Speakers and listeners. These are the RSA equations, and they stand nowhere else."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from rsa_pyro.core import axes, factored
from rsa_pyro.core.axes import Axes, Variables, as_axes
from rsa_pyro.core.checks import require
from rsa_pyro.core.conditional import Conditional
from rsa_pyro.core.question import Question
from rsa_pyro.core.table import Table, align, as_table
from rsa_pyro.core.tabulation import broadcast, flat_weights, tabulate, uniform
from rsa_pyro.core.utility import LogTable
from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import ConvergenceError, ModelError

_LARGE = 2**18

Prior = Conditional | Variables
"""A distribution, or just the variables, which stand for a flat one."""


class LiteralListener(Conditional):
    """L0(s | u) ∝ P(s) ⟦u⟧(s), over the variables of `prior`."""

    def __init__(self, meaning: Table, *, hears: Variable, prior: Prior | None = None, name: str = "L0") -> None:
        meaning = _checked_meaning(meaning, hears, name)
        weights, inferred = _with_prior(meaning, prior, hears, axes.without(meaning.variables, [hears]), name)
        if not set(inferred) & set(meaning.variables):
            raise ModelError(
                f"{name}: the prior is over {axes.names(inferred)}, but the meaning is over "
                f"{axes.names(meaning.variables)}. Build both from the same state variable."
            )
        super().__init__(weights, inferred, name)
        self.utterance = hears


class LiteralSpeaker(Conditional):
    """S0(u | s) ∝ π(u) ⟦u⟧(s), with the utterance prior π."""

    def __init__(self, meaning: Table, *, says: Variable, prior: Any = None, name: str = "S0") -> None:
        meaning = _checked_meaning(meaning, says, name)
        super().__init__(*_with_utterance_prior(meaning, prior, says, name), name)
        self.utterance = says


class Speaker(Conditional):
    """S(u | s) ∝ π(u) exp(α (U(u, s) − cost(u))), where U is log listener(s | u) unless changed.

    - `cost` and `prior` (π) take any form that `tabulate` does. Words left out of a mapping of costs are free.
      If `prior` is a distribution over further variables, or just those variables, the speaker chooses them
      along with the utterance.
    - `question`: the speaker conveys only the answer to it, and is given which question that is.
    - `utility` replaces U, as in `w * listener.log() + (1 - w) * listener.expect(state)`.
    - `belief`: a distribution over states, under which the speaker takes the expectation of U.
    - `about`: the state that the speaker has in mind, as `Table.at` takes it. Only that row is worked out.
    """

    def __init__(
        self,
        listener: Conditional,
        *,
        alpha: Any = 1.0,
        cost: Any = None,
        prior: Any = None,
        question: Question | None = None,
        utility: LogTable | Table | None = None,
        belief: Conditional | None = None,
        about: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        says = _utterance_of(listener, "Speaker", "listener", chosen=False)
        name = name or f"S{listener.depth + 1}"
        _require_rationality(alpha, name)
        if question is not None and utility is not None:
            raise ModelError(f"{name}: put the question inside the utility, as question.project(listener).log().")
        if about and belief is not None:
            raise ModelError(f"{name} has a belief, not one state in mind. Pass belief.given(...) in place of about=.")
        if question is not None and not isinstance(question, Question):
            raise ModelError(
                f"{name}: the question must say what it asks. Make it with Question(name, {{...}}, state)."
            )
        success = listener if question is None else question.project(listener)
        if belief is not None:
            utility = _expected(success.log() if utility is None else utility, belief, name)
        if utility is None:
            weights = (success.at(**about) if about else success).tempered(alpha)
        else:
            utility = LogTable.holding(utility)
            weights = (utility.at(**about) if about else utility).exp(alpha, f"{name}'s utility")
            weights = broadcast(weights, axes.union(weights.variables, [says], owner=name))
        if belief is not None:
            weights = _product(weights, belief.possible(), name)
        if cost is not None:
            cost = tabulate(cost, says, default=0, owner=f"{name}'s cost").plain()
            cost.require(cost.tensor > -math.inf, lambda at: f"{name}: the cost{at} is NaN or −∞. Give a number.")
            weights = _product(weights, (-cost).exp().tempered(alpha), name)
        super().__init__(*_with_utterance_prior(weights, prior, says, name), name)
        if set(listener.over) <= set(self.over):
            raise ModelError(
                f"{name}: a speaker's prior is over what it says, but this one is over {axes.names(listener.over)}, "
                "which it means to convey. Give that prior to the listeners."
            )
        self.utterance, self.depth = says, listener.depth + 1
        conditions = self.conditions
        self.topic = tuple(variable for variable in listener.over if variable in conditions)


class Listener(Conditional):
    """L(s | u) ∝ P(s) speaker(u | s), over the variables of `prior` and whatever else the speaker chose."""

    def __init__(self, speaker: Conditional, *, prior: Prior | None = None, name: str | None = None) -> None:
        hears = _utterance_of(speaker, "Listener", "speaker", chosen=True)
        name = name or f"L{max(speaker.depth, 1)}"
        weights, inferred = _with_prior(speaker, prior, hears, speaker.topic or speaker.conditions, name)
        covered = prior.variables if isinstance(prior, Table) else inferred
        for variable in axes.without(speaker.topic, covered):
            raise ModelError(
                f"{name} has no prior for {variable.name!r}, which {speaker.name} talks about. "
                f"Multiply the prior by one, such as uniform({variable.name})."
            )
        also_chosen = axes.without(speaker.over, [hears])
        for variable in set(also_chosen) & set(inferred):
            raise ModelError(f"{name}: {speaker.name} chooses {variable.name!r}. Give its prior to the speaker only.")
        super().__init__(weights, (*inferred, *also_chosen), name)
        self.utterance, self.depth = hears, speaker.depth


def recurse(
    listener: Conditional, depth: int, *, prior: Prior, utterance_prior: Any = None, **speaker: Any
) -> Conditional:
    """The listener `depth` levels above this one, with the same priors and `Speaker` options at every level."""
    if not isinstance(depth, int) or depth < 0:
        raise ModelError(f"The depth must be a whole number, 0 or more, not {depth!r}. For the limit, use fixed_point.")
    for _ in range(depth):
        listener = Listener(Speaker(listener, prior=utterance_prior, **speaker), prior=prior)
    return listener


def fixed_point(
    step: Callable[[Conditional], Conditional], start: Conditional, *, tolerance: float = 1e-4, max_depth: int = 20_000
) -> Conditional:
    """Apply `step` until every probability is within about `tolerance` of its limit."""
    agent, last_change = step(start), 0.0
    for _ in range(max_depth):
        agent, previous = step(agent), agent
        change = float((agent - previous).tensor.detach().abs().max())
        # A small change alone proves little, since at α = 1 the limit can be as far as 1 / depth. So sum the changes
        # still to come as a geometric series, doubled to cover that case.
        settled = change < last_change and 2 * change * last_change / (last_change - change) < tolerance
        if settled or change < 1e-14:
            return agent
        last_change = change
    raise ConvergenceError(
        f"{start.name} reached no fixed point in {max_depth:,} levels; the last still moved it by {last_change:.2g}. "
        "Raise tolerance or max_depth, or use recurse for a fixed depth."
    )


def _product(table: Table, factor: Table, owner: str) -> Table:
    """Multiply by a smaller table of weights."""
    variables, (first, second) = align(table, factor, owner=owner)
    if (factors := factored.product(first, second)) is not None:
        return Table(factors, *variables)
    entries = math.prod(map(max, first.shape, second.shape))
    # A logarithm of a small table now saves that of the product at the next level.
    if entries > max(_LARGE, 4 * math.prod(first.shape), 4 * math.prod(second.shape)):
        first = first.logarithmic()
    if first.binary:
        second = second.logarithmic().compacted() if entries > _LARGE else second.logarithmic()
    return Table(first.times(second), *variables)


def _expected(utility: LogTable | Table, belief: Conditional, owner: str) -> LogTable:
    if not isinstance(belief, Conditional):
        raise ModelError(f"{owner}: the belief must be a distribution. Use .normalize(state) on the table.")
    utility = LogTable.holding(utility)
    axes.union(utility.variables, belief.variables, owner=owner)
    if not set(belief.over) & set(utility.variables):
        raise ModelError(
            f"{owner}: the belief is over {axes.names(belief.over)}, but the utility is over "
            f"{axes.names(utility.variables)}. Give a distribution over the state, such as joint.given(observation)."
        )
    return belief.expect(utility)


def _with_prior(likelihood: Table, prior: Any, hears: Variable, states: Axes, owner: str) -> tuple[Table, Axes]:
    listed = prior if isinstance(prior, list | tuple) else [prior]
    if not isinstance(prior, Conditional) and not (listed and all(isinstance(item, Variable) for item in listed)):
        example = states[0].name if states else "state"
        problem = "is missing" if prior is None else "does not say which variables it is over"
        raise ModelError(
            f"{owner}: the prior {problem}. Pass prior=prior({example}, weights), prior=table.normalize({example}), "
            f"or prior={example} for a flat one."
        )
    inferred = prior.over if isinstance(prior, Conditional) else as_axes(prior)
    if hears in inferred:
        raise ModelError(f"{owner} hears {hears.name!r}, so cannot infer it. Give an utterance prior to the speaker.")
    if not isinstance(prior, Conditional):
        if not any(variable.within for variable in inferred):
            return broadcast(likelihood, axes.union(likelihood.variables, inferred, owner=owner)), inferred
        prior = flat_weights(inferred, likelihood.numbers.like)
    return _product(likelihood, prior, owner), inferred


def _with_utterance_prior(weights: Table, prior: Any, says: Variable, owner: str) -> tuple[Table, Axes]:
    if prior is None:
        return weights, (says,)
    if isinstance(prior, Variable) or (isinstance(prior, list | tuple) and any(isinstance(v, Variable) for v in prior)):
        prior = uniform(*as_axes(prior))
    if isinstance(prior, Conditional):
        return _product(weights, prior, owner), axes.union([says], prior.over, owner=owner)
    what = f"{owner}'s utterance prior"
    return _product(weights, _checked_weights(tabulate(prior, says, owner=what), what), owner), (says,)


def _checked_weights(table: Table, what: str) -> Table:
    table = table.require_weights(what)
    require(
        table.numbers.any(),
        lambda: ModelError(f"{what} is 0 for every {axes.names(table.variables)}. Make at least one entry positive."),
    )
    return table


def _checked_meaning(meaning: Any, utterance: Any, owner: str) -> Table:
    if not isinstance(meaning, Table):
        raise ModelError(f"{owner}: the meaning must be a table. Make one with tabulate(meaning, word, state).")
    axes.union(meaning.variables, as_axes(utterance), owner=owner)
    axes.resolve([utterance], meaning.variables, f"{owner}'s meaning")
    return _checked_weights(meaning, f"{owner}'s meaning")


def _require_rationality(alpha: Any, owner: str) -> None:
    if isinstance(alpha, Real):
        if not 0 <= float(alpha) < math.inf:
            raise ModelError(f"{owner}: alpha is {alpha}. It must be finite and 0 or more.")
        return
    table = as_table(alpha)
    values = table.numbers.value()
    table.require(
        (values >= 0) & (values < math.inf),
        lambda at: f"{owner}: alpha{at} is negative, infinite or NaN. Give it a prior on positive numbers.",
    )


def _utterance_of(partner: Any, agent: str, expected: str, *, chosen: bool) -> Variable:
    utterance = partner.utterance if isinstance(partner, Conditional) else None
    if utterance is None or (utterance in partner.over) != chosen:
        got = partner.name if isinstance(partner, Conditional) else f"a {type(partner).__name__}"
        raise ModelError(
            f"A {agent} reasons about a {expected} with all its utterances, but got {got}. "
            f"Pass the {expected} itself or a marginal of it, before fixing the utterance with .given(...)."
        )
    return utterance
