import pytest
import torch
from scipy import stats

from rsa_pyro.engine import batching
from rsa_pyro.engine.batching import Batched
from rsa_pyro.engine.compiling import has_compiler

MATRIX = torch.arange(20, dtype=torch.float64).view(4, 5).sin()
INDEX = torch.tensor([[2, 0, 0, 1], [1, 1, 2, 0]])


def writes_through_views(x):
    table = torch.zeros(3, 4, dtype=x.dtype)
    row = table[1]
    table[1:, 0] = x[0, :2]
    table[:, 3] += x[1, 1]
    table.mul_(2)
    return table.sum(0) + row


def writes_under_a_mask(x):
    x = x.clone()
    x[x > 0.5] = 0
    x[torch.tensor([0, 2])] = x[1] * 3
    return x


FUNCTIONS = [
    lambda x: x * MATRIX[:3, :4] + x[0] - x[1, 2] ** 2 / 3,
    lambda x: torch.where(x > 0.5, x, -1.0).clamp(min=-0.5).masked_fill(INDEX[0] == 0, 2),
    lambda x: x.sum() + x.mean(-1, keepdim=True) + x.amax((0, 1)) + x.logsumexp(0) + x.max() + x.min(0).values,
    lambda x: x[0, 0].sum() + x[:1].sum(0) + (x > 0.2).all(0) + (x > 0.9).any() + (x > 0.5).sum(1, keepdim=True),
    lambda x: x.softmax(0) * x.log_softmax(-1).cumsum(-1) + x.prod(0) + x.std(),
    lambda x: x.T.reshape(2, 6)[:, None].expand(2, 5, 6).permute(2, 0, 1).transpose(-1, 0)[1:, :, ::2].squeeze(),
    lambda x: torch.cat([x, MATRIX[:3], x.flip(0)], -1) + torch.stack([*x.unbind(-1), MATRIX[0, :3]], -1).sum(),
    lambda x: x[INDEX, 1] + x.gather(0, INDEX) + x.index_select(1, INDEX[1])[:2] + x[:, INDEX[0]][1:],
    lambda x: x.gather(1, x.argmax(1, keepdim=True)) + x.sort(1).values + MATRIX[0][x.argmin(1)].sum(),
    lambda x: (x @ MATRIX).sum(1) + (MATRIX.T @ x.T)[0] + x @ x[0] + x @ MATRIX[:, 0] + (x @ x.T)[1] + x[0] @ x[1],
    lambda x: torch.einsum("bi,bij->bj", x, MATRIX.expand(3, 4, 5)) + torch.einsum("bi,bj->j", x, x @ MATRIX),
    lambda x: torch.zeros(3, 4, dtype=x.dtype).index_add(0, INDEX[0, :3], x).scatter_add(0, INDEX, x[:2]),
    lambda x: torch.nn.functional.logsigmoid(x) + torch.nn.functional.softplus(x) + x.lgamma() + x.xlogy(x[0]),
    lambda x: torch.linalg.cholesky(x @ x.T + torch.eye(3)),
    lambda x: x[x[0].argmax() // 2] + MATRIX[x[1].argmin()][:4],
    writes_through_views,
    writes_under_a_mask,
]


def rows(n):
    return torch.rand(n, 3, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("device", ["cpu", *["cuda"][: torch.cuda.is_available()]])
def test_values_and_gradients_equal_a_loop(function, device, monkeypatch):
    def both(row):
        x = row["x"].detach().requires_grad_()
        value = function(x)
        return {"value": value.detach(), "gradient": torch.autograd.grad(value.sin().sum(), x)[0]}

    monkeypatch.setattr(batching, "CHUNK_ELEMENTS", 1)  # several chunks, the last of one row
    expected = [both({"x": x}) for x in rows(33)]
    batched = Batched(both, device)
    batched({"x": rows(2)})
    monkeypatch.delattr(Batched, "_loop")
    for name, result in batched({"x": rows(33)}).items():
        torch.testing.assert_close(result, torch.stack([each[name] for each in expected]))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x[0, 0] > 0.5 else -x if x[0, 1] > 0.5 else 2 * x,
        lambda x: sum(x if value > 0.5 else -x / 3 for value in x.flatten()),
        lambda x: x * x[0, 0].item(),
        lambda x: x * (x.numpy().max() < 0.999),
        lambda x: torch.tensor([x[0, 0], 1.0]),
        lambda x: x[x > 0.5].sum(),
    ],
)
def test_branches_and_escapes_equal_a_loop(function):
    result = Batched(lambda row: {"y": function(row["x"])})({"x": rows(200)})["y"]
    torch.testing.assert_close(result, torch.stack([function(x) for x in rows(200)]))


def test_a_failed_check_raises_the_functions_own_error():
    def checked(row):
        if (row["x"] < 0).any():
            raise ValueError(f"{row['x'].item():g} is negative")
        return {"root": row["x"].sqrt()}

    with pytest.raises(ValueError, match="-3 is negative"):
        Batched(checked)({"x": torch.tensor([1.0, -3.0, 4.0])})


def test_every_row_gets_its_own_random_numbers():
    def draw(row):
        return {"normal": row["x"] + torch.empty(2).normal_(), "uniform": torch.rand(())}

    with torch.random.fork_rng():
        torch.manual_seed(0)
        batched = Batched(draw)
        drawn = batched({"x": torch.zeros(2000)})
    assert batched.players
    assert stats.kstest(drawn["normal"].flatten(), "norm").pvalue > 0.001
    assert stats.kstest(drawn["uniform"], "uniform").pvalue > 0.001


@pytest.mark.slow
def test_a_compiled_tape_gives_the_loops_results_on_every_branch():
    def one(row):
        shares = row["x"].log_softmax(0)[torch.tensor([2, 0, 2])]
        return {"y": shares.sum() if row["x"][0] > 0 else shares.exp().sum()}

    inputs = {"x": torch.randn(21, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))}
    batched = Batched(one)
    batched(inputs)
    assert not batched.compile_if_repaid(inputs, rows=1000)
    assert batched.compile_if_repaid(inputs, rows=1e13) == has_compiler()
    torch.testing.assert_close(batched(inputs)["y"], torch.stack([one({"x": x})["y"] for x in inputs["x"]]))
