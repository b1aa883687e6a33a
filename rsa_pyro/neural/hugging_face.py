"""A causal language model from Hugging Face as S0. It needs `pip install "rsa-pyro[transformers]"`."""

import inspect
import re
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

import torch
from torch import Tensor

from rsa_pyro.errors import InputError, TooLargeError
from rsa_pyro.options import require_count


class HuggingFaceModel:
    """S0(· | object) is the model's continuation of `prompt(object)`. By default the objects are the prompts.

    Args:
        name: a model on the Hub, or a folder. Only safetensors weights are read, and none of the model's code is run.
        stop: a regular expression. A token in which it is found ends the utterance, as does the end of the text.
        max_length: the number of tokens at which an utterance is cut off.
    """

    def __init__(
        self,
        name: str | PathLike[str],
        prompt: Callable[[Any], str] = str,
        *,
        stop: str = r"[.!?\n]",
        max_length: int = 20,
    ) -> None:
        require_count("max_length", max_length)
        try:
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError as error:
            raise InputError('Hugging Face models need an extra: pip install "rsa-pyro[transformers]"') from error
        try:
            self.tokenizer: Any = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            self.model: Any = AutoModelForCausalLM.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load {name} as a causal language model. Check its name. ({error})") from error
        self.prompt, self.max_length = prompt, max_length
        # transformers is renaming this argument, and the name that a model does not know would be ignored.
        self._cache_name = "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"
        tokens = self.tokenizer.batch_decode([[number] for number in range(len(self.tokenizer))])
        ends = {number for number, token in enumerate(tokens) if re.search(stop, token)}
        self.ends = sorted(ends | {self.tokenizer.eos_token_id} - {None})

    def start(self, objects: Any) -> tuple[Tensor, Any]:
        prompts = [torch.tensor(each) for each in self.tokenizer([self.prompt(each) for each in objects])["input_ids"]]
        if not all(map(len, prompts)):
            raise InputError("A prompt is empty. Give the model some text to continue for every object.")
        room = getattr(self.model.config, "max_position_embeddings", torch.inf) - self.max_length
        if (longest := max(map(len, prompts))) > room:
            raise TooLargeError(f"A prompt has {longest:,} tokens, and the model has room for {room:,}. Shorten it.")
        tokens = torch.nn.utils.rnn.pad_sequence(prompts, batch_first=True, padding_value=-1, padding_side="left")
        log_probs, state = self._read(tokens.clamp(min=0), (tokens >= 0).long(), None)
        # An utterance has at least one token.
        log_probs[:, self.ends] = -torch.inf
        return log_probs.log_softmax(1), state

    def advance(self, state: Any, rows: Tensor, symbols: Tensor) -> tuple[Tensor, Any]:
        mask, cache = state
        cache.reorder_cache(rows)
        return self._read(symbols[:, None], torch.nn.functional.pad(mask[rows], (0, 1), value=1), cache)

    @torch.no_grad()
    def _read(self, tokens: Tensor, mask: Tensor, cache: Any) -> tuple[Tensor, Any]:
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        options = {"attention_mask": mask, "position_ids": positions, self._cache_name: cache}
        output = self.model(tokens, use_cache=True, logits_to_keep=1, **options)
        # Some models have more outputs than their tokenizer has tokens.
        return output.logits[:, -1, : len(self.tokenizer)].log_softmax(1), (mask, output[self._cache_name])

    def text(self, symbols: Sequence[int]) -> str:
        return self.tokenizer.decode(list(symbols), skip_special_tokens=True).strip()
