"""What every study's script shares: its options, its table of results beside the published ones, and its exit code.

```
def analyse(study: Study) -> None:
    study.close_to("alpha, posterior mean", 2.61, reference=2.63, tolerance=0.05)
    study.figure("posterior", plot_posterior(draws))

if __name__ == "__main__":
    run(analyse, __doc__)
```
"""

import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import nan
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from rsa_pyro.errors import InputError, RSAError
from rsa_pyro.progress import Progress
from rsa_pyro.report.folder import results_folder, write_csv
from rsa_pyro.report.terminal import print_table, progress_bar, say

COLUMNS = ["quantity", "value", "reference", "tolerance", "rule", "verdict"]


@dataclass
class Study:
    """Collects one study's rows, figures and tables. A value that is NaN fails every requirement."""

    folder: Path
    options: Namespace
    progress: Progress
    rows: list[tuple[str, float, float, float, str, str]] = field(default_factory=list)

    def _require(self, quantity: str, value: float, reference: float, tolerance: float, rule: str, holds: bool) -> None:
        self.rows.append((quantity, float(value), float(reference), float(tolerance), rule, "ok" if holds else "OUT"))

    def close_to(self, quantity: str, value: float, reference: float, tolerance: float) -> None:
        self._require(quantity, value, reference, tolerance, "within", abs(value - reference) <= tolerance)

    def at_least(self, quantity: str, value: float, bound: float) -> None:
        self._require(quantity, value, bound, nan, "at least", value >= bound)

    def at_most(self, quantity: str, value: float, bound: float) -> None:
        self._require(quantity, value, bound, nan, "at most", value <= bound)

    def holds(self, claim: str, is_true: bool) -> None:
        """A yes-or-no requirement, such as an ordering; it is stored as 1 or 0."""
        self.close_to(claim, float(bool(is_true)), 1, 0)

    def report(self, quantity: str, value: float, reference: float = nan) -> None:
        """A number that is shown, perhaps beside a published one, and not judged."""
        self.rows.append((quantity, float(value), float(reference), nan, "reported", ""))

    def figure(self, name: str, figure: Figure, title: str = "") -> None:
        if title:
            figure.suptitle(title)
        figure.savefig(self.folder / f"{name}.png")

    def table(self, name: str, frame: pd.DataFrame) -> None:
        write_csv(frame, self.folder / f"{name}.csv")


def run(
    analyse: Callable[[Study], None],
    description: str | None = None,
    add_options: Callable[[ArgumentParser], object] | None = None,
) -> None:
    """Run a study from the command line. Exit 1 if a row is out, and 2 on a mistake in the input."""
    parser = ArgumentParser(description=description, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="folder for results.csv and figures")
    parser.add_argument("--force", action="store_true", help="replace earlier results in DIR")
    if add_options:
        add_options(parser)
    options = parser.parse_args()
    try:
        with results_folder(options.out, force=options.force, writes=["results.csv"]) as staged:
            with progress_bar() as progress:
                study = Study(staged, options, progress)
                analyse(study)
            results = pd.DataFrame(study.rows, columns=COLUMNS)
            study.table("results", results)
    except RSAError as error:
        parser.exit(2 if isinstance(error, InputError) else 1, f"Error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "\nInterrupted.\n")
    print_table(results, digits=4)
    n_ok, n_out = ((results["verdict"] == verdict).sum() for verdict in ("ok", "OUT"))
    say(f"{n_ok} of {n_ok + n_out} requirements hold. Results and figures are in {options.out}")
    sys.exit(1 if n_out else 0)
