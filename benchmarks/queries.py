"""Exact queries beside memo, at equal precision: the time to a first answer, and per call after that.

Each first answer is timed in a fresh process with its library loaded, from defining the model to holding the array.
A repeated call takes α as an argument. For the two large models it takes the lexicon or the priors too, so
that nothing can be worked out in advance. memo is timed as it comes and inside one more `jax.jit`; ours under
`rsa.jit`, without and with compiling.
"""

import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from runpy import run_path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from harness import print_table, run_peer

import rsa_pyro as rsa

MODELS = Path(__file__).parent.parent / "models"
ALPHA = 2.0
# The model's file: its agent, the variable asked about, and the order of the answer's axes.
TEXTBOOK = {
    "reference_game": ("listener", "thing", ["word"]),
    "scalar_implicature": ("listener", "red", ["word"]),
    "hyperbole": ("listener", "price", ["word"]),
    "scope_ambiguity": ("second_speaker", "word", ["jumped"]),
    "vague_adjective": ("listener", "price", ["word"]),
    "lexical_uncertainty": ("listener", "knows", ["word"]),
    "politeness": ("second_speaker", "word", ["hearts", "phi"]),
}
LARGE = {"lexicon": "1,000 × 1,000 lexicon, depth 3", "threshold": "200 states × 200 thresholds × 100 items"}


def inputs(case: str) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    if case == "lexicon":
        return {"lexicon": (rng.random((1000, 1000)) < 0.3).astype(np.float32)}
    if case == "threshold":
        centre, width = rng.uniform([[50], [30]], [[150], [60]], (2, 100))[..., None]
        return {"priors": np.exp(-(((np.arange(200) - centre) / width) ** 2) / 2).astype(np.float32)}
    return {}


def define(case: str) -> Callable[..., torch.Tensor]:
    if case in TEXTBOOK:
        name, asked, given = TEXTBOOK[case]
        agent = run_path(str(MODELS / f"{case}.py"))[name]
        return lambda alpha: agent(alpha).marginal(asked).to_tensor(*given)
    return lexicon_model() if case == "lexicon" else threshold_model()


def lexicon_model() -> Callable[..., torch.Tensor]:
    word, state = rsa.Variable("word", range(1000)), rsa.Variable("state", range(1000))

    def query(alpha: float, lexicon: torch.Tensor) -> torch.Tensor:
        L0 = rsa.LiteralListener(rsa.tabulate(lexicon, word, state), hears=word, prior=state)
        return rsa.recurse(L0, 3, prior=state, alpha=alpha).to_tensor(word, state)

    return query


def threshold_model() -> Callable[..., torch.Tensor]:
    state, theta = rsa.Variable("state", range(200)), rsa.Variable("theta", range(200))
    word, item = rsa.Variable("word", ["tall", "silence"]), rsa.Variable("item", range(100))
    meaning = rsa.tabulate({"tall": state >= theta, "silence": True}, word).to(torch.float32)
    cost, flat = rsa.tabulate([1, 0], word).to(torch.float32), rsa.uniform(theta).to(torch.float32)

    def query(alpha: float, priors: torch.Tensor) -> torch.Tensor:
        prior = rsa.prior(state, priors, given=item)
        S1 = rsa.Speaker(rsa.LiteralListener(meaning, hears=word, prior=prior), alpha=alpha, cost=cost)
        return rsa.Listener(S1, prior=prior * flat).marginal(state).to_tensor(word, item, state)

    return query


def first_answer(case: str) -> float:
    arrays = [torch.tensor(array) for array in inputs(case).values()]
    rsa.uniform(rsa.Variable("loaded", [0, 1]))
    start = time.perf_counter()
    define(case)(ALPHA, *arrays)
    return time.perf_counter() - start


def seconds_per_call(call: Callable[[], object]) -> float:
    timer = timeit.Timer(call)
    calls = max(1, int(0.1 / min(timer.repeat(3, 1))))
    return min(timer.repeat(5, calls)) / calls


def compare(case: str, first: float, folder: Path) -> dict[str, object]:
    double, files = case in TEXTBOOK, {"inputs": str(folder / "inputs.npz"), "answer": str(folder / "answer.npy")}
    np.savez(files["inputs"], **inputs(case))
    peer = run_peer("queries_memo.py", {"case": case, "double": double, "alpha": ALPHA, **files})
    expected, arrays = np.load(files["answer"]), [torch.tensor(array) for array in inputs(case).values()]
    query, ours = define(case), {}
    for mode, function in {"plain": query, "jit": rsa.jit(query), "compiled": rsa.jit(query, compile=True)}.items():
        function(ALPHA + 1, *arrays)
        np.testing.assert_allclose(function(ALPHA, *arrays), expected, atol=1e-9 if double else 1e-5, rtol=0)
        assert function(ALPHA, *arrays).numpy().dtype == expected.dtype
        ours[mode] = seconds_per_call(lambda function=function: function(ALPHA, *arrays))
    best = min(ours.values())
    return {
        "Model": f"{LARGE.get(case, case.replace('_', ' '))} ({expected.dtype})",
        "First answer, ms": 1e3 * first,
        "memo's": 1e3 * peer["first"],
        "Sooner by": peer["first"] / first,
        **{f"Repeated, {mode}, ms": 1e3 * seconds for mode, seconds in ours.items()},
        "memo": 1e3 * peer["again"],
        "memo in jax.jit": 1e3 * peer["again_jitted"],
        "Faster than memo by": peer["again"] / best,
        "Than in jax.jit": peer["again_jitted"] / best,
    }


if __name__ == "__main__":
    cases = sys.argv[1:] or [*TEXTBOOK, *LARGE]
    context = get_context("forkserver")
    context.set_forkserver_preload(["rsa_pyro.core"])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        firsts = list(pool.map(first_answer, cases))
    with TemporaryDirectory() as scratch:
        print_table([compare(case, first, Path(scratch)) for case, first in zip(cases, firsts, strict=True)])
