"""Models in safetensors files: weights as tensors, and all else as JSON in the header. Nothing is pickled."""

import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from rsa_pyro.data.stored import write_whole
from rsa_pyro.errors import InputError
from rsa_pyro.neural.alternatives import ObservedUtterances, SpeakerSamples
from rsa_pyro.neural.language_model import SpeakerModel
from rsa_pyro.neural.listener import NeuralListener
from rsa_pyro.neural.meanings import ConditionedMeaning, FactoredMeaning
from rsa_pyro.neural.objects import Encoder, Space
from rsa_pyro.neural.text import Vocabulary

FORMAT_VERSION = "1"
_MODULES = (FactoredMeaning, ConditionedMeaning, SpeakerModel)
_CLASSES = {
    each.__name__: each for each in (*_MODULES, NeuralListener, ObservedUtterances, SpeakerSamples, Space, Vocabulary)
}


def write_file(path: Path, content: Any, tensors: Mapping[str, Tensor], *, overwrite: bool = True) -> None:
    text = json.dumps(content)
    metadata = {"format_version": FORMAT_VERSION, "rsa_pyro": text, "sha256": _checksum(text, tensors)}
    # Cloned, since the format has no place for tied weights.
    data = safetensors.torch.save(
        {name: each.detach().clone().contiguous() for name, each in tensors.items()}, metadata
    )
    write_whole(path, data, overwrite=overwrite, parents=True)


def read_file(path: Path) -> tuple[Any, dict[str, Tensor]]:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            content = json.loads(metadata["rsa_pyro"])
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except (safetensors.SafetensorError, OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or was not saved by rsa_pyro ({error}). Delete it, and train again."
        ) from error
    if (version := metadata.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this reads {FORMAT_VERSION}. Upgrade rsa-pyro.")
    if metadata.get("sha256") != _checksum(metadata["rsa_pyro"], tensors):
        raise InputError(f"{path} is damaged (its checksum is wrong). Copy it again, or delete it and train again.")
    return content, tensors


def _checksum(text: str, tensors: Mapping[str, Tensor]) -> str:
    digest = sha256(text.encode())
    for name in sorted(tensors):
        digest.update(tensors[name].detach().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def within(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): each for name, each in tensors.items() if name.startswith(prefix)}


def take_apart(model: Any) -> tuple[Any, dict[str, Tensor]]:
    """A model as a description that JSON can hold, and its weights."""
    tensors: dict[str, Tensor] = {}

    def describe(part: Any, prefix: str) -> Any:
        if isinstance(part, Tensor):
            tensors[name := prefix.removesuffix(".")] = part
            return {"tensor": name}
        if isinstance(part, nn.Module):
            tensors.update(part.state_dict(prefix=prefix))
        if type(part) in _MODULES:
            settings = part.config()
        elif is_dataclass(part) and type(part) in _CLASSES.values():
            settings = {
                each.name: getattr(part, each.name) for each in fields(part) if each.metadata.get("saved", True)
            }
        elif isinstance(part, nn.Module) or hasattr(part, "advance"):
            return {"custom": type(part).__name__}
        else:
            return {"value": part.item() if hasattr(part, "item") else part}
        described = {name: describe(each, f"{prefix}{name}.") for name, each in settings.items()}
        return {"class": type(part).__name__, "settings": described}

    return describe(model, ""), tensors


def save(model: NeuralListener | SpeakerModel, path: str | PathLike[str], *, overwrite: bool = False) -> None:
    """Save a listener, with its source of alternatives, or a speaker. Only `overwrite` replaces a file."""
    source = model.alternatives if isinstance(model, NeuralListener) else None
    speaker = source.speaker if isinstance(source, SpeakerSamples) else None
    if not isinstance(model, NeuralListener | SpeakerModel) or not isinstance(speaker, SpeakerModel | None):
        raise InputError(
            f"A {type(speaker or model).__name__} cannot be saved here. Save what train or train_speaker returns; "
            "take a language model of your own out first, with dataclasses.replace(listener, alternatives=...)."
        )
    write_file(Path(path).expanduser(), *take_apart(model), overwrite=overwrite)


def load(path: str | PathLike[str], *, meaning: nn.Module | None = None, encoder: Encoder | None = None) -> Any:
    """The saved listener or speaker. Code is never stored, so pass again a `meaning` or `encoder` of your own."""
    path = Path(path).expanduser()
    content, tensors = read_file(path)

    def build(described: Any, prefix: str) -> Any:
        if "value" in described:
            return described["value"]
        if "tensor" in described:
            return tensors[described["tensor"]]
        if "custom" in described:
            if meaning is None:
                raise InputError(f"{path} holds the weights of your own {described['custom']}. Pass one as meaning=.")
            meaning.load_state_dict(within(tensors, prefix))
            return meaning.eval()
        settings = {name: build(each, f"{prefix}{name}.") for name, each in described["settings"].items()}
        # Without memory or random numbers of its own: the weights come from the file.
        with torch.device("meta"):
            part = _CLASSES[described["class"]](**settings)
        if isinstance(part, nn.Module):
            part.load_state_dict(within(tensors, prefix), assign=True)
            part.eval()
        return part

    try:
        model = build(content, "")
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise InputError(f"{path} holds no finished model, or its weights do not fit it ({error}).") from error
    if isinstance(model, NeuralListener):
        return replace(model, encoder=encoder)
    model.encoder = encoder
    return model
