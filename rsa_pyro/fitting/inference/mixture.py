"""A proposal fitted to weighted points: a mixture of Student t distributions, after each axis has lost its skew."""

import math

import torch
from torch import Tensor

DEGREES = 8
WIDE_DEGREES, WIDE_SHARE, WIDE_SCALE = 3, 0.04, 1.5  # one broad component keeps the importance weights bounded
MOST_COMPONENTS = 10
EM_STEPS = 10
TILT = 0.5  # towards points that the fit misses: they, and not the bulk, decide how well a proposal does


def student_log_prob(squared_distance: Tensor, dimension: int, degrees: Tensor) -> Tensor:
    """The log density of a standard multivariate t."""
    half = (degrees + dimension) / 2
    constant = half.lgamma() - (degrees / 2).lgamma() - dimension / 2 * (degrees * math.pi).log()
    return constant - half * (1 + squared_distance / degrees).log()


def student_noise(dimension: int, degrees: Tensor) -> Tensor:
    """A standard multivariate t draw for each entry of `degrees`."""
    spread = torch.distributions.Gamma(degrees / 2, degrees / 2, validate_args=False).sample().rsqrt()
    return torch.randn(len(degrees), dimension) * spread[:, None]


def _skewed(x: Tensor, skew: Tensor) -> tuple[Tensor, Tensor]:
    """sinh(asinh(x) − skew), and its slope. The opposite skew undoes it."""
    root = (1 + x * x).sqrt()
    return x * skew.cosh() - root * skew.sinh(), skew.cosh() - x / root * skew.sinh()


class Mixture:
    """Fitted to points at which the log density is `log_target`. `weights` sum to 1 and are worth `effective` draws."""

    def __init__(self, points: Tensor, log_target: Tensor, weights: Tensor, effective: float) -> None:
        self.dimension = dimension = points.shape[1]
        self.centre = weights @ points
        self.scale = (weights @ (points - self.centre).square()).sqrt().clamp(min=1e-12)
        # A posterior that piles against a bound has one long tail, which a symmetric component fits badly.
        skews = torch.linspace(-0.9, 0.9, 13)
        tried, slopes = _skewed(((points - self.centre) / self.scale).T, skews[:, None, None])
        variance = tried.square() @ weights - (tried @ weights).square()
        self.skew = skews[(slopes.log() @ weights - variance.clamp(min=1e-12).log() / 2).argmax(0)]
        x, log_slope = self._straighten(points)

        parameters = (dimension + 1) * (dimension + 2) / 2
        self._fit(
            x,
            log_target - log_slope,
            weights,
            effective,
            min(max(int(effective / (3 * parameters + 15)), 2), MOST_COMPONENTS),
        )
        shares, means, factors = self.shares, self.means, self.factors
        mean = x @ weights
        spread = ((x - mean[:, None]) * weights) @ (x - mean[:, None]).T + 1e-10 * torch.eye(dimension)
        self._set(
            torch.cat([shares * (1 - WIDE_SHARE), torch.tensor([WIDE_SHARE])]),
            torch.cat([means, mean[None]]),
            torch.cat([factors, WIDE_SCALE * torch.linalg.cholesky(spread)[None]]),
        )
        self.degrees[-1] = WIDE_DEGREES

    def sample(self, n: int) -> Tensor:
        component = torch.multinomial(self.shares, n, replacement=True)
        x = self.means[component] + self._spread(component, student_noise(self.dimension, self.degrees[component]))
        return _skewed(x, -self.skew)[0] * self.scale + self.centre

    def steps(self, n: int) -> Tensor:
        """Symmetric random steps in the shapes of the components."""
        component = torch.multinomial(self.shares, n, replacement=True)
        return self._spread(component, torch.randn(n, self.dimension)) * self.scale

    def log_prob(self, points: Tensor) -> Tensor:
        x, log_slope = self._straighten(points)
        return self._by_component(x)[0].logsumexp(0) + log_slope

    def _spread(self, component: Tensor, noise: Tensor) -> Tensor:
        return (noise @ self.factors.mT)[component, torch.arange(len(noise))]

    def _straighten(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Shape (dimension, n), since long rows are faster, and the log Jacobian."""
        x, slope = _skewed(((points - self.centre) / self.scale).T.contiguous(), self.skew[:, None])
        return x, slope.log().sum(0) - self.scale.log().sum()

    def _set(self, shares: Tensor, means: Tensor, factors: Tensor) -> None:
        self.shares, self.means, self.factors = shares, means, factors
        self.degrees = torch.full_like(shares, DEGREES)
        self._whiten = torch.linalg.solve_triangular(factors, torch.eye(self.dimension), upper=False)
        self._log_heights = shares.log() - factors.diagonal(dim1=1, dim2=2).log().sum(1)

    def _by_component(self, x: Tensor) -> tuple[Tensor, Tensor]:
        distance = (self._whiten @ (x - self.means[..., None])).square().sum(1)
        return self._log_heights[:, None] + student_log_prob(distance, self.dimension, self.degrees[:, None]), distance

    def _fit(self, x: Tensor, log_target: Tensor, weights: Tensor, effective: float, components: int) -> None:
        """Expectation maximisation, from k-means++ seeds so that a small distant mode gets a component."""
        distances: list[Tensor] = []
        nearest = torch.ones_like(weights)
        for _ in range(components):
            seed = torch.multinomial(weights * nearest + 1e-300, 1)
            distances.append((x - x[:, seed]).square().sum(0))
            nearest = torch.minimum(nearest, distances[-1]) if len(distances) > 1 else distances[0]
        membership = pull = (torch.stack(distances) == nearest) * weights
        for step in range(EM_STEPS):
            mass = membership.sum(1) + 1e-12
            means = pull @ x.T / (pull.sum(1, keepdim=True) + 1e-12)
            centred = x - means[..., None]
            scatter = (centred * pull[:, None]) @ centred.mT
            # Components with few points borrow the others' shape.
            borrowed = (self.dimension + 2) / effective
            covariance = (scatter + borrowed * scatter.sum(0)) / (mass + borrowed)[:, None, None]
            self._set(mass / mass.sum(), means, torch.linalg.cholesky(covariance + 1e-12 * torch.eye(self.dimension)))
            log_probs, distance = self._by_component(x)
            log_fitted = log_probs.logsumexp(0)
            missed = log_target - log_fitted
            tilted = weights * (TILT * (step >= 2) * (missed - weights @ missed).clamp(-3, 5)).exp()
            membership = (log_probs - log_fitted).exp() * (tilted / tilted.sum())
            pull = membership * (DEGREES + self.dimension) / (DEGREES + distance)
