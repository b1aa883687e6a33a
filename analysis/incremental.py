"""Incremental pragmatics: the scenes of Cohn-Gordon, Goodman & Potts (2019), and their (2018) speaker on colours.

A speaker and an evaluator are trained on alternate games of Monroe et al.'s (2017) corpus. The evaluator then looks
for the target of each description. Reference accuracies come from a separate implementation, with one seed.
"""

import math
from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from acceptance import Study, run

import rsa_pyro as rsa
from rsa_pyro import neural
from rsa_pyro.plots.neural import plot_description_accuracy

EXACT = 1e-6
# For each unit: training steps, and the reference accuracy in % of each speaker, in all and in the close condition.
REFERENCE = {
    "word": (600, {"S0": (73.9, 59.2), "S1, α = 1": (79.2, math.nan), "S1, α = 5": (89.9, 82.1)}),
    "character": (1200, {"S0": (74.2, 57.4), "S1, α = 1": (80.6, math.nan), "S1, α = 5": (90.0, 81.2)}),
}
SPEAKERS = {"S0": 0, "S1, α = 1": 1, "S1, α = 5": 5}
MOST_CHARACTERS = 30


def scene(referents: Sequence[str], utterances: Sequence[str], **options: Any) -> neural.IncrementalRSA:
    """An utterance is true of a referent that has all its words. 'object' is true of everything."""
    referent, utterance = rsa.Variable("referent", referents), rsa.Variable("utterance", utterances)

    def is_true(utterance: str, referent: str) -> bool:
        return set(utterance.split()) <= {*referent.split(), "object"}

    return neural.IncrementalRSA(rsa.tabulate(is_true, utterance, referent), says=utterance, **options)


def check(study: Study, name: str, distribution: rsa.Conditional, expected: dict[str, float]) -> None:
    for label, reference in expected.items():
        value = float(distribution.prob(**{distribution.over[0].name: label}))
        study.close_to(f"{name}: {label}", value, reference, EXACT)


def finite_scenes(study: Study) -> None:
    referents, utterances = ["red dress", "blue dress", "red hat"], ["dress", "red dress", "red object"]
    dresses, target = scene(referents, utterances), {"referent": "red dress"}
    check(study, "Dresses, first word", dresses.speaker().given(**target), {"red": 4 / 7, "dress": 3 / 7})
    check(study, "Dresses, after red", dresses.speaker("red").given(**target), {"dress": 2 / 3, "object": 1 / 3})
    for name, speaker, values in (
        ("incremental", dresses.utterance_speaker(), [3 / 7, 8 / 21, 4 / 21]),
        ("global", dresses.global_speaker(), [1 / 4, 1 / 2, 1 / 4]),
    ):
        check(study, f"Dresses, {name} S1", speaker.given(**target), dict(zip(utterances, values, strict=True)))
    study.holds("Dresses, greedy: red dress", dresses.greedy("red dress") == "red dress")
    check(
        study, "Dresses, L1 after red", dresses.interpret("red"), dict(zip(referents, [4 / 11, 0, 7 / 11], strict=True))
    )
    dead_end = dresses.speaker("red").given(referent="blue dress")
    check(study, "Dresses, dead end", dead_end, {"dress": 1 / 2, "object": 1 / 2})

    costly = 1 / (1 + math.e)
    for language, red_dress, blue_hat, nouns, incremental in (
        ("English", "red dress", "blue hat", ["dress", "hat"], 1 / 2),
        ("Spanish", "vestido rojo", "sombrero azul", ["vestido", "sombrero"], costly),
    ):
        model = scene([red_dress, blue_hat], [*nouns, red_dress, blue_hat], cost=1)
        speakers = {"incremental": (model.utterance_speaker(), incremental), "global": (model.global_speaker(), costly)}
        for name, (speaker, value) in speakers.items():
            check(study, f"{language}, {name} S1", speaker.given(referent=red_dress), {red_dress: value})

    referents = ["tall cup", "short cup", "tall pitcher", "key"]
    cups = scene(referents, [*referents, "cup", "pitcher"])
    check(study, "Cups, L1 after tall", cups.interpret("tall"), dict(zip(referents, [3 / 5, 0, 2 / 5, 0], strict=True)))
    check(study, "Cups, L1 after tall pitcher", cups.interpret("tall pitcher"), {"tall pitcher": 1})

    world, letters = rsa.Variable("world", [1, 2]), rsa.Variable("utterance", ["AA", "AB", "BA", "BB"])
    meaning = rsa.tabulate(lambda utterance, world: (utterance, world) != ("AB", 1), letters, world)
    model = neural.IncrementalRSA(meaning, says=letters, unit="character")
    for name, speaker, values in (
        ("incremental", model.utterance_speaker(), [2 / 5, 0, 3 / 10, 3 / 10]),
        ("global", model.global_speaker(), [1 / 3, 0, 1 / 3, 1 / 3]),
    ):
        check(study, f"Letters, {name} S1", speaker.given(world=1), dict(zip(letters, values, strict=True)))


