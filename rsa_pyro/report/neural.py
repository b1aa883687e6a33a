"""The report of `rsa-pyro neural train`."""

from collections.abc import Mapping

import pandas as pd

from rsa_pyro.data.text import counted
from rsa_pyro.neural import Corpus, NeuralListener, color_meanings
from rsa_pyro.neural.objects import Space
from rsa_pyro.neural.scores import overlap
from rsa_pyro.plots.neural import plot_color_meanings, plot_history
from rsa_pyro.report.page import Page

_SHOWN = 12


def training_page(
    listener: NeuralListener, corpus: Corpus, summary: pd.DataFrame, settings: Mapping[str, object]
) -> Page:
    page = Page("A learned meaning", f"Trained through {listener.level} on {counted(len(corpus), 'round')}")
    caution = overlap(summary)
    page.section("Accuracy").table(
        summary,
        f"The share of {'' if caution else 'held-out '}rounds in which the target is the likeliest object, for the "
        "literal listener (L0) and the pragmatic one (L1).",
    ).paragraph(
        caution
        or "These rounds also chose the checkpoint, so the figures are a little high. "
        "For one to publish, run rsa-pyro neural evaluate on rounds that training never saw."
    )
    page.section("Training").figure(plot_history(pd.DataFrame(listener.history)), "The weights at the star were kept.")
    if listener.space == Space(is_color=True, shape=[3]):
        commonest = pd.Series(corpus.utterances).str.lower().value_counts().index[:_SHOWN]
        page.section("Meanings").figure(
            plot_color_meanings(color_meanings(listener, list(commonest))),
            "The commonest utterances, over colours of 50% lightness. Each fades to white where it is less true.",
        )
    page.section("Settings").facts(settings)
    return page
