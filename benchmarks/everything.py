"""Every feature through Python and the command line, on a small input, a usual one, and one ten times larger.

Each measurement is a fresh process. The Python time leaves out imports; the command's is the whole wait, with
start-up, reading, leave-one-out, checks, figures and files. Memory is the larger of the two peaks. A job that takes
over five minutes is stopped, and shown as inf.

    python benchmarks/everything.py [WORD ...]    only the jobs whose names hold one of the words
"""

import math
import os
import runpy
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Timer

import numpy as np
import pandas as pd
from harness import print_table

import rsa_pyro as rsa
from rsa_pyro.learning import Experiment
from rsa_pyro.suite import MODELS, ReferenceGame

MOST_SECONDS = 300
COLOURS, SHAPES = ["red", "blue", "green", "gold", "gray", "purple"], ["circle", "square", "star", "cross"]
OWN_MODEL = str(Path(__file__).resolve().parents[1] / "models" / "price_estimates.py")
RIVALS = {"pragmatic": ReferenceGame(), "literal": ReferenceGame(depth=0)}


@dataclass(frozen=True)
class Job:
    name: str
    size: str
    call: Callable[[], object]
    command: list[object]
    write_inputs: Callable[[], object] = lambda: None
    has_folder: bool = True


def displays(count: int) -> pd.DataFrame:
    """A speaker's and a listener's trial on each of some random displays of three to five objects."""
    rng, rows = np.random.default_rng(count), []
    for _ in range(count):
        objects = [
            f"{rng.choice(COLOURS[: rng.integers(2, 7)])} {rng.choice(SHAPES)}" for _ in range(rng.integers(3, 6))
        ]
        rows += [("speaker", "|".join(objects), objects[0]), ("listener", "|".join(objects), objects[1].split()[0])]
    return pd.DataFrame(rows, columns=["role", "objects", "prompt"])


def write_trials(count: int, participants: int, **settings: object) -> None:
    displays(count).to_csv("design.csv", index=False)
    settings = {"participants": participants, "fix": {"alpha": 2, "lapse": 0.1}, **settings}
    rsa.simulate(ReferenceGame(), "design.csv", **settings).trials.to_csv("trials.csv", index=False)


def write_fits(count: int) -> None:
    write_trials(count, 30)
    for name, model in RIVALS.items():
        Path(name).mkdir()
        rsa.fit(model, "trials.csv").save(f"{name}/posterior.nc")


def write_copies(name: str, copies: int, columns: list[str]) -> None:
    """A model's example, repeated with a new suffix on every word of these columns."""
    for table, source in example_tables(name).items():
        frame = pd.read_csv(source, dtype=str, keep_default_na=False)
        renamed = (
            frame.assign(
                **{c: frame[c].str.replace(r"([^ |]+)", rf"\g<1>-{n}", regex=True) for c in columns if c in frame}
            )
            for n in range(copies)
        )
        pd.concat(renamed).to_csv(f"{table}.csv", index=False)


def example_tables(name: str) -> dict[str, str]:
    data = MODELS[name].example().data
    return data if isinstance(data, dict) else {"trials": data}


def write_corpus(rounds: int) -> None:
    rng = np.random.default_rng(0)
    contexts = [rng.choice(COLOURS, 3, replace=False) for _ in range(rounds)]
    said = [f"{rng.choice(['the', 'it is', 'pick the'])} {context[0]} one" for context in contexts]
    pd.DataFrame({"utterance": said, "objects": map("|".join, contexts), "target": 0}).to_csv("corpus.csv", index=False)


def write_network(rounds: int) -> None:
    write_corpus(rounds)
    run_process(["-m", "rsa_pyro.cli", "neural", "train", "corpus.csv", "--out", "network"])


def write_guesses(trials: int) -> None:
    example = runpy.run_path(OWN_MODEL)["example"]().data
    example.sample(trials, replace=True, random_state=0).to_csv("trials.csv", index=False)


def fit_and_check(model: rsa.Model, data: object, **settings: object) -> None:
    fit = rsa.fit(model, data, **settings)
    fit.loo()
    fit.check()


