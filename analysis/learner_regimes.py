"""What Ohmer, König and Franke (2020) left open: when do pragmatic learners gain a mutual exclusivity (ME) bias?

Starting from their first experiment (10 states, the last withheld, alpha 5, depth 1, REINFORCE, Adam at 0.001), this
varies alpha, depth, the gradient estimator, the kinds in a pair, and the number of states up to 100. Each figure shows
the ME index, the final reward and the epochs to 90% reward, with 95% bootstrap intervals over runs. A dotted
interval reaches past the end of training.
"""

from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from acceptance import Study, run

from rsa_pyro.planning import learning_job, sweep
from rsa_pyro.plots.planning import plot_sweep

MEASURES = ["me_index", "reward", "epochs_to_90"]
KINDS = ["literal", "pragmatic"]
RUNS = {3: 32, 10: 32, 30: 8, 100: 6}
PAPER = {"states": 10, "learners": "pragmatic", "alpha": 5, "depth": 1, "estimator": "reinforce", "lr": 0.001}
SINGLE, PAIR = PAPER | {"setting": "single", "epochs": 100}, PAPER | {"setting": "pair", "epochs": 500}
# At the paper's rate a pair with 30 states already takes over 600 epochs, so sizes are also run at ten times that rate.
SIZES = [
    (SINGLE | {"epochs": 300}, [3, 10, 30, 100]),
    (PAIR | {"epochs": 1000}, [3, 10, 30]),
    (SINGLE | {"epochs": 100, "lr": 0.01}, [3, 10, 30, 100]),
    (PAIR | {"epochs": 200, "lr": 0.01}, [3, 10, 30, 100]),
]


def in_both_settings(**varied: list) -> list[dict]:
    return [SINGLE | varied, PAIR | varied]


# By the setting on each figure's x axis.
GRIDS = {
    "alpha": in_both_settings(alpha=[1, 2, 5, 10, 20]),
    "depth": in_both_settings(depth=[1, 2, 3]),
    "estimator": in_both_settings(estimator=["reinforce", "baseline", "leave-one-out", "exact"], learners=KINDS),
    "learners": [PAIR | {"learners": [*KINDS, "literal-pragmatic", "pragmatic-literal"]}],
    "states": [base | {"states": states, "learners": KINDS} for base, sizes in SIZES for states in sizes],
}


def analyse(study: Study) -> None:
    options = study.options
    with TemporaryDirectory() as scratch:
        for varied, grids in GRIDS.items():
            # Each cell is too short to repay compiling.
            sized = [grid | {"runs": RUNS[grid["states"]] * options.times, "compile": False} for grid in grids]
            table = sweep(
                learning_job,
                sized,
                folder=options.cells or scratch,
                workers=options.workers,
                scheduler=options.scheduler,
                progress=lambda _, done, total, varied=varied: study.progress(f"Varying {varied}", done, total),
            ).table.drop(columns=["compile", "trained"])
            lines = [name for name in ("setting", "learners", "lr") if name != varied and table[name].nunique() > 1]
            study.table(varied, table)
            study.figure(varied, plot_sweep(table, varied, MEASURES, lines))
            for row in table.to_dict("records"):
                cell = ", ".join([f"{varied} {row[varied]}", *(str(row[name]) for name in lines)])
                study.report(f"ME index: {cell}", row["me_index"])
                study.report(f"epochs to 90%: {cell}", row["epochs_to_90"])
            if varied == "learners":
                index = table.set_index("learners")["me_index"]
                study.close_to("ME index of literal pairs, as published", index["literal"], -0.11, 0.01)


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("--times", type=int, default=1, metavar="K", help="K times as many runs")
    parser.add_argument("--cells", type=Path, metavar="DIR", help="keep finished cells here, so that a rerun resumes")
    parser.add_argument("--workers", type=int, metavar="W", help="local processes (default: one for each core)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


if __name__ == "__main__":
    run(analyse, __doc__, add_options)
