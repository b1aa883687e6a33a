from collections import Counter
from zlib import crc32

import numpy as np
import pytest
import torch

from rsa_pyro import neural
from rsa_pyro.neural.objects import encode_contexts
from rsa_pyro.neural.randomness import seeded

PARTICLES = 20_000
# Five standard errors of a share near one half, with half the particles lost to weighting.
TOLERANCE = 5 * (0.25 / (PARTICLES / 2)) ** 0.5


def shares(language, texts):
    counts = Counter(texts)
    return np.array([counts[language.text(each)] for each in language.utterances()]) / len(texts)


def exact(language, thing, weight=lambda text: 1):
    weights = np.array([language.probability(thing, u) * weight(language.text(u)) for u in language.utterances()])
    return weights / weights.sum()


def test_plain_samples_follow_the_model(language):
    with seeded(0, "test"):
        texts = neural.sample_utterances(language, [0, 1, 2], PARTICLES)
    for thing in range(3):
        assert shares(language, texts[thing]) == pytest.approx(exact(language, thing), abs=TOLERANCE)


class Erratic(torch.nn.Module):
    """A meaning in which a prefix says nothing about its continuations, so that a wrong weight cannot cancel."""

    @staticmethod
    def score(text, thing):
        return crc32(f"{thing}{text}".encode()) % 1000 / 250 - 2

    def forward(self, utterances, objects):
        return torch.tensor([self.score(text, int(thing)) for text, thing in zip(utterances, objects, strict=True)])


def test_reweighted_samples_match_enumeration(language):
    things = [[0, 1, 2], [2, 0]]
    contexts = encode_contexts(things)
    source = neural.SpeakerSamples(language, samples=PARTICLES, informativeness=1.5)
    with seeded(0, "test"):
        drawn = neural.NeuralListener(Erratic(), contexts.space, source).draw_alternatives(contexts)
    drawn, shifts = drawn.reshape(2, 3, PARTICLES), []
    assert set(drawn[1, 2]) == {None}
    for context, texts in zip(things, drawn, strict=True):
        for place, thing in enumerate(context):

            def weight(text, context=context, place=place):
                meanings = 1 / (1 + np.exp([-Erratic.score(text, each) for each in context]))
                return (meanings[place] / meanings.sum()) ** 1.5

            expected = exact(language, thing, weight)
            assert shares(language, texts[place]) == pytest.approx(expected, abs=TOLERANCE)
            shifts.append(np.abs(expected - exact(language, thing)).max())
    assert max(shifts) > 4 * TOLERANCE, "the weights must matter, or this test shows nothing"


def test_long_utterances_are_cut_off(language):
    language.max_length = 2
    with seeded(0, "test"):
        texts = neural.sample_utterances(language, [0], 2000, lambda texts: torch.zeros(texts.shape))
    assert set(texts[0]) == {".", "a.", "b.", "aa", "ab", "ba", "bb"}


def test_observed_utterances_are_drawn_by_frequency():
    source = neural.ObservedUtterances.of(["a", "b", "a", "a"], samples=PARTICLES)
    with seeded(0, "test"):
        drawn = source.draw(encode_contexts([[0, 1]]), None)
    assert (drawn == "a").mean() == pytest.approx(0.75, abs=TOLERANCE)


def test_the_speakers_steps_agree_with_its_likelihood(speaker):
    colours = neural.hsl_colors([[0, 90, 50], [230, 70, 50]])
    log_probs, state = speaker.start(colours)
    total, rows = 0, torch.tensor([1, 0])
    for symbol in speaker.words.vocabulary.encode(["the red one"])[0]:
        total += log_probs[rows, symbol].detach()
        (log_probs, state), rows = speaker.advance(state, rows, symbol.repeat(2)), torch.tensor([0, 1])
    # The steps leave out the little weight that a trained speaker keeps on silence and on unknown words.
    assert total.tolist() == pytest.approx(speaker(["the red one"] * 2, colours.features.flip(0)).tolist(), abs=0.05)
