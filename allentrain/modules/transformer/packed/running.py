"""From a padded batch to a model's layers, and back."""

from typing import Any

from torch import Tensor

from allentrain.modules.transformer.attention import has_flash
from allentrain.modules.transformer.packed.choice import ARCHITECTURES
from allentrain.modules.transformer.packed.parts import Attending, project
from allentrain.modules.transformer.packing import Packing
from allentrain.nn.fast_paths import run_as
from allentrain.nn.replay import replayed


def run_packed(
    model: Any, token_ids: Tensor, mask: Tensor, type_ids: Tensor | None, all_layers: bool, first_token_only: bool
) -> list[Tensor]:
    """The last layer's output, or every layer's, with zeros at padding.

    With `first_token_only`, the last layer works out nothing else, and the other tokens get zeros too.
    """
    packing = _packing_for(model, mask)
    *earlier, last = _run_model(model, packing, token_ids, type_ids, all_layers, first_token_only)
    return [*map(packing.unpacked, earlier), packing.unpacked(last, first_token_only)]


def packed_logits(model: Any, token_ids: Tensor, mask: Tensor) -> Tensor:
    """A language model's `logits[mask]`."""
    packing = _packing_for(model.base_model, mask)
    [tokens] = run_as(model.base_model, _run_model, packing, token_ids)
    return project(model.lm_head, packing.in_batch_order(tokens))


def _packing_for(model: Any, mask: Tensor) -> Packing:
    has_bias = type(model).__name__ == "MPNetModel"  # Flash attention takes none.
    is_flash = not has_bias and has_flash(model.get_input_embeddings().weight, _head_size(model.config))
    return Packing(mask, is_flash, is_training=model.training)


def _head_size(config: Any) -> int:
    return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def _run_model(
    model: Any,
    packing: Packing,
    token_ids: Tensor,
    type_ids: Tensor | None = None,
    all_layers: bool = False,
    first_token_only: bool = False,
) -> list[Tensor]:
    inputs = {"input_ids": packing.packed(token_ids)[None]}
    if type_ids is not None:
        inputs["token_type_ids"] = packing.packed(type_ids)[None]
    attending = Attending(packing.layout, _head_size(model.config), all_layers, first_token_only)
    return replayed(model, ARCHITECTURES[type(model).__name__].run, inputs, attending)