class Coins:
    """A language model over a and b, in which an object is its own chance of b."""

    ends, max_length = (), 2

    def start(self, objects: Sequence[float]) -> tuple[torch.Tensor, torch.Tensor]:
        log_probs = torch.tensor([[1 - chance, chance] for chance in objects], dtype=torch.float64).log()
        return log_probs, log_probs

    def advance(self, state: torch.Tensor, rows: torch.Tensor, symbols: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return state[rows], state[rows]


def coins(study: Study) -> None:
    objects, b = [1 / 2, 1 / 4], 1
    for alpha, reference in ((1, 5 / 8), (2, 25 / 34)):
        speaker, _ = neural.IncrementalSpeaker(Coins(), alpha).next_symbol(objects)
        study.close_to(f"Coins, first S1(b), α = {alpha}", speaker[0, b], reference, EXACT)
    for update, references in {"L0": (2 / 3, 7 / 12), "L1": (4 / 5, 11 / 20), "none": (1 / 2, 5 / 8)}.items():
        speaker, belief = neural.IncrementalSpeaker(Coins(), 1, update).next_symbol(objects, [b])
        study.close_to(f"Coins, update {update}: p(target) after b", belief[0], references[0], EXACT)
        study.close_to(f"Coins, update {update}: next S1(b)", speaker[0, b], references[1], EXACT)


def colours(study: Study) -> None:
    corpus = neural.color_corpus()
    train, dev = corpus.split("train"), corpus.split("dev")[:: 32 if study.options.reduced else 16]
    short = np.array([len(text) <= MOST_CHARACTERS for text in train.utterances])
    usable = short & train.info["correct"] & (train.info["n_messages"] == 1)
    is_even = pd.factorize(train.info["game"])[0] % 2 == 0
    said, rows = dev.info[["game", "round", "condition"]].assign(human=dev.utterances), []
    for unit, (steps, references) in REFERENCE.items():
        schedule = neural.Schedule(steps // 2 if study.options.reduced else steps, learning_rate=0.004)
        model, evaluator = (
            neural.train_speaker(train[usable & half], unit=unit, schedule=schedule, seed=seed, progress=study.progress)
            for seed, half in enumerate((is_even, ~is_even))
        )
        variants = {name: (alpha, "L0", "greedy") for name, alpha in SPEAKERS.items()}
        if not study.options.reduced:
            variants |= {f"S1, α = 5, update {update}": (5, update, "greedy") for update in ("L1", "none")}
            variants |= {f"S1, α = 5, {method}": (5, "L0", method) for method in ("beam", "sample")}
        accuracy = {}
        for name, (alpha, update, method) in variants.items():
            speaker = neural.IncrementalSpeaker(model, alpha, update)
            texts = speaker.describe_all(dev.contexts, dev.targets, method=method, progress=study.progress)["utterance"]
            said[f"{unit}, {name}"] = texts.to_numpy(object)
            found = pd.Series(evaluator.identifies(replace(dev, utterances=texts.to_numpy(object))))
            by_condition = found.groupby(dev.info["condition"].to_numpy(object)).mean()
            accuracy[name] = 100 * found.mean()
            overall, close = references.get(name, (math.nan, math.nan))
            study.report(f"Colours by {unit}, {name}: accuracy %", accuracy[name], overall)
            if name in SPEAKERS:
                study.report(f"Colours by {unit}, {name}: close condition %", 100 * by_condition["close"], close)
                rows += [(unit, name, each, by_condition[each]) for each in ("far", "split", "close")]
        study.at_least(f"Colours by {unit}: points gained by α = 5", accuracy["S1, α = 5"] - accuracy["S0"], 8)
    study.table("descriptions", said)
    results = pd.DataFrame(rows, columns=["unit", "speaker", "condition", "accuracy"])
    study.figure("accuracy", plot_description_accuracy(results))


def analyse(study: Study) -> None:
    finite_scenes(study)
    coins(study)
    colours(study)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--reduced", action="store_true", help="half the training and contexts, and greedy decoding only"
    )


if __name__ == "__main__":
    run(analyse, __doc__, add_options)
