"""The parts of AllenNLP that allentrain leaves out."""

import re

_PARTS = {
    "elmo": "ELMo is out of allentrain's scope. Use a pretrained_transformer.",
    "vision|image|vilbert|vqa|nlvr|gqa|visual|region_?detector|grid_?embedder|resnet|faster_rcnn": (
        "Vision is out of allentrain's scope."
    ),
    "fairness|bias_?(mitigat|direction)|adversarial_?bias": "Fairness tools are out of allentrain's scope.",
    "checklist|task_?suite": "CheckList is out of allentrain's scope.",
    "interpret|saliency|attacker|hotflip|input.?reduction|(simple|smooth|integrated).?gradient|influence": (
        "Interpretation is out of allentrain's scope."
    ),
    "fairscale": 'FairScale is not used. Set trainer.engine to "fsdp", or trainer.activation_checkpointing.',
}


def why_left_out(name: str) -> str | None:
    """For a registered name or a dotted path that allentrain does not have."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name).lower()
    return next((why for pattern, why in _PARTS.items() if re.search(rf"(?<![a-z])({pattern})", words)), None)
