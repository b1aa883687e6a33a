import operator

import numpy as np
import pandas as pd
import pytest
import torch
from torch.testing import assert_close

import rsa_pyro as rsa

word, state = rsa.Variable("word", ["a", "b"]), rsa.Variable("state", [1, 2, 3])
VALUES = [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0]]
WIDE = pd.DataFrame(VALUES, word.values, state.values)
LONG = WIDE.rename_axis(index="word", columns="state").stack().rename("truth").reset_index()


@pytest.mark.parametrize(
    "source",
    [
        VALUES,
        np.array(VALUES),
        torch.tensor(VALUES, dtype=torch.bool),
        lambda state, word: VALUES[word == "b"][state - 1],
        lambda w, s: VALUES[w == "b"][s - 1],
        lambda word, unrelated=0, *, state=1: VALUES[word == "b"][state - 1],
        {"b": {2, 3}, "a": {1, 3}},
        {"a": {3: 1, 2: 0, 1: 1}, "b": torch.tensor(VALUES[1])},
        {(w, s): VALUES[w == "b"][s - 1] for w in word for s in state},
        WIDE,
        WIDE.T,
        WIDE.iloc[::-1, ::-1].rename(columns=str),
        WIDE.rename_axis("word").reset_index(),
        WIDE.T.rename_axis("state").reset_index(),
        LONG[["truth", "state", "word"]],
        LONG.set_index(["state", "word"]),
        LONG.set_index(["state", "word"])["truth"],
    ],
)
def test_every_form_of_a_meaning_gives_the_same_table(source):
    assert rsa.tabulate(source, word, state).to_tensor(word, state).tolist() == VALUES


def test_entries_may_be_tables():
    table = rsa.tabulate({"a": rsa.tabulate({1, 3}, state), "b": state >= 2}, word)
    assert table.to_tensor(word, state).tolist() == VALUES


def test_equality_with_a_number_is_a_table():
    table = rsa.tabulate({"a": state != 2, "b": 1 - (state - 1 == 0)}, word)
    assert table.to_tensor(word, state).tolist() == VALUES
    assert (state == 2).tensor.tolist() == [0, 1, 0]


def test_positions_do_not_pass_for_numeric_labels():
    size = rsa.Variable("size", {"a": [2, 1], "b": [10]}, within=word)
    assert rsa.uniform(size).mean().tensor.tolist() == [1.5, 10]
    with pytest.raises(rsa.ModelError, match="not numbers"):
        rsa.uniform(size).given(word=torch.tensor([0, 1])).mean()


def test_a_frame_whose_labels_fit_both_ways_must_say_which():
    said = rsa.Variable("said", state.values)
    frame = pd.DataFrame(np.tri(3), state.values, state.values)
    with pytest.raises(rsa.ModelError, match=r"rows could be 'said' or 'state'.*rename_axis"):
        rsa.tabulate(frame, said, state)
    assert rsa.tabulate(frame.rename_axis("state"), said, state).tensor.tolist() == np.tri(3).T.tolist()


def test_a_frame_is_turned_by_all_its_labels():
    said = rsa.Variable("said", [1, 2])
    assert rsa.tabulate(WIDE.set_axis([1, 2]).T, said, state).tensor.tolist() == VALUES


def test_a_batch_comes_first_in_a_tensor_wherever_the_tensor_stands():
    rows = torch.rand(3, 3, dtype=torch.float64)
    assert_close(
        rsa.tabulate({"a": rows, "b": rows}, word, state).at(word="a").tensor, rsa.tabulate(rows, state).tensor
    )
    assert_close(rsa.tabulate(rows, state).tensor, rows.T)


@pytest.mark.parametrize(
    "operation", [operator.add, operator.sub, operator.mul, operator.truediv, operator.lt, operator.ge]
)
def test_arithmetic_aligns_by_name_whether_or_not_a_scale_is_kept(operation):
    generator = torch.Generator().manual_seed(0)
    first, second = torch.randn(2, 2, 3, dtype=torch.float64, generator=generator)
    first[0, 0] = 0
    left, right = rsa.Table(first, word, state), rsa.Table(second.T, state, word)
    for table, values in ((right, second), (right.exp(), second.exp()), (state, state.table.tensor), (0.5, 0.5)):
        assert_close(operation(left, table).to_tensor(word), operation(first, values).double())
        assert_close(operation(table, left.exp()).to_tensor(word), operation(values, first.exp()).double())


@pytest.mark.parametrize("exponent", [1, 2, 3, 4, -1, 0.5])
def test_powers(exponent):
    base = torch.tensor([0.5 if exponent in (-1, 0.5) else -0.5, 2.0, 0 if exponent >= 1 else 3], requires_grad=True)
    ours, expected = (rsa.Table(base, state) ** exponent).tensor, base**exponent
    assert_close(ours, expected)
    assert_close(*(torch.autograd.grad(result.sum(), base) for result in (ours, expected)))


def test_sums_keep_numbers_beyond_floating_point():
    total = (rsa.tabulate([-5000, -5000, -np.inf], state).exp() + (-5000 + 0 * state).exp()).sum(state)
    assert float(total.log()) == pytest.approx(-5000 + np.log(5))


def test_entries_are_picked_by_label_position_or_lookup():
    table, item = rsa.tabulate(VALUES, word, state), rsa.Variable("item", ["x", "y"])
    assert table.at(word="b").tensor.tolist() == VALUES[1]
    assert table.at(word=torch.tensor([0, 1]), state=torch.tensor([0, 0])).tensor.tolist() == [1, 0]
    assert table.at(state=item.map({"x": 2, "y": 1})).to_tensor(item).tolist() == [[0, 1], [1, 0]]
