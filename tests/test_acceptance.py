import runpy
import sys
from math import nan
from pathlib import Path

import pandas as pd
import pytest

run = runpy.run_path(str(Path(__file__).parent.parent / "analysis/acceptance.py"))["run"]


@pytest.mark.parametrize(
    ("method", "arguments", "code"),
    [
        ("close_to", (1.04, 1, 0.05), 0),
        ("close_to", (0.94, 1, 0.05), 1),
        ("close_to", (nan, 1, 0.05), 1),
        ("at_least", (2, 1), 0),
        ("at_least", (0, 1), 1),
        ("at_most", (0, 1), 0),
        ("at_most", (2, 1), 1),
        ("holds", (False,), 1),
        ("report", (5, 1), 0),
    ],
)
def test_exits_1_only_when_a_row_is_out(method, arguments, code, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["study.py", "--out", str(tmp_path)])
    with pytest.raises(SystemExit) as ended:
        run(lambda study: getattr(study, method)("x", *arguments))
    assert ended.value.code == code
    assert list(pd.read_csv(tmp_path / "results.csv"))[:4] == ["quantity", "value", "reference", "tolerance"]
