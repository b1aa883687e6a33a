import random

import pytest
import torch

import rsa_pyro as rsa
from rsa_pyro.engine import UntraceableError, compiling, trace, trace_loop

STATE, WORD = rsa.Variable("state", range(3)), rsa.Variable("word", range(4))


def listener_and_gradient(inputs):
    lexicon = inputs["lexicon"].detach().requires_grad_()
    literal = rsa.LiteralListener(rsa.Table(lexicon, STATE, WORD), hears=WORD, prior=rsa.prior(STATE, [1, 2, 3]))
    table = rsa.Listener(rsa.Speaker(literal, alpha=inputs["alpha"]), prior=STATE).tensor
    return {"table": table.detach(), "gradient": torch.autograd.grad(table[0, 1].log(), lexicon)[0]}


def inputs(seed):
    lexicon = torch.rand(3, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    lexicon[1 + seed % 2, seed % 4] = 0
    return {"lexicon": lexicon, "alpha": torch.tensor(1.0 + seed, dtype=torch.float64)}


@pytest.fixture(params=["traced", pytest.param("compiled", marks=pytest.mark.slow)])
def finish(request):
    if request.param == "traced":
        return lambda program: program
    if not compiling.has_compiler():
        pytest.skip("needs a C++ compiler")

    def compiled(program):
        program = program.compile()
        assert program.compiled
        return program

    return compiled


def test_a_program_gives_the_functions_values_and_errors_without_calling_it(finish):
    calls = []
    program = finish(trace(lambda x: calls.append(x) or listener_and_gradient(x), inputs(0)))
    for seed in range(1, 5):
        torch.testing.assert_close(program(inputs(seed)), listener_and_gradient(inputs(seed)))
    assert len(calls) == 1
    with pytest.raises(rsa.ModelError, match="negative"):
        program(inputs(1) | {"lexicon": -inputs(1)["lexicon"]})


def test_rewritten_operations_keep_their_meaning(finish):
    def function(x, index):
        y = x.clone()
        y[0] *= 2
        sums = [y.cumsum(0), y.t().cumsum(-1), y.cumsum(1), x.flatten()[:3].cumsum(0)]
        return *sums, y.gather(0, index), y.t().gather(-1, index.t()), x**7, (index + 1) ** 5, 1 - x / 3, x

    def arguments(seed):
        generator = torch.Generator().manual_seed(seed)
        return torch.randn(5, 20, generator=generator), torch.randint(5, (7, 18), generator=generator)

    program = finish(trace(function, *arguments(0)))
    program.function = None  # Falling back on it would hide a fault.
    torch.testing.assert_close(program(*arguments(1)), function(*arguments(1)))


def test_a_loop_carries_its_state_and_notices_a_branch_in_any_step(finish):
    def step(state, row):
        return {"total": state["total"] * 0.5 + (row if row.sum() > 0 else -row), "kept": state["kept"]}

    state, rows = {"total": torch.zeros(2), "kept": torch.ones(3)}, torch.arange(1.0, 7).view(3, 2)
    program = finish(trace_loop(step, state, rows))
    for signs in ([1, 1, 1], [1, -1, 1]):
        result = program(state, rows * torch.tensor(signs)[:, None])
        assert result["total"].tolist() == [6.75, 8.5]
        assert result["kept"].tolist() == [1, 1, 1]


def test_a_random_branch_is_taken_as_often_as_in_the_function():
    def function(x):
        return x + 1 if torch.rand(()) < 0.5 else x

    results = []
    with torch.random.fork_rng():
        for each in (function, trace(function, torch.zeros(()))):
            torch.manual_seed(0)
            results.append([float(each(torch.zeros(()))) for _ in range(40)])
    assert results[0] == results[1]


def test_results_do_not_share_memory_with_constants_or_inputs():
    program, x = trace(lambda x: (x, torch.ones(2)), torch.zeros(2)), torch.zeros(2)
    for result in program(x):
        result += 5
    assert [result.tolist() for result in program(x)] == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "function", [lambda x: x * x[0].item(), lambda x: x[x > 0].sum(), lambda x: x * random.random()]
)
def test_what_would_be_baked_in_is_refused(function):
    with pytest.raises(UntraceableError):
        trace(function, torch.ones(2))


def test_another_shape_is_refused():
    with pytest.raises(rsa.ModelError, match=r"float32\[2\], not float32\[3\]"):
        trace(torch.exp, torch.ones(2))(torch.ones(3))


def test_compiling_is_decided_by_the_size_of_the_job(monkeypatch):
    monkeypatch.setattr(compiling, "has_compiler", lambda: True)
    monkeypatch.setattr(compiling, "compile_tape", lambda *_: None)
    program = trace(listener_and_gradient, inputs(0))
    assert not program.compile_if_repaid(100).compiled
    assert program.compile_if_repaid(10**7).compiled


@pytest.mark.parametrize(("stage", "kind"), [("compile_tape", RuntimeError), ("has_compiler", PermissionError)])
def test_a_failing_compiler_leaves_a_working_program(stage, kind, monkeypatch):
    def fail(*_):
        raise kind("Python.h: No such file")

    monkeypatch.setattr(compiling, "has_compiler", lambda: True)
    monkeypatch.setattr(compiling, stage, fail)
    with pytest.warns(UserWarning, match="Python.h"):
        program = trace(torch.neg, torch.ones(2)).compile()
    assert not program.compiled
    assert program(torch.ones(2)).tolist() == [-1, -1]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["cache", "elsewhere"])
def test_a_broken_library_is_dropped_from_the_compile_cache_only(folder, tmp_path, monkeypatch):
    from torch._inductor.exc import InductorError

    (library := tmp_path / folder / "step.so").parent.mkdir()
    library.touch()

    def fail(*_, **__):
        raise InductorError(ImportError("file too short", path=str(library)), None)

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(compiling, "has_compiler", lambda: True)
    monkeypatch.setattr("torch._inductor.compile_fx.compile_fx", fail)
    with pytest.warns(UserWarning, match="too short"):
        trace(torch.neg, torch.ones(37)).compile()
    assert library.exists() == (folder == "elsewhere")
