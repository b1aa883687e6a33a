"""Train many independent runs of any game by gradient ascent on its expected reward."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
import torch
from torch import Tensor, nn

from rsa_pyro.data.memory import require_memory
from rsa_pyro.engine import Program, UntraceableError, resolve_device, trace_loop
from rsa_pyro.engine.draws import random_bits, seeded, watching_draws
from rsa_pyro.engine.workers import run_jobs
from rsa_pyro.errors import InputError, ModelError
from rsa_pyro.learning.batches import Deck
from rsa_pyro.learning.estimators import require_estimator
from rsa_pyro.learning.optimizers import OPTIMIZERS
from rsa_pyro.learning.stacking import Parameters, StackedGame
from rsa_pyro.learning.step import State, Step, require_finite
from rsa_pyro.options import require_choice, require_count, require_number, require_seed
from rsa_pyro.progress import Progress

Measure = Callable[[Any], Mapping[str, Tensor]]

_LANES = 16  # float32 numbers in the widest vector register
_BLOCK_PARAMETERS = {"cpu": 2**16, "cuda": 2**23}  # on a CPU, a block's tables should stay in a core's cache
_BLOCK_RUNS = {"cpu": 256, "cuda": 2**15}  # a step has a fixed cost, which a block's runs share
_FEWEST_WIDE_BLOCKS = 4  # blocks are up to half as wide rather than fewer than this, so that several cores have work
_MEASURED_AT_ONCE = 2**19  # parameters, over several epochs
# Tracing a step keeps every intermediate table.
BYTES_PER_PARAMETER_IN_A_STEP = 4 * 120
_BYTES_PER_ROUND_IN_A_STEP = 4 * 250


@dataclass
class Training:
    """What every run learned. Runs are the last axis of each array and tensor."""

    game: Any = field(repr=False)
    parameters: Parameters = field(repr=False)
    reward: np.ndarray = field(repr=False)
    """Mean reward during each epoch, of the shape (epochs, runs)."""
    measures: dict[str, np.ndarray] = field(repr=False)
    """What `measure` returned at the end of each epoch, of the shape (epochs, ..., runs)."""
    path: str
    """How it ran: "compiled", "traced", "eager" or "looped"."""

    def trained(self, run: int | slice = slice(None)) -> Any:
        """A copy of a game that is a module, with one run's parameters or, by default, all runs' stacked."""
        if not isinstance(self.game, nn.Module):
            raise InputError("This game is a function, so it holds no parameters. Read them from .parameters.")
        game = deepcopy(self.game).cpu()
        for name, value in game.named_parameters():
            if name in self.parameters:
                value.data = self.parameters[name][..., run].clone()
        return game.requires_grad_(False)

    def epochs_to(self, level: float = 0.9) -> int | None:
        return epochs_to(self.reward, level)


def epochs_to(reward: np.ndarray, level: float = 0.9) -> int | None:
    """The first epoch, from 1, in which the mean reward over runs exceeds `level`; None if none does."""
    above = reward.mean(-1, dtype=float) > level
    return int(above.argmax()) + 1 if above.any() else None


def train(
    game: Callable[..., Any],
    *,
    runs: int = 1,
    epochs: int = 100,
    examples: Any = None,
    epoch_size: int = 1000,
    batch_size: int = 32,
    estimator: str = "reinforce",
    optimizer: str = "adam",
    lr: float = 0.001,
    measure: Measure | None = None,
    seed: int = 0,
    workers: int | None = None,
    compile: bool | None = None,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Training:
    """Train a Pyro program that plays one round and returns its reward. The game itself is left as it was.

    - `examples` is a distribution (by default `game.examples`, if there is one). Each run draws `epoch_size` examples
      once and shuffles them every epoch, and the game takes one as its argument. Without it the game takes none.
    - `measure(game)` returns a dict of tensors, and is recorded for every run after every epoch.
    - `compile` is decided from the size of the job, unless given. `workers` never changes the result.
    """
    for name, count in {"runs": runs, "epochs": epochs, "epoch_size": epoch_size, "batch_size": batch_size}.items():
        require_count(name, count)
    seed = require_seed(seed)
    require_count("workers", workers := joblib.cpu_count() if workers is None else workers)
    require_estimator(estimator, batch_size)
    require_choice("optimizer", optimizer, OPTIMIZERS)
    require_number("lr", lr)
    if batch_size > epoch_size:
        raise InputError(f"A batch of {batch_size} is more than an epoch's {epoch_size} rounds. Lower batch_size.")
    source = getattr(game, "examples", None) if examples is None else examples
    if source is not None and not isinstance(source, torch.distributions.Distribution):
        raise InputError(f"examples must be a distribution, such as Categorical(weights), not {type(source).__name__}.")
    where = resolve_device(device)
    played = deepcopy(game).to(where) if isinstance(game, nn.Module) else game
    with seeded([seed], where):
        stacked = StackedGame(played, () if source is None else (source.sample().to(where),))
    step = Step(stacked, batch_size, estimator, OPTIMIZERS[optimizer], lr)
    trainer = _Trainer(step, source, runs, epochs, epoch_size, measure, seed, where)
    workers = min(workers, trainer.blocks) if where.type == "cpu" else 1
    trainer.require_room(workers)
    done, total = 0, trainer.blocks * epochs

    def advance(finished: int) -> None:
        nonlocal done
        done += finished
        if progress:
            progress("Training", done, total)

    advance(0)
    path = trainer.prepare(compile)
    advance(0)
    run_jobs([trainer.train_block(block) for block in range(trainer.blocks)], workers, advance, flush_denormals=True)
    curves = {name: values[..., :runs] for name, values in trainer.curves.items()}
    parameters = stacked.constrained({name: values[..., :runs] for name, values in trainer.final.items()})
    return Training(game, parameters, trainer.reward[:, :runs], curves, path)


def block_width(runs: int, parameters: int, device: str = "cpu") -> int:
    """How many runs are trained together. If that leaves spare runs in the last block, they are dropped."""
    shared = max(_parts(runs, _FEWEST_WIDE_BLOCKS * _LANES) * _LANES, _BLOCK_RUNS[device] // 2)
    fitting = min(_BLOCK_PARAMETERS[device] // parameters, _BLOCK_RUNS[device], shared)
    widest = max(_LANES, fitting // _LANES * _LANES) if fitting else 1
    width = _parts(runs, _parts(runs, widest))
    return _parts(width, _LANES) * _LANES if width > _LANES // 2 else width


def _parts(whole: int, part: int) -> int:
    return -(-whole // part)


@dataclass
class _Trainer:
    """Runs are trained in equal blocks. Their width, and each one's random numbers, never depend on the workers."""

    step: Step
    source: Any
    runs: int
    epochs: int
    epoch_size: int
    measure: Measure | None
    seed: int
    device: torch.device

    def __post_init__(self) -> None:
        self.game = self.step.game
        self.size = sum(value.numel() for value in self.game.initial.values())
        self.steps = self.epoch_size // self.step.batch_size
        self.width = block_width(self.runs, self.size, self.device.type)
        self.blocks = _parts(self.runs, self.width)
        self.program: Program | None = None

    def require_room(self, workers: int) -> None:
        example = 1 if self.source is None else math.prod(self.source.batch_shape + self.source.event_shape)
        in_step = self.size * BYTES_PER_PARAMETER_IN_A_STEP + self.step.batch_size * _BYTES_PER_ROUND_IN_A_STEP
        in_block = self.width * (in_step + self.epoch_size * 16 * (2 + example))
        require_memory(
            workers * in_block + self.runs * 8 * (self.size + self.epochs),
            f"Training {self.runs:,} runs of {self.size:,} parameters for {self.epochs:,} epochs",
            "Use fewer runs, epochs or workers, or a smaller game.",
        )

    def prepare(self, compile: bool | None) -> str:
        """Find the fastest way that this game can be run, and make room for the results."""
        with seeded([self.seed], self.device):
            state, batches = self._begin(0)
            try:
                self._probe(state, batches)
            except RuntimeError as error:
                if self.game.vectorized:
                    raise
                self.game.looped = True
                self._probe(state, batches)
                warnings.warn(
                    "The game cannot be batched, so it is played one round at a time. With torch.where in place of "
                    f"`if`, and torch's random numbers, it would train far faster. The obstacle: {error}",
                    stacklevel=3,
                )
            self._allocate(state["parameters"])
            if self.game.looped:
                return "looped"
            try:
                program = trace_loop(self.step, state, next(batches))
            except UntraceableError:
                return "eager"
            if compile is None:
                program = program.compile_if_repaid(self.blocks * self.epochs)
            self.program = program.compile() if compile else program
        return "compiled" if self.program.compiled else "traced"

    def _probe(self, state: State, batches: Iterator[tuple[Tensor, ...]]) -> None:
        """Take one step, to count its random numbers and to see whether rounds can be played together."""
        self.draws = 0
        batch = tuple(rows[0] for rows in next(batches))
        _, drew = watching_draws(lambda: self.step(state, batch))
        if drew and not self.game.looped:
            raise RuntimeError("Rounds played together need Pyro's or torch's random numbers, not Python's or NumPy's.")
        self.draws = 0 if self.game.looped else self.step.draws

    def _allocate(self, parameters: Parameters) -> None:
        padded, measured = self.blocks * self.width, self._measured([parameters])
        entries = self.epochs * padded * sum(values[0, ..., 0].size for values in measured.values())
        require_memory(8 * entries, "Keeping these measures", "Use fewer runs or epochs, or measure less.")
        self.final = {name: torch.empty(*p.shape[:-1], padded, dtype=p.dtype) for name, p in parameters.items()}
        self.reward = np.empty((self.epochs, padded), np.float32)
        self.curves = {name: np.empty((self.epochs, *m.shape[1:-1], padded), m.dtype) for name, m in measured.items()}

    def _begin(self, block: int) -> tuple[State, Iterator[tuple[Tensor, ...]]]:
        """A block's first state, and each epoch's random bits and examples."""
        generator = np.random.Generator(np.random.SFC64(np.random.SeedSequence(self.seed, spawn_key=[block])))
        parameters = {}
        for name, value in self.game.initial.items():
            start = value[..., None].expand(*value.shape, self.width)
            if name in self.game.lexica:
                start = self.game.lexica[name].start(torch.from_numpy(generator.standard_normal(start.shape)))
            parameters[name] = start.to(self.device, value.dtype).contiguous()
        with seeded([self.seed, block, 1], self.device):
            sources = [] if self.source is None else [self.source]
            decks = [Deck(source, self.width, self.epoch_size, self.step.batch_size) for source in sources]

        def batches() -> Iterator[tuple[Tensor, ...]]:
            while True:
                bits = torch.from_numpy(random_bits(generator, (self.steps, self.draws)).view(np.int32))
                yield tuple(each.to(self.device) for each in (bits, *(deck.deal(generator) for deck in decks)))

        return self.step.start(parameters), batches()

    def train_block(self, block: int) -> Iterator[int]:
        state, batches = self._begin(block)
        own = slice(block * self.width, (block + 1) * self.width)
        unmeasured: list[Parameters] = []
        shares_nothing = self.program and not self.program.random
        for epoch in range(self.epochs):
            state["reward"] = torch.zeros_like(state["reward"])
            with nullcontext() if shares_nothing else seeded([self.seed, block, 2, epoch], self.device):
                state = (self.program or self._eager_epoch)(state, next(batches))
            self.reward[epoch, own] = state["reward"].cpu().numpy() / self.steps
            unmeasured.append(state["parameters"])
            if len(unmeasured) * self.size * self.width >= _MEASURED_AT_ONCE or epoch + 1 == self.epochs:
                require_finite(state["parameters"])
                with seeded([self.seed, block, 3, epoch], self.device) if self.measure else nullcontext():
                    for name, values in self._measured(unmeasured).items():
                        self.curves[name][epoch + 1 - len(unmeasured) : epoch + 1, ..., own] = values
                unmeasured = []
            yield 1
        for name, value in state["parameters"].items():
            self.final[name][..., own] = value

    def _eager_epoch(self, state: State, batches: tuple[Tensor, ...]) -> State:
        for batch in zip(*batches, strict=True):
            state = self.step(state, batch)
        return state

    def _measured(self, epochs: list[Parameters]) -> dict[str, np.ndarray]:
        """The measures of several epochs, worked out at once as if they were more runs."""
        if (measure := self.measure) is None:
            return {}
        joined = {name: torch.cat([each[name] for each in epochs], -1) for name in epochs[0]}
        with torch.no_grad():
            measured = self.game.each_run(lambda: dict(measure(self.game.game)), joined)
        for name, values in measured.items():
            if values.shape[-1:] != (len(epochs) * self.width,):
                raise ModelError(f"The game is vectorized, so the measure {name!r} must keep runs as its last axis.")
        return {
            name: values.unflatten(-1, (len(epochs), self.width)).movedim(-2, 0).cpu().numpy()
            for name, values in measured.items()
        }
