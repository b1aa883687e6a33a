"""A Pyro program as a log density over one unconstrained vector, evaluated in batches."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from math import inf, nan
from typing import Any, Literal

import pyro
import torch
from pyro.poutine import Trace
from torch import Tensor
from torch.distributions import Bernoulli

from rsa_pyro.engine.batching import Batched
from rsa_pyro.engine.draws import torch_stream
from rsa_pyro.engine.workers import one_thread, resolve_device
from rsa_pyro.errors import ModelError, RSAError
from rsa_pyro.fitting.inference.discrete import Enumeration
from rsa_pyro.fitting.inference.layout import Layout, Reader, changing_sites
from rsa_pyro.fitting.inference.sites import (
    Finished,
    SetValues,
    is_latent,
    run,
    sample_sites,
    unwrapped,
    weighted_log_prob,
)

Values = dict[str, Tensor]
Objective = Literal["unconstrained", "posterior", "likelihood"]
FAR_IN_THE_TAILS = 10.0  # nats of prior density below the least likely of many prior draws


@contextmanager
def isolated(seed: int | None = None, *, validate: bool = True) -> Iterator[None]:
    """Float64 by default, `one_thread` and, given a seed, a random stream of its own. All is put back afterwards."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with pyro.validation_enabled(validate), torch_stream(seed), one_thread():
            yield
    finally:
        torch.set_default_dtype(before)


