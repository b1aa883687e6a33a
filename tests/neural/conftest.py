import numpy as np
import pytest
import torch

from rsa_pyro import neural

HUES = {"red": 0, "yellow": 60, "green": 120, "blue": 230, "purple": 290}


def play_rounds(count, seed, sizes=(2, 3, 4)):
    """A speaker names the target's hue, which no other object has, in contexts of unequal size."""
    random = np.random.default_rng(seed)
    rounds = []
    for _ in range(count):
        names = random.permutation(list(HUES))[: random.choice(sizes)]
        objects = [
            f"hsl({(HUES[name] + random.integers(-10, 11)) % 360}, {random.integers(60, 100)}%, 50%)" for name in names
        ]
        target = int(random.integers(len(names)))
        utterance = random.choice(["{}", "the {} one"], p=[0.7, 0.3]).format(names[target])
        rounds.append({"utterance": utterance, "objects": objects, "target": target})
    return rounds


def as_corpus(rounds):
    return neural.Corpus.of(*([each[name] for each in rounds] for name in ("utterance", "objects", "target")))


@pytest.fixture(scope="session")
def rounds():
    return play_rounds(200, seed=0)


@pytest.fixture(scope="session")
def corpus(rounds):
    return as_corpus(rounds)


@pytest.fixture(scope="session")
def unseen():
    return as_corpus(play_rounds(100, seed=1))


@pytest.fixture(scope="session")
def speaker(corpus):
    return neural.train_speaker(corpus, width=32, schedule=neural.Schedule(100, 64, 0.02))


@pytest.fixture(scope="session")
def listener(corpus, speaker):
    return neural.train(corpus, alternatives=neural.SpeakerSamples(speaker), schedule=neural.Schedule(100, 32))


class TinyLanguage:
    """Up to three of a and b, then a full stop. An object is a number that picks a table over the last symbol."""

    ends, max_length = (2,), 4

    def __init__(self, seed):
        self.tables = np.random.default_rng(seed).dirichlet([2, 2, 2], size=(3, 3))

    def next(self, thing, prefix):
        return np.array([0.0, 0.0, 1.0]) if len(prefix) == 3 else self.tables[thing, prefix[-1] if prefix else 2]

    def utterances(self, prefix=()):
        yield (*prefix, 2)
        for symbol in (0, 1) if len(prefix) < 3 else ():
            yield from self.utterances((*prefix, symbol))

    def probability(self, thing, symbols):
        return np.prod([self.next(thing, symbols[:at])[symbol] for at, symbol in enumerate(symbols)])

    def _answer(self, state):
        return torch.tensor(np.array([self.next(*row) for row in state])).log(), state

    def start(self, objects):
        return self._answer([(int(each), ()) for each in getattr(objects, "features", objects)])

    def advance(self, state, rows, symbols):
        pairs = zip(rows.tolist(), symbols.tolist(), strict=True)
        return self._answer([(state[row][0], (*state[row][1], symbol)) for row, symbol in pairs])

    def text(self, symbols):
        return "".join("ab."[symbol] for symbol in symbols)


@pytest.fixture(params=range(2))
def language(request):
    return TinyLanguage(request.param)
