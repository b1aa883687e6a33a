"""Meanings learned from the colours of Monroe et al. (2017) and the grids of McDowell & Goodman (2019).

Accuracies are in % on the dev split, and their references come from a separate implementation. Only the best listener
meets the test split, with settings that were fixed on dev beforehand.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from math import nan

import numpy as np
import pandas as pd
import torch
from acceptance import Study, run

from rsa_pyro import datasets, neural
from rsa_pyro.data.datasets.download import fetch
from rsa_pyro.neural import Corpus, NeuralListener, Schedule
from rsa_pyro.neural.objects import encode_contexts
from rsa_pyro.plots.neural import plot_color_meanings, plot_learning_curves

CONDITIONS = ("far", "split", "close")
SIX_EPOCHS = Schedule(steps=6 * 115)
# For each number of rounds: training steps, and the reference accuracy of the three regimes by source of alternatives.
SMALL = {
    128: (120, {"observed": (50.9, 53.7, 54.6), "speaker": (50.9, 54.4, 57.5)}),
    512: (160, {"observed": (58.8, 63.0, 67.5), "speaker": (58.8, 63.7, 66.2)}),
    2048: (240, {}),
}
NO_REFERENCES = (nan, nan, nan)
BEST = {"level": "L1", "alternatives": "speaker", "alpha": 8, "dropout": 0.2, "schedule": Schedule(steps=1400)}
BEST_DRAWS = 2
PUBLISHED_BEST, PEOPLE = 86.98, 91.08


def count(study: Study, name: str, value: float, reference: int) -> None:
    study.close_to(name, value, reference, 0)


def colour_facts(study: Study) -> None:
    published = datasets.monroe2017()
    rounds = published.rounds
    roles = pd.read_csv(fetch("monroe2017", "filteredCorpus.csv"), usecols=["role"])["role"]
    count(study, "Colours: rows", len(roles), 57_946)
    count(study, "Colours: speaker rows", rounds["n_messages"].sum(), 53_365)
    count(study, "Colours: listener rows", (roles == "listener").sum(), 4_581)
    count(study, "Colours: games", rounds["game"].nunique(), 948)
    count(study, "Colours: rounds", len(rounds), 46_994)
    for split, size, games in (("train", 15_665, 316), ("dev", 15_670, 317), ("test", 15_659, 315)):
        count(study, f"Colours, {split}: rounds", (rounds["split"] == split).sum(), size)
        count(study, f"Colours, {split}: games", rounds.loc[rounds["split"] == split, "game"].nunique(), games)
    for condition, right, size in zip(CONDITIONS, (15_302, 14_077, 12_930), (15_782, 15_693, 15_519), strict=True):
        correct = rounds.loc[rounds["condition"] == condition, "correct"]
        count(study, f"Colours, {condition}: rounds", len(correct), size)
        count(study, f"Colours, {condition}: human correct", correct.sum(), right)
    first, third = (rounds[(rounds["game"] == "1124-1") & (rounds["round"] == number)].iloc[0] for number in (1, 3))
    target = published.hsl[first.name, first["target"]].tolist()
    study.holds("Game 1124-1, round 1: target first, click wrong", first["target"] == 0 and not first["correct"])
    study.holds("Game 1124-1, round 1: target is HSL (226, 81, 50)", target == [226, 81, 50])
    study.holds("Game 1124-1, round 3: joined text", third["text"] == "Medium pink ~ the medium dark one")
    for hsl, references in (((0, 100, 50), (53.24, 80.09, 67.20)), ((226, 81, 50), (38.97, 45.40, -83.08))):
        for axis, value, reference in zip("Lab", neural.hsl_colors([hsl]).features[0], references, strict=True):
            study.close_to(f"CIELAB of HSL {hsl}: {axis}", value, reference, 0.05)


def grid_facts(study: Study, grids: Corpus) -> None:
    count(study, "Grids: games", grids.info["game"].nunique(), 197)
    for split, size in (("train", 8_453), ("dev", 1_236), ("test", 977)):
        count(study, f"Grids, {split}: rounds", len(grids.split(split)), size)
    count(study, "Grids: human correct", grids.human_correct.sum(), 9_939)
    for condition, reference in zip(CONDITIONS, (96.4, 92.9, 90.2), strict=True):
        correct = grids[grids.info["condition"] == condition].human_correct
        study.close_to(f"Grids, {condition}: human accuracy", 100 * correct.mean(), reference, 0.05)


class GivenMeanings(torch.nn.Module):
    """Utterances and objects are both positions in a table."""

    def forward(self, utterances: Sequence[str], objects: torch.Tensor) -> torch.Tensor:
        table = torch.tensor([[0.9, 0.9, 0.1], [0.1, 0.9, 0.1], [0.5, 0.1, 0.9]])
        return table[list(map(int, utterances)), objects[:, 0].long()].logit()


def agents(study: Study) -> None:
    context, heard, others = encode_contexts([[0, 1, 2]]), np.array(["0"]), np.array([["1", "2"]])
    for name, alpha, alternatives, references in (
        ("L0", 1, None, (0.4737, 0.4737, 0.0526)),
        ("L1, α = 1", 1, others, (0.5571, 0.3682, 0.0747)),
        ("L1, α = 8", 8, others, (0.9870, 0.0130, 0.0000)),
    ):
        answer = NeuralListener(GivenMeanings(), context.space, alpha=alpha).answer(heard, context, alternatives)
        for position, reference in enumerate(references):
            study.close_to(f"Given meanings, {name}: object {position}", answer[0, position], reference, 5e-5)


def percent(listener: NeuralListener, corpus: Corpus, level: str = "L0") -> float:
    return 100 * corpus.credit(listener.probabilities(corpus.utterances, corpus.contexts, level=level)).mean()


def literal_listeners(study: Study, train: Corpus, dev: Corpus) -> NeuralListener:
    listeners = {}
    for meaning, references in (("factored", (85.3, 94.5, 84.7, 76.5)), ("conditioned", (84.9, 94.8, 83.6, 76.1))):
        listeners[meaning] = neural.train(
            train, level="L0", meaning=meaning, alternatives=None, schedule=SIX_EPOCHS, progress=study.progress
        )
        accuracy = 100 * listeners[meaning].evaluate(dev, by="condition")["L0"]
        for group, reference in zip(("all", *CONDITIONS), references, strict=True):
            study.report(f"L0, {meaning}: {group}", accuracy[group], reference)
        study.at_least(f"L0, {meaning}", accuracy["all"], 83)
        study.holds(f"L0, {meaning}: far > split > close", accuracy["far"] > accuracy["split"] > accuracy["close"])
    return listeners["factored"]


def exemplars(study: Study, listener: NeuralListener) -> None:
    swatches = [(hue, saturation, 50) for hue in range(0, 360, 10) for saturation in range(0, 101, 10)]

    def best(word: str) -> tuple[int, int, int]:
        return swatches[listener.best_exemplars(word, neural.hsl_colors(swatches), top=1).index[0]]

    hues = {"red": 350, "yellow": 60, "green": 130, "blue": 220, "purple": 280}
    for word, hue in hues.items():
        study.close_to(f"Best exemplar of {word}: hue", hue + (best(word)[0] - hue + 180) % 360 - 180, hue, 30)
    study.at_most("Best exemplar of gray: saturation", best("gray")[1], 20)
    words = [*hues, "gray", "teal", "olive", "bright green", "dull green", "brightest", "grayish purple"]
    study.figure("meanings", plot_color_meanings(neural.color_meanings(listener, words)))


def transfer(study: Study, listener: NeuralListener, grids: Corpus) -> None:
    (train, validation), dev = grids.split("train").hold_out(), grids.split("dev")

    def both_ways(corpus: Corpus, steps: int, seed: int) -> list[float]:
        options = {"validation": validation, "schedule": Schedule(steps), "seed": seed, "progress": study.progress}
        starts = ("factored", listener)
        return [
            percent(neural.train(corpus, level="L0", meaning=each, alternatives=None, **options), dev)
            for each in starts
        ]

    study.report("Grids, zero-shot", zero_shot := percent(listener, dev), 55.2)
    study.at_least("Grids, zero-shot: above chance", zero_shot, 48)
    scratch, tuned = np.mean([both_ways(train.sample(512, seed=seed), 100, seed) for seed in range(3)], axis=0)
    study.report("Grids, 512 rounds, from scratch", scratch, 45.8)
    study.report("Grids, 512 rounds, from colours", tuned, 59.0)
    study.at_least("Grids, 512 rounds: points gained by transfer", tuned - scratch, 5)
    if not study.options.reduced:
        for start, value, reference in zip(("scratch", "colours"), both_ways(train, 700, 0), (76.8, 77.7), strict=True):
            study.report(f"Grids, all rounds, from {start}", value, reference)
            study.at_least(f"Grids, all rounds, from {start}: learned", value, 70)


def report_regimes(study: Study, name: str, runs: pd.DataFrame, references: Sequence[float] = NO_REFERENCES) -> float:
    """Report means and spreads over seeds, and return the points that L1-trained L1 gains over L0-trained L0."""
    accuracy = 100 * runs.groupby("regime", sort=False)["accuracy"].agg(["mean", "std"])
    for (regime, row), reference in zip(accuracy.iterrows(), references, strict=True):
        study.report(f"{name}, {regime}", row["mean"], reference)
        study.report(f"{name}, {regime}: sd", row["std"])
    return accuracy["mean"]["L1-trained L1"] - accuracy["mean"]["L0-trained L0"]


def regimes(study: Study, train: Corpus, dev: Corpus) -> None:
    train, validation = train.hold_out()
    # The published objective, which has no penalty.
    shared = {"validation": validation, "progress": study.progress, "shrinkage": 0}
    reduced = study.options.reduced
    sources = ["speaker"] if reduced else ["observed", "speaker"]
    curves = [
        neural.learning_curves(train, dev[::4], sizes=[size], alternatives=sources, schedule=Schedule(steps), **shared)
        for size, (steps, _) in list(SMALL.items())[: 1 if reduced else None]
    ]
    for (size, source), runs in pd.concat(curves).groupby(["rounds", "alternatives"]):
        gain = report_regimes(study, f"{size} rounds, {source}", runs, SMALL[size][1].get(source, NO_REFERENCES))
        if source in SMALL[size][1]:
            study.at_least(f"{size} rounds, {source}: points gained by training L1", gain, 2)
    if not reduced:
        full = neural.learning_curves(train, dev, sizes=[len(train)], seeds=[0], schedule=Schedule(800), **shared)
        accuracy = 100 * full.set_index("regime")["accuracy"]
        for (regime, value), reference in zip(accuracy.items(), (84.7, 85.6, 86.8), strict=True):
            study.report(f"All rounds, speaker, {regime}", value, reference)
        study.at_least("All rounds: L1-trained L1", accuracy["L1-trained L1"], 84.5)
        curves.append(full)
    study.table("learning_curves", table := pd.concat(curves, ignore_index=True))
    study.figure("learning_curves", plot_learning_curves(table))


def regimes_with_shrinkage(study: Study, train: Corpus, dev: Corpus) -> None:
    """How much of training L1's gain is left when the default penalty keeps L0's meanings from saturating."""
    for size in (128, 512):
        runs = neural.learning_curves(
            train, dev[::4], sizes=[size], schedule=Schedule(SMALL[size][0]), progress=study.progress
        )
        report_regimes(study, f"{size} rounds, speaker, with shrinkage", runs)


def best_listener(study: Study, train: Corpus, test: Corpus) -> None:
    # A message stamped after the click might react to it. Scoring all such rounds as errors bounds what that is worth.
    in_time = (test.info["n_after_click"] == 0).to_numpy()
    rows = []
    for seed in range(5):
        listener = neural.train(train, **BEST, seed=seed, progress=study.progress)
        answers = listener.probabilities(test.utterances, test.contexts, draws=BEST_DRAWS, seed=seed)
        credit = 100 * test.credit(answers)
        by_condition = {each: credit[test.info["condition"] == each].mean() for each in CONDITIONS}
        rows.append({"all": credit.mean(), **by_condition, "late messages as errors": (credit * in_time).mean()})
    seeds = pd.DataFrame(rows).rename_axis("seed")
    study.table("best_listener", seeds)
    study.report("Test: people", 100 * test.human_correct.mean(), PEOPLE)
    study.at_least("Test: best listener, mean of 5 seeds", seeds["all"].mean(), PUBLISHED_BEST)
    for name in ("std", "min", "max"):
        study.report(f"Test: best listener, {name}", seeds["all"].agg(name))
    for name in seeds.columns[1:]:
        study.report(f"Test: best listener, {name}", seeds[name].mean())


def analyse(study: Study) -> None:
    colours, grids = neural.color_corpus(), neural.grid_corpus()
    train, dev = colours.split("train"), colours.split("dev")
    colour_facts(study)
    grid_facts(study, grids)
    agents(study)
    listener = literal_listeners(study, train, dev)
    exemplars(study, listener)
    transfer(study, listener, grids)
    regimes(study, train, dev)
    if not study.options.reduced:
        regimes_with_shrinkage(study, train, dev)
        best_listener(study, train, colours.split("test"))


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--reduced", action="store_true", help="leave out the long runs, and with them the test split")


if __name__ == "__main__":
    run(analyse, __doc__, add_options)