def reference_jobs(n: int) -> Iterator[Job]:
    size, game = f"{n:,} displays", ReferenceGame()
    planned = ["reference-game", "design.csv", "--participants", 30]

    def trials() -> None:
        write_trials(n, 30)

    yield Job(
        "fit reference-game",
        f"{size}, {60 * n:,} trials",
        lambda: fit_and_check(game, "trials.csv"),
        ["fit", "reference-game", "trials.csv"],
        trials,
    )
    yield Job(
        "fit with 10-fold cross-validation",
        size,
        lambda: rsa.fit(game, "trials.csv").cross_validate("participant"),
        ["fit", "reference-game", "trials.csv", "--cross-validate", "participant"],
        trials,
    )
    yield Job(
        "compare",
        size,
        lambda: rsa.compare({name: rsa.load(name) for name in RIVALS}),
        ["compare", *RIVALS],
        lambda: write_fits(n),
    )
    yield Job(
        "predict",
        size,
        lambda: rsa.load("pragmatic", game).predict("design.csv"),
        ["predict", "pragmatic", "design.csv"],
        lambda: write_fits(n),
    )
    yield Job(
        "simulate", size, lambda: rsa.simulate(game, "design.csv", participants=30), ["simulate", *planned], trials
    )


def planning_jobs(n: int) -> Iterator[Job]:
    size, asked = f"{n:,} displays", ["reference-game", "design.csv", "--variant", "pragmatic,literal"]

    def design() -> None:
        displays(n).to_csv("design.csv", index=False)

    yield Job(
        "recover, 2 × 200 data sets",
        size,
        lambda: rsa.recover(RIVALS, "design.csv", participants=30),
        ["recover", *asked, "--participants", 30],
        design,
    )
    yield Job(
        "design, with sample size",
        size,
        lambda: rsa.sample_size(RIVALS, rsa.design(RIVALS, "design.csv", by="objects").best(4)),
        ["design", *asked, "--by", "objects"],
        design,
    )


def family_job(name: str, copies: int, columns: list[str]) -> Job:
    files = {table: f"{table}.csv" for table in example_tables(name)}
    tables = [part for table, file in files.items() for part in ("--table", f"{table}={file}")]
    return Job(
        f"fit {name}",
        f"example × {copies}",
        lambda: fit_and_check(MODELS[name](), files),
        ["fit", name, *tables],
        lambda: write_copies(name, copies, columns),
    )


