"""Loads a pretrained model, and decides which parts of it train."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from allentrain.common import FromParams, JsonDict
from allentrain.common.checks import check_positive
from allentrain.common.runtime.extras import import_extra
from allentrain.nn import cached_transformers
from allentrain.nn.pretrained_layers import layer_number


@dataclass
class Lora(FromParams):
    """Trains a small, low-rank update to some of a pretrained model's layers, and freezes the rest (Hu et al. 2021).

    Args:
        r: The rank of each update. A higher one can learn more, and has more parameters.
        alpha: Each update is multiplied by `alpha / r`.
        dropout: In training, the chance that a feature of an update's input is dropped.
        target_modules: The layers that get an update: a list of the ends of their names, or a regex for the whole name.
            Unset, peft chooses by the architecture.
    """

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
    """The config keys of every component that holds a pretrained model.

    Args:
        model_name: The model's name on the Hugging Face Hub, or its folder. The reader needs the same, so that the ids
            mean the same pieces.
        train_parameters: If false, no weight of the pretrained model trains.
        freeze_layers: Keeps the embeddings and this many of the lowest layers from training.
        lora: Trains a low-rank update in place of the model's own weights, which takes less memory.
        gradient_checkpointing: Computes each layer again in the backward pass, which saves memory and takes longer.
        load_weights: If false, the model has its architecture but starts from random weights.
        override_weights_file: A safetensors or torch file, all of whose weights for the model replace the pretrained
            ones. It must lack none.
        override_weights_strip_prefix: What stands before the model's own names in `override_weights_file`. Names
            without it are passed over.
        reinit_modules: Gives random weights again to the last so many layers, to a list of layers by number (from 0),
            or to the modules whose names match a list of regexes.
        tokenizer_kwargs: Passed to transformers' `from_pretrained` for the tokenizer. Its `added_tokens` lists new
            pieces, which the model gets vectors for. The reader needs the same.
        transformer_kwargs: Passed to transformers' `from_pretrained` for the model, such as a `revision` or changes to
            its config.
    """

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
            model_name,
            override_weights_file=override_weights_file,
            override_weights_strip_prefix=override_weights_strip_prefix,
            reinit_modules=reinit_modules,
            load_weights=load_weights,
            auto_class=self.auto_class,
            min_vocab_size=len(self.tokenizer),
            **transformer_kwargs or {},
        )
        if gradient_checkpointing:
            model.activation_checkpointing_enable()
        if lora is not None:
            lora.add_to(model)
        for name, parameter in model.named_parameters():
            is_in_frozen_layer = freeze_layers is not None and layer_number(model, name) < freeze_layers
            if is_in_frozen_layer or not train_parameters:
                parameter.requires_grad_(False)
        self._adopt(model)

    def _adopt(self, model: Any) -> None:
        """Keeps the loaded model. A subclass may keep only a part of it."""
        self.transformer_model = model
