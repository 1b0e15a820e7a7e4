"""Any number of labels for a text."""

from typing import Any, override

import numpy as np
import torch
from torch import Tensor, nn

from allentrain.common.checks import ConfigurationError
from allentrain.metrics import FBetaMultiLabelMeasure
from allentrain.models.model import Model, Outputs, to_numpy
from allentrain.models.util import label_names
from allentrain.tasks.classification.basic_classifier import BasicClassifier


@Model.register("multi_label_classifier")
class MultiLabelClassifier(BasicClassifier):
    """The layers of `basic_classifier`, with a yes or a no for each label. Its reader's `label_type` must be
    `multiple`.

    Args:
        threshold: A label is given if its probability reaches this.
        class_weights: What the loss is multiplied by where a label is on; one that is not named has 1. `balanced`
            weighs each by how rare it is in the training data.
        label_smoothing: Moves each target, a 0 or a 1, this share of the way to a half.
        num_labels: It is not needed. If it is given, it must be the number of labels in the vocabulary.
    """

    for_task = "multi_label"

    def __init__(self, *, threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 < threshold < 1:
            raise ConfigurationError(f"threshold must be between 0 and 1, not {threshold}.")
        self._threshold = threshold
        self._f1 = {average: FBetaMultiLabelMeasure(1, average, threshold=threshold) for average in ("micro", "macro")}

    @override
    def _judge(self, logits: Tensor, label: Tensor | None) -> Outputs:
        outputs = {"logits": logits, "probs": logits.float().sigmoid()}
        if label is None:
            return outputs
        if label.dim() != 2:
            raise ConfigurationError('A multi_label_classifier needs a reader whose label_type is "multiple".')
        # Only the ids of unseen labels, which are never trained on, are below zero.
        has_unseen = not self.training and label.size(1) > self._num_labels and bool((label < 0).any())
        width = self._count_named_labels() if has_unseen else label.size(1)
        label, unseen = label[:, :width], label[:, width:]
        if label.size(1) != self._num_labels:
            raise self._size_error(label.size(1))
        is_right = ((outputs["probs"] >= self._threshold) == label).all(1)
        for metric in self._f1.values():
            metric(outputs["probs"], label)
        if has_unseen:
            is_right &= (unseen == 0).all(1)
            for metric in self._f1.values():
                metric.count_unseen(unseen[unseen != 0].tolist())
        self._accuracy.count(is_right)
        targets = torch.lerp(label.float(), logits.new_full((), 0.5, dtype=torch.float32), self._label_smoothing)
        loss = nn.functional.binary_cross_entropy_with_logits(logits.float(), targets, pos_weight=self._class_weights)
        return outputs | {"loss": loss}

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        readable = super().make_output_human_readable(output_dict)
        del readable["label"]
        return {"labels": self._labels_on(output_dict["probs"]), **readable}

    def _labels_on(self, probs: Tensor) -> list[list[str]]:
        """All that reach the threshold, the likeliest first, however few probabilities are shown."""
        names = label_names(self.vocab.get_index_to_token_vocabulary(self.label_namespace), self._num_labels)
        chosen = []
        for row in to_numpy(probs).astype(float):
            ids = np.flatnonzero(row >= self._threshold)
            chosen.append([names[index] for index in ids[np.argsort(-row[ids], kind="stable")]])
        return chosen

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        """`accuracy` is the share of texts whose labels are all right."""
        scores = {f"{name}_f1": metric.get_metric(reset)["fscore"] for name, metric in self._f1.items()}
        return super().get_metrics(reset) | scores