class Density:
    """The posterior of `program`, a Pyro model that takes no arguments and is written for one value of its parameters.

    *Values* are dicts of tensors by site name, within their supports. *Points* hold the continuous ones as
    unconstrained vectors. Both have a leading axis of draws and live on the CPU, whatever `device` computes.
    """

    def __init__(self, program: Callable[[], Any], *, device: torch.device | str = "cpu") -> None:
        self.program, self.device = program, resolve_device(str(device))
        torch.empty(0, device=self.device)  # starts the device, whose random state can then be saved
        trace = self._first_run()
        latents = [site for site in sample_sites(trace) if is_latent(site)]
        self.shapes: dict[str, torch.Size] = {site["name"]: site["value"].shape for site in latents}
        self._layout = Layout(latents)
        self.discrete, self.dimension = self._layout.discrete, sum(self._layout.sizes)
        # Whole tables of Booleans have too many joint values to sum out.
        tables = [site["name"] for site in latents if site["fn"].event_dim and site["fn"].support.is_discrete]
        boolean = all(isinstance(unwrapped(trace.nodes[name]["fn"]), Bernoulli) for name in self.discrete)
        self.booleans = self.discrete if tables and boolean else []
        self._enumeration = Enumeration(trace, self.discrete) if self.discrete and not self.booleans else None
        self._joint = Batched(self._joint_term, self.device)
        self._prior = Batched(self._draw_prior)
        self._terms = Batched(self._terms_or_nan, self.device)
        self._constrain = Batched(self._continuous_values)
        self._gradients: dict[Objective, Batched] = {}

    @property
    def owners(self) -> list[str]:
        """The site of each coordinate of a point."""
        return self._layout.owners()

    def sample_prior(self, n: int, *, seed: int = 0) -> Values:
        """`n` draws of every latent site."""
        with isolated(seed):
            drawn = self._prior({"draw": torch.zeros(n)})
        return {name: drawn[name] for name in self.shapes}

    def map(
        self,
        function: Callable[[Trace], Mapping[str, Tensor]],
        values: Mapping[str, Any],
        *,
        seed: int = 0,
        validate: bool = True,
    ) -> Values:
        """Stack `function(trace)` over runs of the program at each draw of `values`.

        Latent sites that `values` leaves out are drawn from their priors, and `function` may draw too. With no values
        at all there is one run. Without `validate` only what `function` reads is computed, since the model's checks
        need all of it.
        """

        def one(row: Values) -> Mapping[str, Tensor]:
            return function(self._trace(SetValues(lambda site: row.get(site["name"]))))

        with isolated(seed, validate=validate):
            rows = {name: torch.as_tensor(value) for name, value in values.items()}
            rows = {name: value.double() if value.is_floating_point() else value for name, value in rows.items()}
            return Batched(one, self.device)(rows or {"": torch.zeros(1)})

    def prior_points(self, n: int) -> Tensor:
        """`n` prior draws as points, from the present random stream."""
        with isolated():
            return self._prior({"draw": torch.zeros(n)})[""]

    def evaluate(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The log prior density of each point, Jacobian included, and its log likelihood. Either may be −∞."""
        with isolated():
            terms = self._terms({"point": points})
            log_prior, log_likelihood = terms["prior"], terms["likelihood"]
            broken = ~(log_prior + log_likelihood < inf)
            if broken.any():
                self._excuse(points, broken)
        return log_prior.masked_fill(broken, -inf), log_likelihood.masked_fill(broken, -inf)

    def log_prob(self, points: Tensor) -> Tensor:
        """The unnormalised log posterior density of each point."""
        log_prior, log_likelihood = self.evaluate(points)
        return log_prior + log_likelihood

    def log_joint(self, points: Tensor, booleans: Values) -> Tensor:
        """As `log_prob`, for a program with Boolean tables, at these values of them."""
        with isolated():
            log_joint = self._joint({"": points, **booleans})[""]
        if log_joint.isnan().any():
            raise ModelError(f"The log probability is NaN for some values of {self.booleans[0]!r}. Define it for all.")
        return log_joint

    def _joint_term(self, row: Values) -> Values:
        reader = Reader(self._layout, row[""])
        trace = self._trace(SetValues(lambda site: row[site["name"]] if site["name"] in row else reader(site)))
        return {"": sum((weighted_log_prob(site).sum() for site in sample_sites(trace)), reader.log_jacobian)}

    def gradient(self, points: Tensor, of: Objective = "unconstrained") -> tuple[Tensor, Tensor]:
        """`log_prob` and its gradient, or the same without the Jacobian ("posterior") or the prior too ("likelihood").

        For speed nothing is validated, and NaN is passed on. Whoever keeps a point must `evaluate` it.
        """
        if of not in self._gradients:
            self._gradients[of] = Batched(partial(self._value_and_gradient, of), self.device)
        with isolated(validate=False):
            result = self._gradients[of]({"point": points})
        return result["value"], result["gradient"]

    def expect_gradients(self, points: Tensor, count: float) -> None:
        """Compile the gradient if that many more would repay it. It has been taken at `points`."""
        with isolated(validate=False):
            self._gradients["unconstrained"].compile_if_repaid({"point": points}, count)

    def constrain(self, points: Tensor) -> Values:
        """The values of the continuous sites."""
        with isolated(validate=False):
            return self._constrain({"point": points}) if self._layout.names else {}

    def draw_discrete(self, points: Tensor) -> Values:
        """A draw of the discrete sites given each point and the data, from the present random stream."""
        if (enumeration := self._enumeration) is None:
            return {}
        with isolated(validate=False):
            return Batched(lambda row: enumeration.draw(self._at(row["point"])[0]))({"point": points})

    @property
    def work(self) -> float:
        """How many numbers one evaluation computes, which is ∞ for a program that has to be looped over."""
        _ = self.typical_points
        return self._terms.players[0].work if self._terms.players else inf

    @cached_property
    def typical_points(self) -> Tensor:
        """A fixed sample of the prior, a little of which has been evaluated."""
        with isolated(0):
            points = self.prior_points(256)
            self._terms({"point": points[:8]})
            first, again = (self._terms_or_nan({"point": points[0]})["likelihood"] for _ in range(2))
        if not torch.allclose(first, again, rtol=1e-9, equal_nan=True):
            raise ModelError(
                "The model gives different likelihoods for the same parameters. "
                "Draw every random number with pyro.sample, and do not subsample in plates."
            )
        return points

    def _first_run(self) -> Trace:
        for seed in range(5):  # one draw from a vague prior may overflow
            try:
                with isolated(seed):
                    return self._trace(SetValues(lambda site: None))
            except (ValueError, torch.linalg.LinAlgError) as error:
                failure = error
        if isinstance(failure, RSAError):
            raise failure
        raise ModelError(f"The model fails at draws from its priors: {failure}") from failure

    def _trace(self, setter: SetValues) -> Trace:
        with setter:
            return run(self.program)

    def _run_until(self, last: str | None, choose: Callable[[Any], Tensor | None]) -> SetValues:
        setter = SetValues(choose, stop_after=last)
        with suppress(Finished), setter:
            self.program()
        return setter

    def _draw_prior(self, _: Values) -> Values:
        if not self.shapes:
            return {"": torch.zeros(0)}
        drawn = self._run_until(list(self.shapes)[-1], lambda site: None)
        if changed := drawn.sites.keys() ^ self.shapes.keys():
            raise changing_sites(min(changed))
        return {**drawn.values, "": self._layout.point(drawn.sites)}

    def _continuous_values(self, row: Values) -> Values:
        reader = Reader(self._layout, row["point"])
        values = self._run_until(self._layout.names[-1], reader).values
        return {name: values[name] for name in self._layout.names}

    def _at(self, point: Tensor) -> tuple[Callable[[], Any], Reader]:
        reader = Reader(self._layout, point)

        def program() -> None:
            reader.rewind()
            with SetValues(reader):
                self.program()
            if reader.unread:
                raise changing_sites(min(reader.unread))

        return program, reader

    def _score(self, point: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Log prior, log Jacobian and log likelihood."""
        program, reader = self._at(point)
        if self._enumeration:
            log_prior, log_likelihood = self._enumeration.score(program)
        else:
            totals = {False: torch.zeros(()), True: torch.zeros(())}
            for site in sample_sites(run(program)):
                if not site["infer"].get("_deterministic"):
                    totals[site["is_observed"]] = totals[site["is_observed"]] + weighted_log_prob(site).sum()
            log_prior, log_likelihood = totals.values()
        return log_prior, reader.log_jacobian, log_likelihood

    def _terms_or_nan(self, row: Values) -> Values:
        try:
            log_prior, log_jacobian, log_likelihood = self._score(row["point"])
        except (ValueError, torch.linalg.LinAlgError):  # `_excuse` raises it again, unless it is overflow
            return {"prior": torch.tensor(nan), "likelihood": torch.tensor(nan)}
        return {"prior": log_prior + log_jacobian, "likelihood": log_likelihood}

    def _value_and_gradient(self, of: Objective, row: Values) -> Values:
        point = row["point"].detach().requires_grad_()
        try:
            with torch.enable_grad():
                log_prior, log_jacobian, value = self._score(point)
                value = value + {"unconstrained": log_prior + log_jacobian, "posterior": log_prior}.get(of, 0)
        except (ValueError, torch.linalg.LinAlgError):
            return {"value": torch.tensor(nan), "gradient": torch.full_like(point, nan)}
        gradient = torch.autograd.grad(value, point)[0] if value.requires_grad else torch.zeros_like(point)
        return {"value": value.detach(), "gradient": gradient}

    @cached_property
    def _log_prior_alone(self) -> Callable[[Tensor], Tensor]:
        """Stops before the likelihood, so that it has an answer where that overflows."""

        def one(row: Values) -> Values:
            reader = Reader(self._layout, row["point"])
            with suppress(ValueError, torch.linalg.LinAlgError):
                sites = self._run_until(next(reversed(self._layout.names), None), reader).sites
                return {
                    "": sum((weighted_log_prob(sites[name]).sum() for name in self._layout.names), reader.log_jacobian)
                }
            return {"": torch.tensor(nan)}

        batched = Batched(one)
        return lambda points: batched({"point": points})[""]

    def _excuse(self, points: Tensor, broken: Tensor) -> None:
        """Raise the reason why a point has no density, unless all such points lie far out in the prior's tails."""
        with isolated(0, validate=False):
            log_prior = self._log_prior_alone(points)
            ordinary = torch.minimum(self._log_prior_alone(self.typical_points).min(), log_prior.nanmedian())
        # Where the prior itself cannot be computed, distance stands in for it.
        typical = self.typical_points
        remote = ((points - typical.median(0).values).abs() > 10 * typical.std(0)).any(1)
        remote |= (points.abs() > 700).any(1)  # where exp overflows
        far = torch.where(log_prior.isfinite(), log_prior < ordinary - FAR_IN_THE_TAILS, remote)
        if (broken & ~far).any():
            self.explain(points[broken & ~far][0])

    def explain(self, point: Tensor) -> None:
        """Raise an error that says why the density at `point` is not a positive finite number."""
        program, _ = self._at(point)
        with isolated(0):
            try:
                self._score(point)
                sites = sample_sites(run(program))
                totals = {site["name"]: float(weighted_log_prob(site).sum()) for site in sites}
            except RSAError:
                raise
            except (ValueError, torch.linalg.LinAlgError) as error:
                advice = "If such values make no sense, narrow the priors."
                raise ModelError(f"The model fails at {self._describe(point)}. {advice} {error}") from error
        name = max(totals, key=lambda name: (not totals[name] < inf, totals[name] == -inf))
        if totals[name] == -inf:
            raise ModelError(
                f"The data at {name!r} are impossible at every value of the parameters that was tried, such as "
                f"{self._describe(point)}. Add a lapse, or widen the priors."
            )
        raise ModelError(
            f"The log probability of {name!r} is {totals[name]} at {self._describe(point)}. "
            "Make the model defined wherever the priors have mass, or narrow the priors."
        )

    def _describe(self, point: Tensor) -> str:
        reader = Reader(self._layout, point)
        setter = SetValues(reader)
        with suppress(ValueError, torch.linalg.LinAlgError), setter:
            self.program()
        shown = [
            f"{name} = {float(value):.4g}"
            if value.numel() == 1
            else f"{name} in [{value.min():.4g}, {value.max():.4g}]"
            for name, value in setter.values.items()
        ]
        return ", ".join(shown[:12]) or "its fixed values"