def other_jobs(step: int) -> Iterator[Job]:
    people, runs, rounds, cells = (
        (10, 50, 500)[step],
        (10, 100, 1000)[step],
        (100, 1500, 15_000)[step],
        (1, 2, 20)[step],
    )
    vary = {"vary": {"alpha": "participant"}}
    yield Job(
        "fit with varying alpha",
        f"{people} participants",
        lambda: fit_and_check(ReferenceGame(), "trials.csv", **vary),
        ["fit", "reference-game", "trials.csv", "--vary", "alpha=participant"],
        lambda: write_trials(6, people, **vary),
    )
    yield Job(
        "fit a mixture of depths",
        f"{people} participants",
        lambda: fit_and_check(ReferenceGame(mixture=True), "trials.csv"),
        ["fit", "reference-game", "trials.csv", "--set", "mixture=true"],
        lambda: write_trials(6, people),
    )
    guesses = (400, 10_000, 100_000)[step]
    yield Job(
        "fit a model file",
        f"{guesses:,} trials",
        lambda: fit_and_check(runpy.run_path(OWN_MODEL)["pragmatic"], "trials.csv"),
        ["fit", OWN_MODEL, "trials.csv"],
        lambda: write_guesses(guesses),
    )
    yield Job(
        "learn, a pair",
        f"{runs // 2:,} runs",
        lambda: Experiment(setting="pair", runs=runs // 2).run(),
        ["learn", "--setting", "pair", "--runs", runs // 2],
    )
    yield Job("learn, one listener", f"{runs:,} runs", lambda: Experiment(runs=runs).run(), ["learn", "--runs", runs])
    alphas = list(range(2, 2 + cells))
    grid = ["--grid", f"alpha={','.join(map(str, alphas))}", "--grid", "states=3", "--grid", "runs=20"]
    yield Job(
        "sweep learn",
        f"{cells} cells",
        lambda: rsa.sweep(rsa.planning.learning_job, {"alpha": alphas, "states": [3], "runs": [20]}),
        ["sweep", "learn", *grid],
    )
    yield Job(
        "neural train",
        f"{rounds:,} rounds",
        lambda: rsa.neural.train(rsa.neural.read_corpus("corpus.csv")),
        ["neural", "train", "corpus.csv"],
        lambda: write_corpus(rounds),
    )
    yield Job(
        "neural evaluate",
        f"{rounds:,} rounds",
        lambda: rsa.neural.load("network/listener.safetensors").predict(rsa.neural.read_corpus("corpus.csv")),
        ["neural", "evaluate", "network", "corpus.csv"],
        lambda: write_network(rounds),
    )
    context = [f"#{shade:06x}" for shade in np.random.default_rng(0).integers(2**24, size=(3, 10, 100)[step])]
    yield Job(
        "neural describe, by beam search",
        f"{len(context)} objects",
        lambda: rsa.neural.IncrementalSpeaker(rsa.neural.load("network/speaker.safetensors")).describe(
            context, target=0, method="beam"
        ),
        ["neural", "describe", "network", *context, "--method", "beam"],
        lambda: write_network(100),
        has_folder=False,
    )
    yield family_job("hyperbole", (1, 2, 20)[step], ["item"])
    yield family_job("soft-reference", (1, 5, 50)[step], ["objects", "target", "response", "feature"])
    yield family_job("generalization", (1, 2, 20)[step], ["property"])
    yield family_job("word-learning", (1, 2, 20)[step], ["participant"])
    # Copies multiply both the words and the objects, so six have nine times the entries of two.
    yield family_job("lexicon", (1, 2, 6)[step], ["objects", "utterances", "prompt", "response"])


def all_jobs() -> list[Job]:
    jobs = [
        job
        for step in range(3)
        for job in (*reference_jobs((3, 50, 500)[step]), *planning_jobs((3, 5, 50)[step]), *other_jobs(step))
    ]
    order = list(dict.fromkeys(job.name for job in jobs))
    return sorted(jobs, key=lambda job: order.index(job.name))


def run_process(arguments: list[object]) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    watchdog = Timer(MOST_SECONDS, process.terminate)
    watchdog.start()
    output = process.stdout.read()
    watchdog.cancel()
    _, status, usage = os.wait4(process.pid, 0)
    if time.perf_counter() - start > MOST_SECONDS:
        return math.inf, math.nan, ""
    if status:
        raise SystemExit(f"{' '.join(map(str, arguments))} failed:\n{output}")
    # Linux counts kilobytes, and macOS bytes.
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output


def main(words: list[str]) -> None:
    script, rows = Path(__file__).resolve(), []
    for number, job in enumerate(all_jobs()):
        if words and not any(word in job.name for word in words):
            continue
        with TemporaryDirectory() as folder, chdir(folder):
            # Apart, since a child's peak memory starts from its parent's.
            writer = get_context("fork").Process(target=job.write_inputs)
            writer.start()
            writer.join()
            python, python_peak, output = run_process([script, "--call", number])
            command, command_peak = python, python_peak
            if output:
                python, out = float(output.splitlines()[-1]), ["--out", "out"] * job.has_folder
                command, command_peak, _ = run_process(["-m", "rsa_pyro.cli", *job.command, *out])
        rows.append(
            {
                "Job": job.name,
                "Input": job.size,
                "Python, s": python,
                "Command, s": command,
                "Peak, MB": max(python_peak, command_peak),
            }
        )
        print(*rows[-1].values(), sep="; ", file=sys.stderr)
    print_table(rows)
    print(f"\n`rsa-pyro --help`: {run_process(['-m', 'rsa_pyro.cli', '--help'])[0]:.2f} s")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--call"]:
        call, _ = all_jobs()[int(sys.argv[2])].call, (rsa.planning, rsa.neural)
        started = time.perf_counter()
        call()
        print(time.perf_counter() - started)
    else:
        main(sys.argv[1:])
