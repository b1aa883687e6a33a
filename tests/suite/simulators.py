"""People simulated with plain arrays, apart from the library's agents."""

import itertools

import numpy as np
import pandas as pd

WORDS, THINGS = ["dax", "fep", "wug", "zib"], ["ball", "cup", "dog", "hat"]


def normalised(table, axis):
    total = table.sum(axis, keepdims=True)
    return np.divide(table, total, out=np.zeros_like(table, dtype=float), where=total > 0)


def agents(meaning, depth, alpha):
    """The speaker and the listener for a meaning with words in rows; leading axes are a batch."""
    speaker, listener = normalised(meaning, -2), normalised(meaning, -1)
    for _ in range(depth):
        speaker = normalised(listener**alpha, -2)
        listener = normalised(speaker, -1)
    return speaker, listener


def lapsing(shares, lapse):
    shares = np.where(shares.sum(-1, keepdims=True) > 0, shares, 1 / shares.shape[-1])
    return (1 - lapse) * shares + lapse / shares.shape[-1]


def lexicon_conditions(entries, alpha, lapse):
    """Each kind of trial on displays of two and three objects, with its options and their probabilities."""
    words, things = WORDS[: entries.shape[-2]], THINGS[: entries.shape[-1]]
    for shown in (shown for size in (2, 3) for shown in itertools.combinations(range(len(things)), size)):
        speaker, listener = agents(entries[..., shown], 1, alpha)
        labels = [things[at] for at in shown]
        display = {"objects": "|".join(labels), "utterances": "|".join(words)}
        for at, label in enumerate(labels):
            yield {"role": "speaker", "prompt": label, **display}, words, lapsing(speaker[..., :, at], lapse)
        for at, label in enumerate(words):
            yield {"role": "listener", "prompt": label, **display}, labels, lapsing(listener[..., at, :], lapse)


def lexicon_trials(entries, alpha, lapse, each, rng):
    return pd.DataFrame(
        {**condition, "response": option, "count": count}
        for condition, options, shares in lexicon_conditions(entries, alpha, lapse)
        for option, count in zip(options, rng.multinomial(each, shares), strict=True)
    )


def implicature_trials(depths, alphas, lapse, each, rng):
    """Listeners on a display that takes one level of reasoning, and on one that takes none."""
    rows = []
    for person, (depth, alpha) in enumerate(zip(depths, alphas, strict=True)):
        for objects in (["hat", "hat scarf", "boot"], ["hat boot", "hat scarf", "boot scarf"]):
            meaning = np.array([[word in thing for thing in objects] for word in ("hat", "scarf", "boot")], dtype=float)
            counts = rng.multinomial(each, lapsing(agents(meaning, depth, alpha)[1][0], lapse))
            shown = {"role": "listener", "participant": f"p{person:03}", "objects": "|".join(objects), "prompt": "hat"}
            rows += [{**shown, "response": thing, "count": count} for thing, count in zip(objects, counts, strict=True)]
    return pd.DataFrame(rows)


def learning_trials(people, length, depth, rate, alpha, lapse, rng):
    """Word learners who follow a finite-difference gradient. Also gives the log likelihood of their picks."""
    rows, log_likelihood = [], 0.0
    nudges = 1e-5 * np.eye(16).reshape(16, 4, 4)
    for person in range(people):
        log_entries = np.zeros((4, 4))
        displays = [rng.choice(4, 2 + (rng.random() < 0.7), replace=False) for _ in range(length)]
        words = sorted({shown[0] for shown in displays})
        for trial, shown in enumerate(displays):
            target = shown[0]
            shown = np.sort(shown)
            stacked = np.concatenate([log_entries[None], log_entries + nudges, log_entries - nudges])
            shares = agents(np.exp(stacked)[:, words][..., shown], depth, alpha)[1][:, words.index(target)]
            pick = rng.choice(len(shown), p=lapsing(shares[0], lapse))
            log_likelihood += np.log(lapsing(shares[0], lapse)[pick])
            right = np.log(shares[:, list(shown).index(target)])
            log_entries = log_entries + rate * (right[1:17] - right[17:]).reshape(4, 4) / 2e-5
            display = "|".join(THINGS[at] for at in shown)
            rows.append((f"p{person + 1}", trial + 1, display, WORDS[target], THINGS[shown[pick]], THINGS[target]))
    return pd.DataFrame(
        rows, columns=["participant", "trial", "objects", "word", "response", "feedback"]
    ), log_likelihood
