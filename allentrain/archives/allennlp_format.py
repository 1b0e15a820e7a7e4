"""What it takes to read an archive of AllenNLP 2's."""

import re
from typing import Any

import torch

from allentrain.common import JsonDict
from allentrain.common.config.dotted_keys import flatten
from allentrain.nn.weights import Weights

# transformers no longer saves its positions and causal masks, and its question-answering models have no pooler.
_UNUSED = re.compile(r"\.(embeddings\.position_ids|attn\.(masked_)?bias|transformer_model\.pooler\.dense\.\w+)$")


def defaults_for(config: JsonDict) -> dict[str, Any]:
    """AllenNLP's values of `common.defaults`. spaCy's tagger is loaded only if an indexer reads what it adds."""
    reads_tags = any(key.endswith(".feature_name") and value != "text" for key, value in flatten(config))
    return {
        "tokenizer": {"type": "spacy", "pos_tags": reads_tags},
        "accuracy3_by_logits": False,
        "character_namespace": "tokens",
        "label_namespace_for_each_task": False,
        "raw_outputs": True,
        "space_before_words": False,
        "unknown_piece_for_empty_words": False,
        "unscored_pos_tags": ["``", "''", ":", ",", ".", "PU", "PUNCT", "SYM"],
    }


def without_unused(weights: Weights, model: torch.nn.Module) -> Weights:
    wanted = model.state_dict()
    return {name: tensor for name, tensor in weights.items() if name in wanted or not _UNUSED.search(name)}
