"""What `rsa-pyro learn` writes and prints."""

from pathlib import Path

import pandas as pd

from rsa_pyro.data.text import counted
from rsa_pyro.learning import Comparison
from rsa_pyro.learning.comparison import FILE_NAME
from rsa_pyro.learning.experiment import gradient_steps
from rsa_pyro.plots.learning import plot_curves, plot_gradient_steps, plot_lexica
from rsa_pyro.report.folder import write_csv
from rsa_pyro.report.page import Page
from rsa_pyro.report.terminal import print_table, say


def write_results(comparison: Comparison, folder: Path) -> None:
    write_csv(comparison.summary(), folder / "summary.csv")
    write_csv(comparison.curves(), folder / "curves.csv")
    comparison.save(folder / FILE_NAME)
    learning_page(comparison).write(folder / "report.html")


def print_summary(comparison: Comparison) -> None:
    print_table(_readable(comparison), title=_setting(comparison))
    for sentence in _findings(comparison):
        say(sentence)


def learning_page(comparison: Comparison) -> Page:
    settings = comparison.data.attrs
    withheld, pair = settings["withheld"], settings["setting"] == "pair"
    page = Page("Learning a lexicon", _setting(comparison))
    summary = page.section("Summary")
    for sentence in _findings(comparison):
        summary.paragraph(sentence)
    summary.table(
        _readable(comparison),
        "Means over runs, after the last epoch. Where 'tested' differs from 'trained', the learned lexica are used "
        "with the other kind of reasoning. Reward and epochs to 90% describe training; tested reward is the expected "
        "reward under the test.",
    )
    if withheld:
        summary.paragraph(
            "The mutual exclusivity (ME) index says how far an input that never came up in training leads to a state "
            "that never did: 1 is always, 0 is chance, and below 0 is less often than chance."
        )
    page.section("Learning curves").figure(plot_curves(comparison.curves()), "Means over runs, by epoch.")
    page.section("What was learned").figure(
        plot_lexica(comparison.lexica(), comparison.new_guesses() if withheld else None),
        "Mean final lexica, each scaled to a maximum of 1."
        + (" Each pair's messages are renumbered after the states they stand for." if pair else "")
        + (f" Training withheld the last {counted(withheld, 'state')}." if withheld else ""),
    )
    page.section("One step of learning").figure(
        plot_gradient_steps(gradient_steps(alpha=settings["alpha"])),
        "The gradient when a listener with a flat 3 × 3 lexicon is rewarded for guessing state 1 on hearing message 1. "
        "L0 changes only that message's entries. L1 also changes those of messages that it has not heard.",
    )
    page.section("Settings").facts(settings)
    return page


def _setting(comparison: Comparison) -> str:
    settings = comparison.data.attrs
    who = "A speaker and a listener" if settings["setting"] == "pair" else "A listener with a teacher"
    return (
        f"{who}: {settings['states']:,} states, {settings['withheld'] or 'none'} withheld; "
        f"{counted(settings['runs'], 'run')} of {counted(settings['epochs'], 'epoch')}"
    )


def _readable(comparison: Comparison) -> pd.DataFrame:
    summary = comparison.summary().dropna(axis=1, how="all")
    names = {"me_index": "ME index", "me_index_sd": "sd", "epochs_to_90": "epochs to 90%"}
    return summary.rename(columns=names | {"tested_reward": "tested reward"})


def _findings(comparison: Comparison) -> list[str]:
    sentences = []
    for row in comparison.summary().query("trained == tested").itertuples():
        speed = (
            "did not reach 90% reward"
            if pd.isna(row.epochs_to_90)
            else f"passed 90% reward in epoch {row.epochs_to_90}"
        )
        bias = "" if pd.isna(row.me_index) else f" and ended with an ME index of {row.me_index:z.2f}"
        sentences.append(f"{row.trained.capitalize()} learners {speed}{bias}.")
    return sentences
