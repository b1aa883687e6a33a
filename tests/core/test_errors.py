"""Each mistake is answered with the agent, the variable and the remedy."""

import math

import pandas as pd
import pytest
import torch

import rsa_pyro as rsa
from rsa_pyro import Listener, LiteralListener, Speaker, Variable, tabulate

state, word = Variable("state", ["one", "both"]), Variable("word", ["some", "all", "none"])
other_state, theta = Variable("state", ["one", "two"]), Variable("theta", [1, 2])
meaning = tabulate([[1, 1], [0, 1], [0, 0]], word, state)
L0 = LiteralListener(meaning, hears=word, prior=state)
S1 = Speaker(L0)
L1 = Listener(S1, prior=state)


def literal(values):
    return LiteralListener(tabulate(values, word, state), hears=word, prior=state)


MISTAKES = {
    "L0's meaning.*word = 'all', state = 'one' is negative.*must be finite": lambda: literal([[1, 1], [-1, 1], [0, 0]]),
    "L0's meaning.*word = 'none', state = 'both'.*NaN": lambda: literal([[1, 1], [0, 1], [0, math.nan]]),
    "L0's meaning is 0 for every word, state. Make": lambda: literal([[0, 0]] * 3),
    "L0: the meaning must be a table.*tabulate": lambda: LiteralListener(torch.ones(3, 2), hears=word, prior=state),
    "L0: the prior is missing.*prior=state": lambda: LiteralListener(meaning, hears=word),
    "L0: the prior is over theta.*same state": lambda: LiteralListener(meaning, hears=word, prior=theta),
    "L0: two different variables.*'state'.*rename": lambda: LiteralListener(meaning, hears=word, prior=other_state),
    "L1: the prior is missing.*prior=state": lambda: Listener(S1),
    r"L1: the prior does not say which.*prior\(state, weights\)": lambda: Listener(S1, prior=[0.5, 0.5]),
    r"L1 has no prior for 'state'.*uniform\(state\)": lambda: Listener(S1, prior=theta),
    "L1: two different variables.*'state'": lambda: Listener(S1, prior=rsa.uniform(other_state)),
    "L1 hears 'word'.*to the speaker": lambda: Listener(S1, prior=[state, word]),
    "L1: S1 chooses 'theta'.*speaker only": lambda: Listener(Speaker(L0, prior=theta), prior=[state, theta]),
    "A Listener reasons about a speaker.*got L0": lambda: Listener(L0, prior=state),
    r"A Speaker reasons about a listener.*before fixing": lambda: Speaker(L0.given(word="some")),
    "S1: a speaker's prior is over what it says.*state.*to the listeners": lambda: Speaker(L0, prior=state),
    "False among tables.*a - b == 0": lambda: tabulate({"one": theta > 1, "both": theta == word}, state),
    "S1: alpha is -1.*0 or more": lambda: Speaker(L0, alpha=-1),
    "S1: alpha at theta = 2 is negative": lambda: Speaker(L0, alpha=1.5 - theta),
    "S1: alpha is negative, infinite or NaN": lambda: Speaker(L0, alpha=torch.tensor([1, math.nan])),
    "S1's cost: 'alll' is not a value of 'word'. Did you mean 'all'": lambda: Speaker(L0, cost={"alll": 1}),
    "S1: the cost at word = 'all' is NaN": lambda: Speaker(L0, cost=pd.Series({"all": math.nan})),
    r"S1's cost: \(word\) needs values of shape \(3,\)": lambda: Speaker(L0, cost=[1, 2]),
    "S1's utterance prior.*word = 'all' is negative": lambda: Speaker(L0, prior=[1, -1, 1]),
    "S1's utterance prior is 0 for every word": lambda: Speaker(L0, prior=[0, 0, 0]),
    "S1's utterance prior: there is no entry at word = 'all'": lambda: Speaker(L0, prior={"some": 1}),
    r"S1's utility at word = 'all', state = 'one' is \+∞": lambda: Speaker(L0, utility=-L0.log()),
    r"S1's utility at word = 'none' is \+∞ or NaN": lambda: Speaker(L0, utility=tabulate([0, 0, math.nan], word)),
    "S1: the belief must be a distribution.*normalize": lambda: Speaker(L0, belief=tabulate([1, 1], state)),
    "S1: the belief is over theta, but the utility": lambda: Speaker(L0, belief=rsa.uniform(theta)),
    "S1: the question must say what it asks.*Question": lambda: Speaker(L0, question=theta),
    "question 'q' is about theta, but L0": lambda: Speaker(L0, question=rsa.Question("q", {"x": abs}, theta)),
    "L1: 'sme' is not a value of 'word'. Did you mean 'some'": lambda: L1.given(word="sme"),
    "L1 has no variable 'wrd'. Did you mean 'word'": lambda: L1.given(wrd="some"),
    "L1 has no answer at word = 'none'.*state is impossible.*Check": lambda: L1.given(word="none"),
    "L1 has no answer at word = 'none'": lambda: L1.prob(state="one", word="none"),
    "L1 cannot choose.*state": lambda: L1("guess", word="none"),
    "L1 depends on 'word'. Add word=": lambda: L1.prob(state="one"),
    "L1 is over state. Add state=": lambda: L1.prob(word="some"),
    r"L1 is given 'word'.*\.given\(word=": lambda: L1.marginal(word),
    "L1 still depends on word": lambda: L1.most_likely(),
    "L1: a tensor for 'word' holds positions": lambda: L1("guess", word=torch.tensor([-1])),
    "'state' has values that are not numbers": lambda: L1.given(word="some").mean(),
    "prior over state: the entry at state = 'both' is negative": lambda: rsa.prior(state, [1, -1]),
    "prior over state: all weights are 0. Give": lambda: rsa.prior(state, [0, 0]),
    r"all weights at word = 'none' are 0.*normalize\(state\)": lambda: rsa.prior(state, meaning, given=word),
    r"function takes \(state, w\).*Name each": lambda: tabulate(lambda state, w: 1, word, state),
    "entry at word = 'some' is None": lambda: tabulate(lambda word: None, word),
    "1 does not cover 'state'": lambda: tabulate({"some": 1}, word, state),
    "'state' lists 1 2 times": lambda: Variable("state", [1, 1]),
    r"do not broadcast.*tabulate\(tensor, variable\)": lambda: meaning * torch.ones(2) * torch.ones(3),
    "neither true nor false.*multiply": lambda: meaning and meaning,
    "depth must be a whole number.*fixed_point": lambda: rsa.recurse(L0, 1.5, prior=state),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_explained(message):
    with pytest.raises(rsa.ModelError, match=message):
        MISTAKES[message]()


def test_a_mistake_under_vmap_is_explained_too():
    with pytest.raises(rsa.ModelError, match=r"L0's meaning.*negative"):
        torch.vmap(lambda values: literal(values).tensor)(torch.stack([torch.ones(3, 2), -torch.ones(3, 2)]))


a, b, c = (Variable(name, range(20_000)) for name in "abc")


@pytest.mark.parametrize(
    "build",
    [
        lambda: tabulate(lambda a, b, c: 1, a, b, c),
        lambda: rsa.uniform(a, b, c),
        lambda: Listener(S1, prior=[state, a, b, c]),
        lambda: Speaker(L0, prior=[a, b, c]),
        lambda: rsa.Question("q", {"x": lambda a: a}, a, b, c),
    ],
)
def test_a_table_too_large_for_memory_is_refused_with_its_axes_and_size(build):
    with pytest.raises(rsa.TooLargeError, match=r"\(20,000\) × c \(20,000\).*entries.*B of memory.*coarser"):
        build()
