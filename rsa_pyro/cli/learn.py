"""`rsa-pyro learn`."""

from pathlib import Path
from typing import Any

import click

from rsa_pyro.cli.options import one_of, out_folder, seed_option
from rsa_pyro.options import split_names


@click.command()
@click.option("--setting", **one_of("single", "pair"), help="A listener with a fixed teacher, or a learning pair.")
@click.option("--states", default=10, metavar="N", help="Number of states.")
@click.option("--withheld", default=1, metavar="K", help="The last K states never come up in training.")
@click.option("--messages", type=int, metavar="M", show_default="N", help="Number of messages.")
@click.option("--frequencies", **one_of("uniform", "zipf"), help="How often each state comes up.")
@click.option(
    "--learners",
    default="literal,pragmatic",
    metavar="LIST",
    help="Kinds to compare. Pairs can also be literal-pragmatic or pragmatic-literal (speaker first).",
)
@click.option("--alpha", default=5.0, metavar="A", help="Rationality of pragmatic speakers.")
@click.option("--depth", default=1, metavar="D", help="Levels of reasoning of pragmatic learners.")
@click.option("--init-mean", default=0.5, metavar="X", help="Mean of a lexicon's entries at the start.")
@click.option("--positive", is_flag=True, help="Learn the entries' logarithms, which allows an alpha below 1.")
@click.option("--runs", default=100, metavar="R", help="Independent runs of each kind.")
@click.option(
    "--epochs",
    type=int,
    metavar="E",
    show_default="single 100, pair 1000; with 3 states or fewer, 50 and 100",
    help="Epochs of 31 batches of 32 rounds.",
)
@click.option("--estimator", **one_of("reinforce", "baseline", "leave-one-out", "exact"), help="Of the gradient.")
@click.option("--optimizer", **one_of("adam", "sgd"))
@click.option("--lr", default=0.001, metavar="X", help="Learning rate.")
@seed_option
@click.option("--workers", type=int, metavar="W", show_default="every core", help="Never changes the result.")
@click.option("--compile/--no-compile", default=None, show_default="for large jobs", help="Needs a C++ compiler.")
@click.option("--device", default="cpu", metavar="NAME", help="cpu, cuda or cuda:N.")
@out_folder()
def learn(
    *, learners: str, workers: int | None, compile: bool | None, device: str, out: Path, force: bool, **settings: Any
) -> None:
    """Compare literal and pragmatic agents who learn a lexicon from reward.

    Reports how fast each kind learns, and its mutual exclusivity (ME) bias: whether it takes a new word to mean a new
    thing. The defaults are those of Experiment 1 in Ohmer, König and Franke (2020).
    """
    from rsa_pyro.learning import Experiment
    from rsa_pyro.report.folder import results_folder
    from rsa_pyro.report.terminal import progress_bar, say

    experiment = Experiment(learners=split_names(learners), **settings)
    with results_folder(out, force=force, writes=["summary.csv", "curves.csv", "result.nc", "report.html"]) as staged:
        with progress_bar() as progress:
            comparison = experiment.run(progress=progress, workers=workers, compile=compile, device=device)
        from rsa_pyro.report.learning import print_summary, write_results

        write_results(comparison, staged)
    print_summary(comparison)
    say(f"Report: {out / 'report.html'}")
