"""The training loop, which keeps the best weights and can be taken up again after an interruption."""

import json
import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import lru_cache
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rsa_pyro.engine.workers import one_thread
from rsa_pyro.errors import ConvergenceError, InputError
from rsa_pyro.neural.randomness import seeded
from rsa_pyro.neural.storage import read_file, take_apart, within, write_file
from rsa_pyro.options import require_count, require_number
from rsa_pyro.progress import Progress

_LARGE_NETWORK = 2_000_000  # parameters, from which operations are long enough to share among threads
_LARGEST_GRADIENT = 5.0
_LEAST_STEPS = 200
_EPOCHS = 8
_CHECKS = 10
_MOST_STEPS_BETWEEN_CHECKS = 200


@dataclass(frozen=True)
class Schedule:
    """Adam's settings. The learning rate falls to 0 over the second half. By default, 8 epochs or 200 steps."""

    steps: int | None = None
    batch_size: int = 128
    learning_rate: float = 0.005

    def __post_init__(self) -> None:
        require_count("batch_size", self.batch_size)
        if self.steps is not None:
            require_count("steps", self.steps)
        require_number("learning_rate", self.learning_rate)


@dataclass(frozen=True)
class Run:
    """One model's training. Its progress is kept in `folder`, under a name that depends on its data and settings."""

    name: str
    schedule: Schedule
    seed: int
    folder: str | PathLike[str] | None
    progress: Progress | None

    def checkpoint(self, model: Any, *settings: str) -> Path | None:
        if self.folder is None:
            return None
        described, tensors = take_apart(model)
        content = sha256(json.dumps([described, settings, asdict(self.schedule), self.seed], default=int).encode())
        for tensor in tensors.values():
            content.update(tensor.flatten().contiguous().view(torch.uint8).numpy().data)
        return Path(self.folder).expanduser() / f"{self.name}-{content.hexdigest()[:16]}.safetensors"

    def optimize(
        self,
        module: nn.Module,
        rounds: int,
        loss: Callable[[np.ndarray], Tensor],
        score: Callable[[], float],
        checkpoint: Path | None,
    ) -> list[dict[str, float]]:
        """Minimise `loss` on batches of rows, and leave the module with the weights that had the best `score`."""
        parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        if not parameters:
            raise InputError(f"The {self.name} has no parameters to train. Use it as it is, in a NeuralListener.")
        optimizer = torch.optim.Adam(parameters, fused=True)
        batches = math.ceil(rounds / self.schedule.batch_size)
        steps = self.schedule.steps or max(_LEAST_STEPS, _EPOCHS * batches)
        between_checks = min(math.ceil(steps / _CHECKS), _MOST_STEPS_BETWEEN_CHECKS)
        history, best = _resume(checkpoint, module, optimizer) if checkpoint and checkpoint.exists() else ([], {})

        @lru_cache(maxsize=1)
        def shuffled(epoch: int) -> list[np.ndarray]:
            with seeded(self.seed, "order", epoch):
                return np.array_split(torch.randperm(rounds).numpy(), batches)

        losses = []
        with one_thread() if sum(map(Tensor.numel, module.parameters())) < _LARGE_NETWORK else nullcontext():
            for step in range(int(history[-1]["step"]) if history else 0, steps):
                optimizer.param_groups[0]["lr"] = self.schedule.learning_rate * min(1, 2 * (1 - step / steps))
                module.train()
                with seeded(self.seed, self.name, step), torch.enable_grad():
                    value = loss(shuffled(step // batches)[step % batches])
                    optimizer.zero_grad()
                    value.backward()
                if not nn.utils.clip_grad_norm_(parameters, _LARGEST_GRADIENT, foreach=True).isfinite():
                    raise ConvergenceError(
                        f"The {self.name}'s gradient is not finite at step {step}. Lower the learning rate."
                    )
                optimizer.step()
                losses.append(value.item())
                if (step + 1) % between_checks == 0 or step + 1 == steps:
                    module.eval()
                    with seeded(self.seed, "score"), torch.no_grad():
                        history.append({"step": step + 1, "loss": float(np.mean(losses)), "score": score()})
                    losses.clear()
                    if not best or history[-1]["score"] >= max(check["score"] for check in history):
                        best = {name: tensor.clone() for name, tensor in module.state_dict().items()}
                    if checkpoint:
                        _save(checkpoint, module, optimizer, history, best)
                if self.progress:
                    self.progress(f"Training the {self.name}", step + 1, steps)
        module.load_state_dict(best)
        module.eval().zero_grad()
        return history


def _save(path: Path, module: nn.Module, optimizer: torch.optim.Adam, history: Any, best: dict[str, Tensor]) -> None:
    tensors = module.state_dict(prefix="now.") | {f"best.{name}": tensor for name, tensor in best.items()}
    for number, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"adam.{number}.{name}": tensor for name, tensor in moments.items()}
    write_file(path, {"history": history}, tensors)


def _resume(
    path: Path, module: nn.Module, optimizer: torch.optim.Adam
) -> tuple[list[dict[str, float]], dict[str, Tensor]]:
    content, tensors = read_file(path)
    module.load_state_dict(within(tensors, "now."))
    saved = optimizer.state_dict()
    moments = {number: within(tensors, f"adam.{number}.") for number in saved["param_groups"][0]["params"]}
    optimizer.load_state_dict(saved | {"state": {number: each for number, each in moments.items() if each}})
    return content["history"], within(tensors, "best.")
