"""What the benchmarks share: a timer, a way to run a peer in its own environment, and a Markdown table."""

import json
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = Path(__file__).parent.parent / ".venv-peers" / "bin" / "python"


def best_seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall-clock time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def run_peer(script: str, request: object = None) -> Any:
    """Run benchmarks/peers/SCRIPT, which reads JSON from its standard input and prints JSON as its last line."""
    if not PEER_PYTHON.exists():
        raise SystemExit(
            "The peers' environment is missing. Create it with Python 3.12 or later:\n"
            "  python3.12 -m venv .venv-peers && .venv-peers/bin/pip install -r benchmarks/peers/requirements.txt"
        )
    done = subprocess.run(
        [PEER_PYTHON, PEERS / script], input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print rows as a Markdown table, with floats to three significant figures."""

    def text(cell: object) -> str:
        return f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else str(cell)

    columns = list(rows[0])
    for cells in [columns, ["---"] * len(columns), *([text(row[name]) for name in columns] for row in rows)]:
        print("| " + " | ".join(cells) + " |")
