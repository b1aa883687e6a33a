"""Both experiments of Ohmer, König and Franke (2020), with our numbers beside the published ones.

Reinforcement of semantic representations in pragmatic agents leads to the emergence of a mutual exclusivity bias.
Proceedings of CogSci 42, 1779-1785.

Below 1,000 runs a correct result can miss its tolerance by chance, so a row also passes within three of its own
standard errors. From 1,000 runs up, the stated tolerance alone decides.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import joblib
import numpy as np
import pandas as pd
import xarray as xr
from acceptance import Study, run

from rsa_pyro.learning import Comparison, Experiment
from rsa_pyro.learning.experiment import KINDS, gradient_steps
from rsa_pyro.learning.training import epochs_to

ENOUGH_RUNS = 1000
RESAMPLES = 200
MOST_PROCESSES = 4  # each holds its own torch and compiler


class Expected(NamedTuple):
    """Each pair is (literal, pragmatic), by how the agents were trained."""

    own_index: tuple[float, float]
    ablated_index: tuple[float, float]
    epochs_to_90: tuple[int, int]
    pragmatic_tolerance: float = 0.01
    share_converged: tuple[float, float] | None = None


# From the authors' saved runs, or from a separate implementation where the two differ.
FIRST = {
    ("single", 3, 1): Expected((0, 1), (0.99, 0.42), (13, 6)),
    ("single", 3, 2): Expected((0, 1), (0.99, 0.47), (12, 8)),
    ("single", 10, 1): Expected((0, 1), (1, 0.51), (18, 11)),
    ("single", 10, 2): Expected((0, 1), (1, 0.50), (17, 10)),
    ("pair", 3, 1): Expected((-0.5, 0.99), (-0.5, 0.11), (44, 12)),
    ("pair", 3, 2): Expected((-2, 0.95), (-2, 0.11), (13, 9), 0.08),
    # The paper's shares, by a criterion that it does not state.
    ("pair", 10, 1): Expected((-0.11, 0.84), (-0.11, 0.24), (276, 62), 0.08, (0.84, 0.88)),
    ("pair", 10, 2): Expected((-0.25, 0.79), (-0.25, 0.24), (247, 54), 0.08, (0.88, 0.91)),
}
# (setting, frequencies) -> epochs, epochs to 90%, final reward
SECOND = {
    ("single", "uniform"): (100, (11, 2), (1, 1)),
    ("single", "zipf"): (100, (16, 2), (1, 1)),
    ("pair", "uniform"): (300, (105, 4), (0.92, 0.97)),
    ("pair", "zipf"): (500, (152, 4), (0.93, 0.99)),
}


def experiments(runs: int | None, seed: int) -> dict[tuple, Experiment]:
    common = {"seed": seed, "runs": 100 if runs is None else runs}
    first = {key: Experiment(setting=key[0], states=key[1], withheld=key[2], **common) for key in FIRST}
    common |= {"runs": 50 if runs is None else runs, "withheld": 0, "optimizer": "sgd", "lr": 0.01, "init_mean": 0.1}
    second = {key: Experiment(setting=key[0], frequencies=key[1], epochs=SECOND[key][0], **common) for key in SECOND}
    return first | second


def train_batch(batch: dict[tuple, Experiment], kind: str, workers: int) -> dict[tuple, xr.Dataset]:
    return {(key, kind): replace(each, learners=[kind]).run(workers=workers).data for key, each in batch.items()}


def train_all(planned: dict[tuple, Experiment], study: Study) -> dict[tuple, Comparison]:
    """Conditions that differ only in their data go to one process, where they share a compiled program."""
    batches: dict[tuple, dict[tuple, Experiment]] = {}
    for key, each in sorted(planned.items(), key=lambda item: -item[1].n_epochs):
        batches.setdefault((each.setting, each.states, each.optimizer), {})[key] = each
    processes = min(joblib.cpu_count(), MOST_PROCESSES)
    workers = joblib.cpu_count() // processes
    jobs = [joblib.delayed(train_batch)(batch, kind, workers) for batch in batches.values() for kind in KINDS[::-1]]
    data: dict[tuple, xr.Dataset] = {}
    study.progress("Training", 0, 2 * len(planned))
    for finished in joblib.Parallel(processes, batch_size=1, return_as="generator_unordered")(jobs):
        data |= finished
        study.progress("Training", len(data), 2 * len(planned))
    return {key: Comparison(xr.concat([data[key, kind] for kind in KINDS], "trained")) for key in planned}


def judge(
    study: Study, name: str, runs: np.ndarray, reference: float, tolerance: float, of: Callable = np.mean
) -> None:
    """Require a statistic of the runs, which lie on the last axis, to be near its reference."""
    count = runs.shape[-1]
    if count < ENOUGH_RUNS:
        resamples = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
        tolerance = max(tolerance, 3 * np.std([of(runs[..., resample]) for resample in resamples]))
    study.close_to(name, of(runs), reference, tolerance)


def judge_speed(study: Study, name: str, reward: np.ndarray, reference: int, share: float) -> None:
    def first_epoch(reward: np.ndarray) -> int:
        return epochs_to(reward) or len(reward) + 1

    judge(study, f"{name}: epochs to 90%", reward, reference, max(share * reference, 2), first_epoch)


def judge_first(study: Study, condition: str, data: xr.Dataset, expected: Expected) -> None:
    for at, (kind, other) in enumerate(zip(KINDS, KINDS[::-1], strict=True)):
        name, last = f"Exp 1, {condition}, {kind}", data.sel(trained=kind).isel(epoch=-1)
        own, ablated = (last["me_index"].sel(tested=test).values for test in (kind, other))
        tolerance = expected.pragmatic_tolerance if kind == "pragmatic" else 0.01
        judge(study, f"{name}: ME index", own, expected.own_index[at], tolerance)
        judge(study, f"{name}: ME index tested as {other}", ablated, expected.ablated_index[at], 0.05)
        judge_speed(study, name, data["reward"].sel(trained=kind).values, expected.epochs_to_90[at], 0.2)
        if expected.share_converged:
            study.report(f"{name}: share above 0.99", (last["reward"] > 0.99).mean(), expected.share_converged[at])


def analyse(study: Study) -> None:
    results = train_all(experiments(study.options.runs, study.options.seed), study)
    from rsa_pyro.plots.learning import plot_curves, plot_gradient_steps, plot_lexica, plot_rewards

    summaries = {}
    for (setting, states, withheld), expected in FIRST.items():
        result, stem = results[setting, states, withheld], f"exp1_{setting}_{states}x{withheld}"
        judge_first(study, f"{setting} {states} × {withheld}", result.data, expected)
        summaries[setting, states, withheld] = result.summary()
        study.figure(f"{stem}_curves", plot_curves(result.curves()))
        study.figure(f"{stem}_lexica", plot_lexica(result.lexica(), result.new_guesses()))
    study.table("exp1", pd.concat(summaries, names=["setting", "states", "withheld"]).droplevel(-1))
    for key, (_, speeds, rewards) in SECOND.items():
        for kind, speed, final in zip(KINDS, speeds, rewards, strict=True):
            name, reward = f"Exp 2, {' '.join(key)}, {kind}", results[key].data["reward"].sel(trained=kind).values
            judge_speed(study, name, reward, speed, 0.25)
            judge(study, f"{name}: final reward", reward[-1], final, 0.04)
    second = pd.concat({key: results[key].summary() for key in SECOND}, names=["setting", "frequencies"])
    study.table("exp2", second.query("trained == tested").droplevel(-1)[["trained", "reward", "epochs_to_90"]])
    curves = pd.concat(results[key].curves().assign(condition=", ".join(key)) for key in SECOND)
    study.figure("exp2_rewards", plot_rewards(curves.reset_index(drop=True), "condition"))
    study.figure("gradient_step", plot_gradient_steps(gradient_steps()))


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--runs", type=int, help="runs of each condition (default: the paper's 100 and 50)")
    parser.add_argument("--seed", type=int, default=0)


if __name__ == "__main__":
    run(analyse, __doc__, add_options)
