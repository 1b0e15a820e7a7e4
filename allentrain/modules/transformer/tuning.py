"""Loads a pretrained model, and decides which parts of it train."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from allentrain.common import FromParams, JsonDict, cached_transformers
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.extras import import_extra
from allentrain.common.file_utils import cached_path
from allentrain.common.util import matches_any

_LAYER_NUMBER = re.compile(r"(?:^|\.)(?:layer|layers|h|block)\.(\d+)\.")
_EMBEDDINGS = re.compile(r"embeddings|embed_|wte|wpe|shared")


@dataclass
class Lora(FromParams):
    """Trains an update of rank `r` to each of `target_modules`, by default peft's choice, and nothing else."""

    r: int = 8
    alpha: float = 16
    dropout: float = 0.0
    target_modules: list[str] | str | None = None

    def add_to(self, model: Any) -> None:
        check_positive(r=self.r, alpha=self.alpha)
        peft = import_extra("peft", "transformers")
        settings = {"lora_alpha": self.alpha, "lora_dropout": self.dropout, "target_modules": self.target_modules}
        is_transposed = any(type(module).__name__ == "Conv1D" for module in model.modules())  # As in GPT-2.
        peft.inject_adapter_in_model(peft.LoraConfig(r=self.r, fan_in_fan_out=is_transposed, **settings), model)


class PretrainedLoader:
    """The config keys of every component that holds a pretrained model. docs/transformers.md describes them."""

    auto_class = "AutoModel"

    def __init__(
        self,
        model_name: str,
        *,
        train_parameters: bool = True,
        freeze_layers: int | None = None,
        lora: Lora | None = None,
        gradient_checkpointing: bool | None = None,
        load_weights: bool = True,
        override_weights_file: str | None = None,
        override_weights_strip_prefix: str | None = None,
        reinit_modules: int | Sequence[int] | Sequence[str] | None = None,
        tokenizer_kwargs: JsonDict | None = None,
        transformer_kwargs: JsonDict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tokenizer = cached_transformers.get_tokenizer(model_name, **tokenizer_kwargs or {})
        model = cached_transformers.get(
            model_name, auto_class=self.auto_class, load_weights=load_weights, **transformer_kwargs or {}
        )
        if len(self.tokenizer) > model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(len(self.tokenizer), mean_resizing=not cached_transformers.is_bundled())
        if override_weights_file and not cached_transformers.is_bundled():
            _override_weights(model, override_weights_file, override_weights_strip_prefix or "")
        if reinit_modules:
            _reinitialize(model, reinit_modules)
        if gradient_checkpointing:
            model.activation_checkpointing_enable()
        if lora is not None:
            lora.add_to(model)
        for name, parameter in model.named_parameters():
            if not train_parameters or (freeze_layers is not None and layer_number(model, name) < freeze_layers):
                parameter.requires_grad_(False)
        self._adopt(model)

    def _adopt(self, model: Any) -> None:
        self.transformer_model = model


def count_layers(model: torch.nn.Module) -> int:
    return 1 + max((int(found[1]) for name in model.state_dict() if (found := _LAYER_NUMBER.search(name))), default=-1)


def layer_number(model: torch.nn.Module, parameter_name: str) -> int:
    """-1 for the embeddings, and the number of layers for whatever comes after the last."""
    if found := _LAYER_NUMBER.search(parameter_name):
        return int(found[1])
    return -1 if _EMBEDDINGS.search(parameter_name) else count_layers(model)


def _override_weights(model: Any, file: str, prefix: str) -> None:
    from safetensors.torch import load_file

    path = cached_path(file)
    weights = load_file(path) if path.endswith(".safetensors") else torch.load(path, "cpu", weights_only=True)
    own = {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
    if missing := model.load_state_dict(own, strict=False).missing_keys:
        raise ConfigurationError(f"{file} has no {prefix}{missing[0]}. Is override_weights_strip_prefix right?")


def _reinitialize(model: Any, which: int | Sequence[int] | Sequence[str]) -> None:
    """The last so many layers, the layers with these numbers, or the modules that these regexes match."""
    layers = count_layers(model)
    wanted: Any = range(layers - which, layers) if isinstance(which, int) else which
    if any(isinstance(each, int) and not 0 <= each < layers for each in wanted):
        raise ConfigurationError(f"reinit_modules is {which}, but the model's layers are 0 to {layers - 1}.")
    regexes = [each if isinstance(each, str) else rf"(^|\.)(layer|layers|h|block)\.{each}\." for each in wanted]
    if not (modules := [module for name, module in model.named_modules() if matches_any(regexes, name)]):
        raise ConfigurationError("reinit_modules matches no module.")
    for module in modules:
        for parameter in module.parameters(recurse=False):
            vars(parameter).pop("_is_hf_initialized", None)  # transformers leaves what it has loaded alone.
        model._init_weights(module)
