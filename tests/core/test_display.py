import numpy as np
import pytest
import torch

import rsa_pyro as rsa

state, word = rsa.Variable("state", ["one", "both"]), rsa.Variable("word", ["some", "all", "none"])
L0 = rsa.LiteralListener(rsa.tabulate([[1, 1], [0, 1], [0, 0]], word, state), hears=word, prior=state)
display = rsa.Variable("display", ["small", "large"])
thing = rsa.Variable("thing", {"small": ["x"], "large": ["y", "z", "x"]}, within=display)


def listener(alpha=1):
    return rsa.recurse(L0, 1, prior=state, alpha=alpha)


def words_of(table):
    return [line.split() for line in repr(table).splitlines()]


def test_a_listener_prints_pivoted_with_its_dead_row_marked():
    assert repr(listener()).splitlines()[0] == "L1(state | word)"
    assert words_of(listener())[1:6] == [
        ["state", "one", "both"],
        ["word"],
        ["some", "0.7500", "0.2500"],
        ["all", "0", "1.0000"],
        ["none", "–", "–"],
    ]
    assert "no answer" in repr(listener())
    assert listener().given(word="some").heading == "L1(state | word = 'some')"


def test_unlikely_is_told_from_impossible():
    assert words_of(listener(30).given(word="some"))[-1] == ["both", "9e-10"]


def test_a_large_table_is_cut_to_fit(monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    rows, columns = rsa.Variable("rows", range(900)), rsa.Variable("columns", range(100))
    lines = repr(rows * 100 + columns).splitlines()
    assert len(lines) < 40 and max(map(len, lines)) <= 60
    assert lines[-2].split()[::-1][0] == "89999" and lines[-1].startswith("900 × 100")


def test_labels_stay_text():
    hostile = rsa.Variable("<i>", ["<script>", "$5 to $10", "\x1b[2J", "_x"])
    table = rsa.uniform(hostile, state)
    page = table.given(state="one")._repr_html_() + table.given(**{"<i>": "<script>"})._repr_html_()
    assert "<script>" not in page and "<i>" not in page and "&lt;script&gt;" in page
    assert "\x1b" not in repr(table)
    legend = table.plot().axes[0].get_legend()
    assert [text.get_text() for text in legend.texts][1::2] == ["$5 to $10", "_x"]


def test_batches_become_columns_and_dimensions():
    batched = listener(torch.tensor([[1.0], [2.0]]))
    frame = batched.to_frame().set_index(["word", "state", "batch_0", "batch_1"])
    expected = float(listener(2).prob(state="one", word="some"))
    assert frame.loc[("some", "one", 1, 0), "value"] == pytest.approx(expected)
    assert float(batched.to_xarray().sel(word="some", state="one", batch_0=1, batch_1=0)) == pytest.approx(expected)
    assert [f"{expected:.4f}"] == [line[-2] for line in words_of(batched) if line[:2] == ["1", "0"]][:1]


def test_padding_never_shows():
    flat = rsa.uniform(thing)
    assert sorted(flat.to_frame()[["display", "thing"]].sum(axis=1)) == ["largex", "largey", "largez", "smallx"]
    np.testing.assert_allclose(flat.to_xarray().sel(thing=["x", "y"]), [[1, 1 / 3], [np.nan, 1 / 3]])
    assert words_of(flat)[-2:] == [["small", "1.0000"], ["large", "0.3333", "0.3333", "0.3333"]]


def test_any_name_and_any_label_survives_conversion():
    value, batch = rsa.Variable("value", [(1, 2), (3, 4)]), rsa.Variable("batch", [{"a"}, {"a", "b"}])
    table = rsa.Table(torch.arange(4.0).reshape(2, 2, 1), value, batch)
    frame = table.to_frame()
    assert list(frame) == ["value", "batch", "batch_", "value_"]
    assert frame.iloc[2].tolist() == [(3, 4), {"a"}, 0, 2]
    assert table.to_xarray()["value"].values.tolist() == [(1, 2), (3, 4)]


GRID = rsa.Variable("grid", np.linspace(0, 1, 60))


@pytest.mark.parametrize(
    "table",
    [L0.log(), L0.sum(word, state), rsa.uniform(thing), rsa.prior(GRID, GRID), GRID * rsa.Variable("n", range(9))],
    ids=["logarithms", "one number", "contexts", "line", "heat map"],
)
def test_everything_prints_converts_and_plots(table, tmp_path):
    assert repr(table) and "<table" in table._repr_html_()
    assert len(table.to_frame()) == table.to_xarray().count()
    figure = table.plot()
    figure.savefig(tmp_path / "table.png", dpi=30)
    assert figure.axes[0].get_title() == table.heading


def test_bars_are_the_probabilities():
    heights = [bar.get_height() for bar in listener().given(word="some").plot().axes[0].patches]
    assert heights == pytest.approx([0.75, 0.25])
