from dataclasses import replace

import numpy as np
import pytest
import torch

from rsa_pyro import InputError, TooLargeError, neural
from rsa_pyro.neural.layers import final_state
from rsa_pyro.neural.meanings import new_meaning
from rsa_pyro.neural.objects import encode_contexts
from rsa_pyro.neural.randomness import seeded

CONTEXTS = [["red", "#3050e0", "teal", "gold"], ["navy", "lime"], ["purple", "red", "blue"]]
HEARD = np.array(["the blue one", "green", "red ~ no , not the red one at all"], dtype=object)
OTHERS = np.array([["red", "red", "yellow"], ["blue", None, "green"], ["purple", "the red one", "zzz"]], dtype=object)


@pytest.mark.parametrize("name", ["factored", "conditioned"])
@pytest.mark.parametrize("alpha", [0, 1, 8])
def test_padded_batches_match_the_equations_for_each_context_alone(corpus, name, alpha):
    with seeded(0, "test"):
        meaning = new_meaning(name, corpus, width=8, embedding=8)
        for parameter in meaning.parameters():
            torch.nn.init.normal_(parameter)
    listener = neural.NeuralListener(meaning, corpus.contexts.space, alpha=alpha)
    answers = listener.answer(HEARD, encode_contexts(CONTEXTS), OTHERS)
    for answer, heard, others, context in zip(answers, HEARD, OTHERS, CONTEXTS, strict=True):
        table = torch.cat([listener.meanings([text], context) for text in (heard, *others) if text]).double()
        s1 = (table / table.sum(1, keepdim=True)) ** alpha
        s1 = s1 / s1.sum(0)
        assert answer.tolist() == pytest.approx([*(s1[0] / s1[0].sum()).tolist(), *[0] * (4 - len(context))], abs=1e-4)


class Lookup(torch.nn.Module):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def forward(self, utterances, objects):
        return self.scores[list(map(int, utterances)), objects[:, 0].long()]


def test_gradients_pass_through_every_alternative():
    contexts = encode_contexts([[0, 1, 2], [2, 0]])

    def loss(scores):
        listener = neural.NeuralListener(Lookup(scores), contexts.space, alpha=3)
        log_meanings = listener.weigh(np.array(["0", "1"]), contexts, np.array([["1", "2", "2"], ["0", "1", None]]))
        return listener.agent(log_meanings).distribution().log_prob(torch.tensor([1, 0])).sum()

    scores = torch.linspace(-2, 2, 9, dtype=torch.float64).sin().view(3, 3).requires_grad_()
    assert torch.autograd.gradcheck(loss, scores)
    assert (torch.autograd.grad(loss(scores), scores)[0] != 0).all()


def test_grouping_by_length_matches_reading_each_utterance_alone():
    with seeded(0, "test"):
        lstm, embed, initial = torch.nn.LSTM(3, 4), torch.nn.Embedding(9, 3), torch.randn(6, 4)
        rows = [torch.randint(1, 9, [length]) for length in (5, 1, 17, 2, 4, 5)]
    together = final_state(lstm, embed, torch.nn.utils.rnn.pad_sequence(rows, batch_first=True), initial)
    alone = [
        lstm(embed(row), (hidden[None], torch.zeros(1, 4)))[0][-1] for row, hidden in zip(rows, initial, strict=True)
    ]
    assert torch.allclose(together, torch.stack(alone), atol=1e-6)


def test_neither_target_nor_click_reaches_the_listener(listener, unseen):
    listener = replace(listener, alternatives=replace(listener.alternatives, informativeness=1, samples=3))
    pairs = unseen[(unseen.contexts.present.sum(1) == 2)]
    swapped = replace(pairs, targets=1 - pairs.targets, info=pairs.info.assign(clicked=0))
    first, second = listener.predict(pairs), listener.predict(swapped)
    for level in ("L0_target", "L1_target"):
        assert (first[level] + second[level]).to_numpy() == pytest.approx(1, abs=1e-5)


def test_the_order_of_objects_does_not_matter(listener):
    forwards = listener.answer(HEARD[:1], encode_contexts(CONTEXTS[:1]), OTHERS[:1])
    backwards = listener.answer(HEARD[:1], encode_contexts([CONTEXTS[0][::-1]]), OTHERS[:1])
    assert torch.allclose(forwards, backwards.flip(1), atol=1e-5)


