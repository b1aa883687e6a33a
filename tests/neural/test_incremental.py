import itertools

import numpy as np
import pytest
import torch

import rsa_pyro as rsa
from rsa_pyro.neural import STOP, IncrementalRSA

REFERENTS = rsa.Variable("referent", ["red dress", "blue dress", "red hat"])
UTTERANCES = rsa.Variable("utterance", ["dress", "red dress", "red object", "green hat"])
MEANING = rsa.tabulate(
    lambda utterance, referent: set(utterance.split()) <= {*referent.split(), "object"}, UTTERANCES, REFERENTS
)


def test_the_papers_dresses():
    model = IncrementalRSA(MEANING, says=UTTERANCES)
    assert model.utterance_speaker().given(referent="red dress").tensor.tolist() == pytest.approx(
        [3 / 7, 8 / 21, 4 / 21, 0]
    )
    assert model.global_speaker().given(referent="red dress").tensor.tolist() == pytest.approx([1 / 4, 1 / 2, 1 / 4, 0])
    assert model.greedy("red dress") == "red dress"
    assert model.follow("red").loc["red"].tolist() == pytest.approx([4 / 11, 0, 7 / 11])
    assert model.speaker("red").given(referent="blue dress").tensor.tolist() == [0.5, 0.5]


def by_hand(texts, truth, prior, alpha, cost):
    spelled = [(*text, STOP) for text in texts]
    viable = [u for u in range(len(texts)) if truth[u].any()]

    def speaker(prefix, referent):
        weights = {}
        for symbol in {spelled[u][len(prefix)] for u in viable if spelled[u][: len(prefix)] == prefix}:
            following = [u for u in viable if spelled[u][: len(prefix) + 1] == (*prefix, symbol)]
            l0 = prior * truth[following].sum(0) / len(following)
            weights[symbol] = (l0[referent] / l0.sum()) ** alpha * np.exp(-cost.get(symbol, 0))
        return {w: x / sum(weights.values()) if any(weights.values()) else 1 / len(weights) for w, x in weights.items()}

    result = np.zeros(truth.shape)
    for u, referent in itertools.product(viable, range(truth.shape[1])):
        result[u, referent] = np.prod([speaker(spelled[u][:at], referent)[w] for at, w in enumerate(spelled[u])])
    return result


@pytest.mark.parametrize("seed", range(5))
def test_random_languages_match_the_definitions(seed):
    random = np.random.default_rng(seed)
    texts = ["".join(each) for length in range(4) for each in itertools.product("ab", repeat=length)]
    truth, weights = random.random((len(texts), 3)) < 0.35, random.random(3) + 0.1
    alpha, cost = random.uniform(0.5, 3), {"a": random.random()}
    says, referent = rsa.Variable("utterance", texts), rsa.Variable("referent", range(3))
    prior = rsa.prior(referent, weights)
    model = IncrementalRSA(
        rsa.tabulate(truth, says, referent), says=says, prior=prior, alpha=alpha, cost=cost, unit="character"
    )
    expected = by_hand(texts, truth, weights, alpha, cost)
    speaker = model.utterance_speaker()
    assert speaker.to_tensor(says, referent).numpy() == pytest.approx(expected)
    # Carrying each posterior forward is Bayes' rule on the whole utterance.
    text = texts[truth.any(1).nonzero()[0][-1]]
    whole = rsa.Listener(speaker, prior=prior).given(utterance=text)
    assert model.interpret([*text, STOP]).tensor.tolist() == pytest.approx(whole.tensor.tolist())


def test_parameters_can_be_batched_and_differentiated():
    def probability(alpha, cost):
        speaker = IncrementalRSA(MEANING, says=UTTERANCES, alpha=alpha, cost=cost).utterance_speaker()
        return speaker.prob(utterance="red dress", referent="red dress")

    alpha, cost = (torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in ([1.0, 2.5], [0.3, 1.0]))
    assert probability(alpha, cost).tolist() == pytest.approx([float(probability(1, 0.3)), float(probability(2.5, 1))])
    assert torch.autograd.gradcheck(probability, (alpha, cost))


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.interpret("red drss"), "Did you mean 'dress'"),
        (lambda model: model.interpret("green"), "Nothing follows"),
        (lambda model: model.interpret(["red", STOP]), "<stop>"),
        (lambda model: model.interpret(""), "Nothing was heard"),
        (lambda model: IncrementalRSA(MEANING, says=UTTERANCES, cost={"rde": 1}), "Did you mean 'red'"),
    ],
)
def test_mistakes_are_named(ask, message):
    with pytest.raises(rsa.ModelError, match=message):
        ask(IncrementalRSA(MEANING, says=UTTERANCES))
