"""A linear map under which the posterior is about standard normal, fitted to draws and their gradients.

For a Gaussian the covariance of the gradients is the inverse of the covariance of the draws. Their geometric mean is
then exact after very few draws, and unlike a Laplace approximation it needs no mode, which a funnel lacks
(Seyboldt, Carlson and Carpenter's Fisher-divergence preconditioner).
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Metric:
    """A scale for each axis, after a stretch along a few orthonormal directions."""

    scale: Tensor
    directions: Tensor  # (dimension, rank)
    stretch: Tensor

    @classmethod
    def diagonal(cls, scale: Tensor) -> "Metric":
        return cls(scale, torch.zeros(len(scale), 0), torch.zeros(0))

    @classmethod
    def fit(cls, points: Tensor, gradients: Tensor, *, correlated: bool = True) -> "Metric":
        scale = (points.std(0) / gradients.std(0)).sqrt()
        scale = torch.where(scale.isfinite() & (scale > 0), scale, points.std(0).clamp(min=1e-8))
        if not correlated:
            return cls.diagonal(scale)
        n, dimension = points.shape
        x, g = (points - points.mean(0)) / scale, (gradients - gradients.mean(0)) * scale
        basis = torch.linalg.qr(torch.cat([x, g]).T).Q if 2 * n < dimension else torch.eye(dimension)
        ridge = torch.eye(basis.shape[1]) * 0.05 * dimension / n
        of_x, of_g = (part.T @ part / n + ridge for part in (x @ basis, g @ basis))
        # The covariance S solves S of_g S = of_x.
        factor = torch.linalg.cholesky(of_g)
        values, vectors = torch.linalg.eigh(factor.T @ of_x @ factor)
        half = torch.linalg.solve_triangular(factor.T, vectors * values.clamp(min=1e-20) ** 0.25, upper=True)
        variances, directions = torch.linalg.eigh(half @ half.T)
        stretch = variances.clamp(min=1e-20).sqrt()
        # Smaller stretches arise by chance.
        notable = torch.maximum(stretch, 1 / stretch) > 1 + 0.9 * (dimension / n) ** 0.5
        directions, stretch = basis @ directions[:, notable], stretch[notable]
        # A parameter with a long flat tail spreads further than its gradients say, and would be the last to mix.
        excess = x.std(0) / (1 + directions.square() @ (stretch.square() - 1)).sqrt()
        return cls(scale * (excess / 1.15).clamp(min=1).sqrt(), directions, stretch)

    def _stretched(self, x: Tensor, by: Callable[[Tensor], Tensor]) -> Tensor:
        return torch.addmm(x, x @ self.directions * (by(self.stretch) - 1), self.directions.T)

    def colour(self, white: Tensor) -> Tensor:
        """From the standard space to the posterior's."""
        return self._stretched(white, torch.clone) * self.scale

    def whiten(self, x: Tensor) -> Tensor:
        return self._stretched(x / self.scale, torch.reciprocal)

    def pull_back(self, gradient: Tensor) -> Tensor:
        """A gradient in the standard space."""
        return self._stretched(gradient * self.scale, torch.clone)

    @property
    def log_determinant(self) -> Tensor:
        return self.scale.log().sum() + self.stretch.log().sum()
