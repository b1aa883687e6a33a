"""Tables as pandas and xarray objects, as text and as figures."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from torch import Tensor

    from rsa_pyro.core.axes import Axes


class Displayable:
    name: str
    variables: Axes

    @property
    def tensor(self) -> Tensor:
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        """A tidy data frame: a column for each variable, and the entry in `value`."""
        values = self.tensor.detach().cpu().numpy()
        positions = dict(zip(self.variables, np.indices(values.shape).reshape(values.ndim, -1), strict=False))
        columns = {v.name: v.lookup.labels[tuple(positions[axis] for axis in v.lookup.variables)] for v in positions}
        return pd.DataFrame({**columns, "value": values.ravel()}).dropna(subset=list(columns)).infer_objects()

    def __repr__(self) -> str:
        return f"{self.name}\n{self.to_frame()}"