def test_a_tie_earns_only_its_share(listener):
    twins = neural.Corpus.of(["red"], [["red", "red", "blue"]], [0])
    assert listener.evaluate(twins).loc["all", ["L0", "L1"]].tolist() == [0.5, 0.5]


def test_interpreting(listener):
    table = listener.interpret("The BLUE one!", ["red", "blue", "lime"])
    assert table[["meaning", "L0", "L1"]].idxmax().tolist() == [1, 1, 1]
    assert table[["L0", "L1"]].sum().tolist() == pytest.approx([1, 1])


@pytest.mark.parametrize("utterance", ["cerulean", "蓝色 🟦", "blue " * 200, "<pad> <end>"])
def test_unknown_and_long_utterances_get_an_answer(listener, utterance):
    assert listener.interpret(utterance, ["red", "blue"], draws=1)["L1"].sum() == pytest.approx(1)


def test_unknown_words_are_reported(listener):
    assert listener.unknown_words("the cerulean one") == ["cerulean"]


@pytest.mark.parametrize(
    ("utterance", "objects", "error", "message"),
    [
        (" ", ["red", "blue"], InputError, "is empty"),
        ("blue " * 201, ["red", "blue"], TooLargeError, "limit is 1,000"),
        ("blue", ["red"], InputError, "two or more"),
        ("blue", ["red"] * 101, TooLargeError, "limit is 100"),
        ("blue", ["red", "bleu"], InputError, "object 1, 'bleu', is neither"),
        ("blue", ["red", "rgb(300, 0, 0)"], InputError, "is neither"),
        ("blue", [[226, 81, 50], [0, 100, 50]], InputError, "as a colour, but was given a 3-number vector"),
    ],
)
def test_mistakes_are_named(listener, utterance, objects, error, message):
    with pytest.raises(error, match=message):
        listener.interpret(utterance, objects)


def test_best_exemplars_rank_a_collection_larger_than_one_batch(listener):
    hues = np.linspace(0, 359, 40_000)
    collection = neural.hsl_colors(np.stack([hues, np.full_like(hues, 80), np.full_like(hues, 50)], 1))
    found = listener.best_exemplars("blue", collection, top=5)
    assert found["meaning"].tolist() == pytest.approx(
        listener.meanings(["blue"], collection)[0].topk(5).values.tolist()
    )
    alone = listener.meanings(["blue"], neural.hsl_colors([[hue, 80, 50] for hue in hues[found.index]]))[0]
    assert alone.tolist() == pytest.approx(found["meaning"].tolist(), abs=1e-5)
    assert listener.best_exemplars("red", ["blue", "lime", "red"])["object"].iloc[0] == "red"


def test_a_grid_means_the_mean_of_its_cells(listener):
    cells = listener.meanings(["red"], ["red", "blue", "lime", "gold"])[0]
    grids = listener.meanings(["red"], ["red blue", ["lime", "gold"]])[0]
    assert torch.allclose(grids, cells.view(2, 2).mean(1))


def test_colours_are_in_cielab():
    assert neural.hsl_colors([[226, 81, 50]]).features[0].tolist() == pytest.approx([38.97, 45.40, -83.08], abs=0.05)
    reds = encode_contexts([["red", "#F00", "rgb(255, 0, 0)", "hsl(0, 100%, 50%)"]]).features[0]
    assert reds.numpy() == pytest.approx(np.tile([53.24, 80.09, 67.20], (4, 1)), abs=0.05)


def test_tokens(listener):
    assert neural.tokenize("Darker, blueish ~ it’s her") == [
        "dark",
        "+er",
        ",",
        "blue",
        "+ish",
        "~",
        "it",
        "'",
        "s",
        "her",
    ]
    assert neural.tokenize("गहरा नीला") == ["गहरा", "नीला"]
    vocabulary = listener.meaning.words.vocabulary.extended(["darker, it's"])
    assert vocabulary.text(vocabulary.encode(["Darker, it's red"])[0].tolist()) == "darker, it's red"
