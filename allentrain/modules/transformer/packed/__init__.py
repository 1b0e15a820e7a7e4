"""Runs a pretrained model's own weights on real tokens only. It is the same function as the model's `forward`."""

from allentrain.modules.transformer.packed.choice import can_pack, can_pack_with_head
from allentrain.modules.transformer.packed.parts import first_position
from allentrain.modules.transformer.packed.running import packed_logits, run_packed

__all__ = ["can_pack", "can_pack_with_head", "first_position", "packed_logits", "run_packed"]
