"""Where a row came from, for error messages."""

from collections.abc import Hashable

import pandas as pd

ROW = "row"


def source_name(frame: pd.DataFrame) -> str:
    return frame.attrs.get("source", "the DataFrame")


def locate(frame: pd.DataFrame, index: Hashable) -> str:
    """Name the row with that index label: `trials.csv, row 7`, or `the DataFrame, index 7` for a user's own."""
    # A frame keeps its attrs through `reset_index`, after which its labels are no longer the file's rows.
    unit = ROW if frame.index.name == ROW else "index"
    return f"{source_name(frame)}, {unit} {index}"
