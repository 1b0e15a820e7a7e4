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
            if not train_parameters or (freeze_layers is not None and layer_number(model, name) < freeze_layers):
                parameter.requires_grad_(False)
        self._adopt(model)

    def _adopt(self, model: Any) -> None:
        self.transformer_model = model
