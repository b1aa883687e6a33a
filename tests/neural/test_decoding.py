from collections import Counter

import numpy as np
import pytest
import torch

from rsa_pyro import InputError, neural

CONTEXTS, TARGETS = [[0, 1, 2], [1, 2], [2, 0, 1], [0, 2]], [0, 1, 2, 0]


def by_hand(language, context, symbols, alpha, update):
    """S1 before each symbol, for every object."""
    belief, steps = np.full(len(context), 1 / len(context)), []
    for at, symbol in enumerate(symbols):
        s0 = np.array([language.next(thing, symbols[:at]) for thing in context])
        l0 = s0 * belief[:, None] / np.maximum((s0 * belief[:, None]).sum(0), 1e-300)
        steps.append(s1 := s0 * l0**alpha / (s0 * l0**alpha).sum(1, keepdims=True))
        belief = belief * {"L0": s0[:, symbol], "L1": s1[:, symbol], "none": 1}[update]
        belief /= belief.sum()
    return steps


def enumerated(language, context, target, alpha, update):
    return {
        language.text(u): np.prod(
            [s1[target, w] for s1, w in zip(by_hand(language, context, u, alpha, update), u, strict=True)]
        )
        for u in language.utterances()
    }


@pytest.mark.parametrize("update", ["L0", "L1", "none"])
@pytest.mark.parametrize("alpha", [0, 1, 6])
def test_a_wide_beam_finds_the_likeliest_utterance(language, alpha, update):
    found = neural.IncrementalSpeaker(language, alpha, update).describe_all(CONTEXTS, TARGETS, method="beam", beam=30)
    for context, target, row in zip(CONTEXTS, TARGETS, found.itertuples(), strict=True):
        exact = enumerated(language, context, target, alpha, update)
        assert row.utterance == max(exact, key=exact.get)
        assert np.exp(row.log_prob) == pytest.approx(exact[row.utterance])


@pytest.mark.parametrize("update", ["L0", "L1", "none"])
def test_greedy_takes_the_likeliest_symbol_each_time(language, update):
    speaker = neural.IncrementalSpeaker(language, 3, update)
    for context, target, text in zip(
        CONTEXTS, TARGETS, speaker.describe_all(CONTEXTS, TARGETS)["utterance"], strict=True
    ):
        symbols = ["ab.".index(each) for each in text]
        steps = by_hand(language, context, symbols, 3, update)
        assert symbols == [s1[target].argmax() for s1 in steps]
        assert speaker.next_symbol(context, symbols[:-1])[0].numpy() == pytest.approx(steps[-1])


def test_samples_follow_the_incremental_speaker(language):
    speaker, count = neural.IncrementalSpeaker(language, 2, "L1"), 4000
    counts = Counter(speaker.describe_all([[0, 1, 2]] * count, [1] * count, method="sample")["utterance"])
    for text, probability in enumerated(language, [0, 1, 2], 1, 2, "L1").items():
        assert counts[text] / count == pytest.approx(probability, abs=5 * (probability / count) ** 0.5 + 1 / count)


def test_a_cut_off_description_says_so(language):
    language.max_length = 1
    language.tables[:, 2] = [0.6, 0.4, 0]
    assert neural.IncrementalSpeaker(language).describe_all([[0, 1]], [0]).iloc[0].tolist() == [
        "a",
        pytest.approx(np.log(0.6)),
        False,
    ]


def test_a_trained_speaker_names_the_target(speaker, unseen):
    assert neural.IncrementalSpeaker(speaker, 5).describe(["red", "lime", "blue"], 2) in ("blue", "the blue one")
    assert speaker.identifies(unseen).mean() > 0.95


@pytest.mark.parametrize(
    ("options", "message"), [({"target": 2}, "from 0 to 1"), ({"method": "bean"}, "'beam'"), ({"beam": 0}, "1 or more")]
)
def test_mistakes_are_named(language, options, message):
    with pytest.raises(InputError, match=message):
        neural.IncrementalSpeaker(language).describe([0, 1], **options)


@pytest.fixture(scope="module")
def gpt():
    pytest.importorskip("transformers", reason="needs the transformers extra")
    try:
        return neural.HuggingFaceModel("distilbert/distilgpt2", "I saw a {}. The animal was a".format, max_length=4)
    except InputError as error:
        if not isinstance(error.__cause__, OSError):
            raise
        pytest.skip(f"distilbert/distilgpt2 cannot be downloaded: {error.__cause__}")


@pytest.mark.slow
def test_a_hugging_face_model_agrees_with_reading_each_text_whole(gpt):
    objects = ["cat", "very large and hairy dog"]
    rows, symbols = torch.tensor([1, 0, 1]), torch.tensor(gpt.tokenizer(" big small brown")["input_ids"])
    stepped, _ = gpt.advance(gpt.start(objects)[1], rows, symbols)
    for log_probs, row, symbol in zip(stepped, rows, symbols, strict=True):
        tokens = torch.tensor([[*gpt.tokenizer(gpt.prompt(objects[row]))["input_ids"], symbol]])
        assert torch.allclose(log_probs, gpt.model(tokens).logits[0, -1].log_softmax(0), atol=1e-3)


@pytest.mark.slow
def test_pragmatics_makes_a_hugging_face_model_tell_objects_apart(gpt):
    objects = ["black cat", "white cat"]
    prompt = gpt.tokenizer(gpt.prompt(objects[1]), return_tensors="pt")
    own = gpt.model.generate(**prompt, max_new_tokens=4, min_new_tokens=1, do_sample=False, eos_token_id=gpt.ends)
    assert neural.IncrementalSpeaker(gpt, 0).describe(objects, 1) == gpt.text(
        own[0, prompt["input_ids"].shape[1] :].tolist()
    )
    for target, colour in enumerate(["black", "white"]):
        assert colour in neural.IncrementalSpeaker(gpt, 5).describe(objects, target, method="beam", beam=3)
    with pytest.raises(InputError, match="room for"):
        gpt.start(["cat " * 2000])
