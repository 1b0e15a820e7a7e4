"""What the built-in models have in common."""

from itertools import pairwise
from typing import Any, Literal

import torch
from torch import Tensor

from allentrain.common.checks import ConfigurationError, check_dimensions_match, check_positive, suggest
from allentrain.data import Vocabulary
from allentrain.models.model import Outputs, to_numpy
from allentrain.models.shown import shown

ClassWeights = dict[str, float] | Literal["balanced"] | None


def chained_output_dim(**modules: Any) -> int:
    """Checks that each module that is there fits the one before it, and gives the last one's output size."""
    present = [(name, module) for name, module in modules.items() if module is not None]
    for (before_name, before), (name, module) in pairwise(present):
        check_dimensions_match(
            module.get_input_dim(), before.get_output_dim(), f"{name}'s input size", f"{before_name}'s output size"
        )
    return present[-1][1].get_output_dim()


def count_labels(vocab: Vocabulary, namespace: str) -> int:
    if namespace not in vocab.get_namespaces():
        raise ConfigurationError(
            f"The vocabulary has no labels in the label_namespace {namespace!r}. Does the data have labels? "
            f"If they are already ids, set num_labels.\n{suggest(namespace, vocab.get_namespaces(), 'namespaces')}"
        )
    return vocab.get_vocab_size(namespace)


def weigh_classes(vocab: Vocabulary, namespace: str, weights: ClassWeights) -> Tensor | None:
    """A label that is not named has 1. `balanced` is the mean count of a label in training, over its own."""
    if weights is None:
        return None
    labels = vocab.get_token_to_index_vocabulary(namespace)
    if not isinstance(weights, dict):
        counts = vocab.label_counts.get(namespace)
        if not counts:
            raise ConfigurationError("This vocabulary has no counts of its labels. Give class_weights by label.")
        mean_count = sum(counts.values()) / len(labels)
        weights = {label: mean_count / max(1, counts.get(label, 0)) for label in labels}
    for label, weight in weights.items():
        if label not in labels:
            raise ConfigurationError(f"class_weights names {label!r}.\n{suggest(label, labels, 'labels')}")
        check_positive(class_weights=weight)
    return torch.tensor([float(weights.get(label, 1)) for label in labels])


def name_probabilities(probs: Tensor, names: dict[int, str]) -> Outputs:
    """Each row's `label`, and the `probabilities` that are shown by name, the likeliest first."""
    labels = label_names(names, probs.size(-1))
    values, order = probs.sort(descending=True, stable=True)
    top_k = shown().top_k
    named = [
        dict(zip(map(labels.__getitem__, ids.tolist()), row.tolist(), strict=True))
        for ids, row in zip(to_numpy(order[:, :top_k]), to_numpy(values[:, :top_k]), strict=True)
    ]
    return {"label": [next(iter(probabilities)) for probabilities in named], "probabilities": named}


def label_names(names: dict[int, str], count: int) -> list[str]:
    """A label that came as an id is called by that."""
    return [names[index] if index in names else str(index) for index in range(count)]


def raw_if_shown(outputs: Outputs) -> Outputs:
    return outputs if shown().raw_outputs else {}


def without_padding(padded: Tensor, mask: Tensor) -> list[Any]:
    """Each row as an array of its own length, so that a prediction does not show how long its batch mates were."""
    return [row[real] for row, real in zip(to_numpy(padded), to_numpy(mask), strict=True)]
