"""Evaluate a function that was written for one input on many inputs."""

import threading
from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor

from rsa_pyro.core.allocation import keep_freed_memory
from rsa_pyro.engine.batch_last import Player
from rsa_pyro.engine.program import compile_seconds, trace
from rsa_pyro.engine.tape import record
from rsa_pyro.engine.workers import cores, run_jobs

MOST_RECORDINGS = 8
CHUNK_ELEMENTS = 2**19  # of the largest temporary: enough that threads seldom queue, few enough to stay in cache
SHORTEST_ROW = 16  # shorter rows waste the vector units, so cache yields to this
MOST_ELEMENTS = 2**21  # and this to the allocator: glibc maps a block of over 32 MB afresh each time, which is slow
THREADED_STEP = 4000  # elements in an average step, below which threads would only queue for the interpreter
MOST_THREADS = 4  # and more would do so anyway
COMPILED_ROW = 8  # one vector of float64
SECONDS_SAVED_PER_ELEMENT = 4e-10  # by compiling


class Batched:
    """`function` maps a dict of tensors to a dict of tensors. This does the same along a leading axis of each.

    The function is recorded once and its tape played for whole chunks. An input that would take another branch, or fail
    a check, is recorded afresh or run by itself, so it behaves as in a loop and raises the function's own error.
    A function that cannot be recorded is looped over. It must depend on nothing that changes between calls.

    The function, its inputs and its outputs stay on the CPU. Only the tape is played on `device`.
    """

    def __init__(
        self, function: Callable[[dict[str, Tensor]], Mapping[str, Tensor]], device: torch.device | str = "cpu"
    ) -> None:
        self._function, self._device = function, torch.device(device)
        keep_freed_memory()
        self._recordings = 0
        self._names: list[str] = []
        self._results: list[str] | None = None
        self.players: list[Player] = []
        self._compiled: dict[Player, Callable[..., tuple[list[Tensor], Tensor]]] = {}

    def __call__(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        self._names = self._names or list(inputs)
        outputs = self._evaluate([inputs[name] for name in self._names], 0)
        return dict(zip(self._results or [], outputs, strict=True))

    def compile_if_repaid(self, inputs: Mapping[str, Tensor], rows: float) -> bool:
        """Compile the first tape if that many more rows would repay it. `inputs` have been evaluated, and test it."""
        player = self.players[0] if self.players else None
        if player is None or player.random or self._device.type != "cpu":
            return False
        if player.work * rows * SECONDS_SAVED_PER_ELEMENT < compile_seconds(player.tape):
            return False
        example = [_padded(inputs[name][:COMPILED_ROW]) for name in self._names]
        program = trace(player, *example).compile()
        if program.compiled:
            (outputs, holds), (expected, _) = program(*example), player(*example)
            pairs = zip(outputs, expected, strict=True)
            if all(torch.allclose(ours[holds], theirs[holds], 1e-8, 1e-8, True) for ours, theirs in pairs):
                self._compiled[player] = program
        return player in self._compiled

    def _one(self, *row: Tensor) -> list[Tensor]:
        result = self._function(dict(zip(self._names, row, strict=True)))
        self._results = self._results or list(result)
        return [torch.as_tensor(result[name]) for name in self._results]

    def _loop(self, inputs: list[Tensor]) -> list[Tensor]:
        rows = [self._one(*(value.clone() for value in row)) for row in zip(*inputs, strict=True)]
        return [torch.stack(column).detach() for column in zip(*rows, strict=True)]

    def _evaluate(self, inputs: list[Tensor], path: int) -> list[Tensor]:
        """The outputs for inputs that follow none of the tapes before number `path`."""
        if path == len(self.players):
            # Otherwise a seed would give other draws on the first call than on later ones.
            with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
                self._record(inputs)
        if path == len(self.players):
            return self._loop(inputs)
        player = self.players[path]
        try:
            compiled = self._compiled.get(player)
            outputs, holds = _play_compiled(compiled, inputs) if compiled else _play(player, inputs)
        except (RuntimeError, IndexError):  # an input may have run past the check that would have stopped it
            return self._loop(inputs)
        if holds.all():
            return outputs
        if player.random:  # to draw again only where a branch differed would bias the draws
            return self._loop(inputs)
        others = self._evaluate([x[~holds] for x in inputs], path + 1)
        return [x.index_put((~holds,), other.to(x)) for x, other in zip(outputs, others, strict=True)]

    def _record(self, inputs: list[Tensor]) -> None:
        """Add a tape, if one can be made that agrees with the function on another input too."""
        for row in range(len(inputs[0])):
            if self._recordings == MOST_RECORDINGS:
                return
            self._recordings += 1
            if (tape := record(self._one, *(x[row] for x in inputs))) is None:
                continue
            last = [x[-1:] for x in inputs]
            try:
                player = Player(tape, self._device)
                played, holds = player(*(x[[row, -1]] for x in inputs))
            except (RuntimeError, IndexError):  # an operation that not even vmap can batch
                continue
            if player.random or not holds[1] or all(map(_agree, played, self._loop(last))):
                self.players.append(player)
                return


def _agree(played: Tensor, looped: Tensor) -> bool:
    # Loose enough for a function that computes partly in float32.
    return played[1:].shape == looped.shape and torch.allclose(played[1:].to(looped), looped, 1e-5, 1e-6, True)


def _play(player: Player, inputs: list[Tensor]) -> tuple[list[Tensor], Tensor]:
    size = len(inputs[0])
    chunk = max(CHUNK_ELEMENTS // player.widest // SHORTEST_ROW, 1) * SHORTEST_ROW
    chunk = max(1, min(chunk, MOST_ELEMENTS // player.widest))
    if size <= chunk:
        return player(*inputs)
    gathered: list[Tensor] = []
    allocating = threading.Lock()

    def job(start: int) -> Iterator[int]:
        outputs, holds = player(*(x[start : start + chunk] for x in inputs))
        with allocating:
            if not gathered:
                gathered.extend(part.new_empty(size, *part.shape[1:]) for part in (*outputs, holds))
        for whole, part in zip(gathered, (*outputs, holds), strict=True):
            whole[start : start + chunk] = part
        yield 1

    jobs = [job(start) for start in range(0, size, chunk)]
    is_heavy = player.work * chunk > THREADED_STEP * len(player.tape.steps)
    if cores() > 1 and is_heavy and player.device.type == "cpu" and not player.random:
        run_jobs(jobs, min(cores(), MOST_THREADS))
    else:
        for each in jobs:
            next(each)
    return gathered[:-1], gathered[-1]


def _padded(rows: Tensor) -> Tensor:
    return rows[torch.arange(COMPILED_ROW) % len(rows)]


def _play_compiled(
    program: Callable[..., tuple[list[Tensor], Tensor]], inputs: list[Tensor]
) -> tuple[list[Tensor], Tensor]:
    """Chunks are fixed, so the result does not depend on how many threads share them."""
    size = len(inputs[0])
    starts = range(0, size, COMPILED_ROW)
    chunks: dict[int, list[Tensor]] = {}

    def job(start: int) -> Iterator[int]:
        outputs, holds = program(*(_padded(x[start : start + COMPILED_ROW]) for x in inputs))
        chunks[start] = [*outputs, holds]
        yield 1

    run_jobs([job(start) for start in starts], cores(), flush_denormals=True)
    *outputs, holds = (torch.cat(parts)[:size] for parts in zip(*(chunks[start] for start in starts), strict=True))
    return outputs, holds
