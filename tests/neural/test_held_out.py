import numpy as np
import pytest
import torch

from rsa_pyro import neural
from rsa_pyro.neural.randomness import seeded

QUICK = {"level": "L0", "alternatives": None, "schedule": neural.Schedule(2), "width": 8, "embedding": 8}


def repeated(copies):
    """Round i has the word wi. Its copies differ in letter case and in the order of the objects."""
    rounds = [
        (f"{'wW'[copy % 2]}{kind}", np.roll([kind, kind + 0.25, kind + 0.5], copy).tolist(), copy % 3)
        for kind, times in enumerate(copies)
        for copy in range(times)
    ]
    return neural.Corpus.of(*zip(*rounds, strict=True))


def words(corpus):
    return {text.lower() for text in corpus.utterances}


@pytest.mark.parametrize("seed", range(10))
def test_copies_stay_on_one_side_and_a_dominant_round_is_trained_on(seed):
    corpus = repeated([100] * 5 + [3] * 55)
    training, held = corpus.hold_out(seed=seed)
    assert (len(held), len(training)) == (18, len(corpus) - 18)
    assert not words(training) & words(held)


def test_without_copies_the_hold_out_is_the_first_tenth_of_a_shuffle():
    """The documented results rest on this order."""
    with seeded(3, "hold out"):
        order = [f"w{row}" for row in torch.randperm(45).tolist()]
    training, held = repeated([1] * 45).hold_out(seed=3)
    assert (list(held.utterances), list(training.utterances)) == (order[:4], order[4:])


@pytest.mark.parametrize("copies", [[10, 10], [1, 1, 1], [5] * 20 + [1]], ids=["two", "three", "twenty-one"])
def test_a_small_closed_corpus_is_trained_on_whole(copies):
    corpus = repeated(copies)
    listener = neural.train(corpus, **QUICK)
    assert listener.unknown_words(" ".join(words(corpus))) == []
    assert listener.evaluate(corpus).loc["all", "trained_on"] == sum(copies)


def test_only_the_same_words_objects_and_target_are_a_copy():
    first = neural.Corpus.of(["dark one"], [[0.0, 1.0]], [0])
    others = neural.Corpus.of(
        ["Dark  one", "dark", "dark one", "dark one"], [[1, -0.0], [0, 1], [0, 1], [0, 1, 2]], [1, 0, 1, 0]
    )
    assert (others.fingerprints == first.fingerprints).tolist() == [True, False, False, False]


def test_training_rounds_are_remembered_through_saving_and_fine_tuning(tmp_path):
    corpus = repeated([1] * 30)
    neural.save(neural.train(corpus[:10], validation=corpus[20:], **QUICK), tmp_path / "first")
    options = {name: QUICK[name] for name in ("level", "alternatives", "schedule")}
    tuned = neural.train(corpus[10:20], validation=corpus[20:], meaning=neural.load(tmp_path / "first"), **options)
    assert tuned.predict(corpus)["trained_on"].tolist() == [True] * 20 + [False] * 10
    summary, unseen = tuned.evaluate(corpus), tuned.evaluate(corpus[20:])
    assert summary["trained_on"].to_dict() == {"all": 20, "(not trained on)": 0}
    assert summary.loc["(not trained on)", "L0"] == unseen.loc["all", "L0"]
    assert "trained_on" not in unseen
