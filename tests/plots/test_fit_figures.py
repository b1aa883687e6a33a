from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from rsa_pyro.plots.checks import plot_against, plot_conditions, plot_statistics
from rsa_pyro.plots.learners import plot_kinds
from rsa_pyro.plots.posterior import plot_posterior
from rsa_pyro.plots.style import as_png


def cells_of(options, conditions=2):
    index = pd.MultiIndex.from_product(
        [map(str, range(n)) for n in (conditions, options)], names=["condition", "option"]
    )
    share = np.tile(np.arange(options) / options, conditions)
    near = {
        f"{kind}_{end}": share + by
        for kind in ("observed", "predicted", "replicated")
        for end, by in (("low", -0.01), ("high", 0.01))
    }
    columns = {"site": "s", "trials": 20, "observed": share, "predicted": share, "inside": True, **near}
    return pd.DataFrame(columns, index).reset_index()


@pytest.mark.parametrize("prior", [stats.uniform(0, 10), stats.lognorm(1, scale=1.6), stats.beta(1, 9), stats.norm()])
def test_the_drawn_prior_is_near_the_true_density(prior):
    draws = pd.DataFrame({"x": prior.ppf((np.arange(1000) + 0.5) / 1000)})
    posterior = pd.DataFrame({"x": np.linspace(*prior.ppf([0.1, 0.9]), 500)})
    places, heights = plot_posterior(posterior, draws).axes[0].lines[0].get_data()
    assert heights == pytest.approx(prior.pdf(places), rel=0.25)


def test_values_that_are_constant_or_infinite_can_be_drawn():
    almost_constant = pd.DataFrame({"x": 0.3 + np.tile([0, 6e-17], 50)})
    heights, edges, _ = plot_posterior(almost_constant, almost_constant).axes[0].patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)
    simulated = pd.DataFrame({"statistic": "odds", "value": [1, 2, np.inf]})
    figure = plot_statistics(simulated, pd.DataFrame({"statistic": ["odds"], "observed": 1.5, "p": 0.5}))
    assert figure.axes[0].patches[0].get_data().values.sum() == 2


def test_the_wide_interval_of_two_trials_does_not_set_the_axes():
    cells = cells_of(5)
    cells.loc[0, ["trials", "observed_low", "observed_high"]] = 2, -3, 3
    low, high = plot_against(cells, pd.DataFrame({"site": ["s"], "r2": 1.0}), {"s": "rating"}).axes[0].get_ylim()
    assert -0.1 < low < 0 and 0.8 < high < 0.9


def test_of_many_options_the_likeliest_are_drawn_and_the_figure_says_so():
    figure = plot_conditions(cells_of(500), "share", 0.95)
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == [str(n) for n in range(488, 500)]
    assert "12 likeliest options" in figure.get_supxlabel()


def test_kinds_are_stacked_in_order_of_their_expected_value():
    kinds = pd.DataFrame([[0.1, 0.9], [0.7, 0.3]], pd.Index(["b", "a"], name="participant"), ["literal", "pragmatic"])
    axes = plot_kinds(kinds).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["a", "b"]
    tops, _, bottoms = axes.patches[1].get_data()
    assert (tops, bottoms) == (pytest.approx([1, 1]), pytest.approx([0.7, 0.1]))


def test_a_reports_picture_is_the_one_that_savefig_makes():
    saved = BytesIO()
    plot_conditions(cells_of(3), "share", 0.95).savefig(saved, format="png", dpi=100)
    quick = BytesIO(as_png(plot_conditions(cells_of(3), "share", 0.95), 100))
    assert np.array_equal(Image.open(quick), Image.open(saved).convert("RGB"))
