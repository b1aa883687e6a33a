"""The models that benchmarks/fitting.py times. Each module has CASES, a dict of names to functions giving a Case."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    model: Any
    data: Any
    peer: str
    """The same model for NumPyro, as "module:function" in peers/fitting_models/."""
    peer_data: dict[str, Any]
    """That function's arguments. Arrays arrive as NumPy arrays."""
    settings: dict[str, Any] = field(default_factory=dict)
    """`priors`, `fix` and `vary`, as `rsa.fit` takes them."""
    nuts: dict[str, Any] = field(default_factory=dict)
    """Whichever of `warm_up`, `draws` (in all) and NUTS's own options suit this model better than the defaults."""
