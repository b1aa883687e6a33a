from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from rsa_pyro import InputError, neural
from rsa_pyro.neural import Schedule
from rsa_pyro.neural.storage import read_file, write_file

SMALL = {"width": 16, "embedding": 8}
SHORT = Schedule(60, 32, 0.02)


def test_the_default_listener_learns(listener, unseen):
    assert listener.evaluate(unseen).loc["all", "L1"] > 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"level": "L0", "alternatives": None},
        {"level": "L0", "alternatives": None, "objective": "reward"},
        pytest.param({"level": "L0", "alternatives": None, "meaning": "conditioned"}, marks=pytest.mark.slow),
        pytest.param({"level": "L0", "alternatives": None, "unit": "character"}, marks=pytest.mark.slow),
        pytest.param({"alternatives": "observed"}, marks=pytest.mark.slow),
        pytest.param({"alternatives": "observed", "objective": "reward"}, marks=pytest.mark.slow),
        pytest.param({"alternatives": "smc"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_every_way_of_training_learns(corpus, unseen, options):
    """Chance is 36%."""
    listener = neural.train(corpus, schedule=Schedule(150, 32), **options)
    assert listener.evaluate(unseen).loc["all", listener.level] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_neighbouring_words_are_told_apart(corpus, unseen, seed):
    """Without shrinkage, yellow and green become fully true of both colours, and stay so."""
    assert neural.train(corpus, level="L0", alternatives=None, seed=seed).evaluate(unseen).loc["all", "L0"] > 0.97


class Prototypes(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.points = torch.nn.Parameter(torch.zeros(2))

    def forward(self, utterances, objects):
        return -((self.points[[int(text == "big") for text in utterances]] - objects[:, 0]) ** 2)


def test_any_module_and_any_encoder(tmp_path):
    def encoder(words):
        return [[len(word) - 3] for word in words]

    corpus = neural.Corpus.of(["big", "small"] * 10, [["horse", "x"]] * 20, [0, 1] * 10, encoder=encoder)
    untrained = Prototypes()
    listener = neural.train(
        corpus, meaning=untrained, level="L0", alternatives="observed", schedule=Schedule(20, 8, 0.1)
    )
    assert listener.best_exemplars("big", ["ox", "bear", "i"])["object"].tolist() == ["bear", "ox", "i"]
    assert untrained.points.tolist() == [0, 0]
    neural.save(listener, file := tmp_path / "own.safetensors")
    with pytest.raises(InputError, match="your own Prototypes"):
        neural.load(file)
    loaded = neural.load(file, meaning=Prototypes(), encoder=encoder)
    assert loaded.interpret("big", ["ox", "bear"]).equals(listener.interpret("big", ["ox", "bear"]))


def test_features_may_be_in_any_unit():
    sizes = np.random.default_rng(0).random((100, 2, 1))

    def answers(unit, offset):
        corpus = neural.Corpus.of(["big"] * 100, sizes * unit + offset, sizes[..., 0].argmax(1))
        listener = neural.train(corpus, level="L0", alternatives=None, schedule=Schedule(10), **SMALL)
        return listener.probabilities(corpus.utterances, corpus.contexts)

    assert torch.allclose(answers(1, 0), answers(1e4, 5e3), atol=1e-3)


def test_an_interrupted_run_resumes_to_the_same_weights(corpus, tmp_path):
    options = {"alternatives": "observed", "schedule": Schedule(20, 32), "dropout": 0.2, **SMALL}
    steps = []

    def interrupt(description, done, total):
        if done == 11:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        neural.train(corpus, checkpoint=tmp_path, progress=interrupt, **options)
    resumed = neural.train(corpus, checkpoint=tmp_path, progress=lambda _, done, total: steps.append(done), **options)
    unbroken = neural.train(corpus, **options)
    assert steps == list(range(11, 21))
    assert resumed.history == unbroken.history
    assert all(map(torch.equal, resumed.meaning.parameters(), unbroken.meaning.parameters()))
    steps.clear()
    neural.train(corpus, alpha=2, checkpoint=tmp_path, progress=lambda _, done, total: steps.append(done), **options)
    assert steps[0] == 1, "other settings must not take up that run"


def test_the_best_checkpoint_is_kept(corpus):
    contrary = replace(corpus, targets=(corpus.targets == 0).long())
    listener = neural.train(
        corpus, level="L0", alternatives=None, validation=contrary, schedule=Schedule(30, 32, 0.02), **SMALL
    )
    scores = [check["score"] for check in listener.history]
    assert listener.predict(contrary)["L0_target"].mean() == pytest.approx(max(scores))
    assert max(scores) > scores[-1] + 0.1


def test_training_leaves_the_random_stream_alone(corpus):
    before = torch.get_rng_state()
    neural.train(corpus, alternatives="observed", schedule=Schedule(2), **SMALL).evaluate(corpus[:5])
    assert torch.equal(before, torch.get_rng_state())


def test_test_rounds_are_not_trained_on_by_accident(corpus):
    with pytest.raises(InputError, match="holds its test rounds"):
        neural.train(replace(corpus, info=corpus.info.assign(split=["train", "test"] * 100)))


def test_fine_tuning_starts_from_zero_shot_and_learns_where_to_look(listener):
    places = ["left", "right"] * 40
    grids = neural.Corpus.of([f"{place} red" for place in places], [["red blue", "blue red"]] * 80, [0, 1] * 40)
    options = {"meaning": listener, "level": "L0", "alternatives": None}
    probe = ["left red"], ["red blue", "lime gold"]
    barely = neural.train(grids, schedule=Schedule(1, learning_rate=1e-9), **options)
    assert torch.allclose(barely.meanings(*probe), listener.meanings(*probe), atol=1e-6)
    assert listener.evaluate(grids).loc["all", "L0"] == 0.5
    assert neural.train(grids, schedule=SHORT, **options).evaluate(grids).loc["all", "L0"] == 1
    assert listener.unknown_words("left") == ["left"], "the original must stay as it was"


@pytest.mark.parametrize("meaning", ["factored", "conditioned"])
def test_grid_models_are_saved_whole(meaning, tmp_path):
    grids = neural.Corpus.of(["left red", "right red"] * 5, [["red blue", "blue red"]] * 10, [0, 1] * 5)
    listener = neural.train(grids, meaning=meaning, alternatives="observed", schedule=Schedule(2), **SMALL)
    neural.save(listener, tmp_path / "grids.safetensors")
    assert neural.load(tmp_path / "grids.safetensors").predict(grids).equals(listener.predict(grids))


def test_word_vectors_start_the_embedding(corpus, tmp_path):
    (file := tmp_path / "glove.txt").write_text("unused 0 0 0\nred 1 2 3\n")
    frozen = Schedule(1, learning_rate=1e-9)
    words = neural.train(corpus, level="L0", alternatives=None, word_vectors=file, schedule=frozen).meaning.words
    assert words.weight[words.vocabulary.numbers["red"]].tolist() == pytest.approx([1, 2, 3])


def test_saved_models_answer_alike_and_are_not_overwritten(listener, unseen, tmp_path):
    neural.save(listener, file := tmp_path / "listener.safetensors")
    assert neural.load(file).predict(unseen).equals(listener.predict(unseen))
    with pytest.raises(InputError, match="already exists"):
        neural.save(listener, file)
    assert [each.name for each in tmp_path.iterdir()] == [file.name]


def test_foreign_files_are_refused(speaker, tmp_path):
    neural.save(speaker, file := tmp_path / "speaker.safetensors")
    with safe_open(file, "pt") as opened:
        metadata = opened.metadata()
    assert metadata["format_version"] == "1"
    save_file(load_file(file), newer := tmp_path / "newer", metadata | {"format_version": "2"})
    write_file(hollow := tmp_path / "hollow", read_file(file)[0], {})
    (cut := tmp_path / "cut").write_bytes(file.read_bytes()[:-10])
    for path, message in (
        (newer, "format version 2"),
        (hollow, "do not fit"),
        (cut, "damaged"),
        (tmp_path / "x", "no file"),
    ):
        with pytest.raises(InputError, match=message):
            neural.load(path)


def test_learning_curves_cover_every_regime(corpus, unseen):
    curves = neural.learning_curves(
        corpus, unseen, sizes=[4, 40], seeds=[0], alternatives=["observed"], schedule=Schedule(25, 32, 0.03), **SMALL
    )
    assert not curves["trained_on"].any()
    table = curves.pivot(index="rounds", columns="regime", values="accuracy")
    assert list(table) == ["L0-trained L0", "L0-trained L1", "L1-trained L1"]
    assert (table.loc[40] > table.loc[4]).all()
