"""Whether the packed path gives just what a model's own `forward` would."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor, nn

from allentrain.modules.transformer.packed import bert, gpt2, llama, modernbert, mpnet
from allentrain.modules.transformer.packed.parts import first_position
from allentrain.nn.fast_paths import all_within, may_stand_in
from allentrain.nn.host import host_copy, on_host


class Architecture(NamedTuple):
    run: Callable[..., list[Tensor]]
    """Takes the model, its packed inputs and an `Attending`. On a GPU it is recorded, so it may read nothing back."""
    is_causal: bool = False


_BERT = Architecture(bert.run_bert)
_LLAMA = Architecture(llama.run, is_causal=True)
ARCHITECTURES = {
    "BertModel": _BERT,
    "RobertaModel": _BERT,
    "XLMRobertaModel": _BERT,
    "CamembertModel": _BERT,
    "ElectraModel": _BERT,
    "DistilBertModel": Architecture(bert.run_distilbert),
    "MPNetModel": Architecture(mpnet.run),
    "ModernBertModel": Architecture(modernbert.run),
    "GPT2Model": Architecture(gpt2.run, is_causal=True),
    "LlamaModel": _LLAMA,
    "MistralModel": _LLAMA,
    "Qwen2Model": _LLAMA,
    "Qwen3Model": _LLAMA,
    "GemmaModel": _LLAMA,
    "Gemma3TextModel": _LLAMA,
}

_BLOCK_NAMES = {
    *("model", "embeddings", "encoder", "transformer", "layer", "layers", "h"),
    *("attention", "attn", "self", "self_attn", "intermediate", "output", "ffn", "mlp"),
}
_DROPOUT_NAMES = {"dropout", "attn_dropout"}
_SETTINGS_NOT_REPRODUCED = (
    "use_bidirectional_attention",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "reorder_and_upcast_attn",
)
_PLAIN_ATTENTIONS = {"eager", "sdpa", "flex_attention", "flash_attention_2", "flash_attention_3"}
_FIXED_ROTATIONS = {"default", "linear", "llama3", "yarn"}
"""The others change with the width of the padded batch."""


def can_pack(model: Any, token_ids: Tensor, mask: Tensor) -> bool:
    return _is_reproduced(model) and _is_untouched(model) and _has_plain_positions(model, token_ids, mask)


def can_pack_with_head(model: Any, token_ids: Tensor, mask: Tensor) -> bool:
    """For a causal language model, whose logits are its `lm_head` on its base model's output."""
    base = getattr(model, "base_model", None)
    if type(model).__module__ != type(base).__module__ or not _is_reproduced(base):
        return False
    is_causal = ARCHITECTURES[type(base).__name__].is_causal
    return is_causal and _is_untouched(model) and _has_plain_positions(base, token_ids, mask)


def _is_reproduced(model: Any) -> bool:
    architecture = ARCHITECTURES.get(type(model).__name__)
    if architecture is None or not type(model).__module__.startswith("transformers.models."):
        return False
    config = model.config
    if getattr(config, "is_causal", None) not in (None, architecture.is_causal):
        return False
    if getattr(config, "is_decoder", False) and not architecture.is_causal:
        return False
    if any(getattr(config, name, None) for name in _SETTINGS_NOT_REPRODUCED):
        return False
    if getattr(config, "tie_last_hidden_states", None) is False:
        return False
    return config._attn_implementation in _PLAIN_ATTENTIONS and _kinds_of_rotation(model) <= _FIXED_ROTATIONS


def _kinds_of_rotation(model: Any) -> set[str]:
    kinds = getattr(getattr(model, "rotary_emb", None), "rope_type", "default")
    return set(kinds.values()) if isinstance(kinds, dict) else {kinds}


def _is_untouched(model: nn.Module) -> bool:
    return may_stand_in(*all_within(model), through_wrappers=True) and _has_own_blocks(model, type(model).__module__)


def _has_own_blocks(block: nn.Module, home: str) -> bool:
    """Whether every part that the path stands in for is of its original class. The others are called as they are."""
    for name, part in block._modules.items():
        if name in _DROPOUT_NAMES and type(part) is not nn.Dropout:
            return False
        is_block = name in _BLOCK_NAMES or name.isdecimal()
        if not is_block:
            continue
        is_original = type(part).__module__ == home or type(part) is nn.ModuleList
        if part is None or not is_original or not _has_own_blocks(part, home):
            return False
    return True


def _has_plain_positions(model: Any, token_ids: Tensor, mask: Tensor) -> bool:
    """Whether there are tokens, and each sequence's positions simply count up from its first column."""
    is_real = on_host(mask).numpy()
    if not is_real.any() or (is_real[:, 1:] > is_real[:, :-1]).any():
        return False
    ids = host_copy(token_ids) if first_position(model) else None
    # RoBERTa and its kin do not count a padding id, even one that the text itself spells out.
    return ids is None or not (ids.numpy()[is_real] == model.embeddings.padding_idx).any()
