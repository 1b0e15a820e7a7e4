"""Any number of labels for a text."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common.checks import ConfigurationError
from allentrain.metrics import CategoricalAccuracy, FBetaMultiLabelMeasure
from allentrain.models.model import Model, Outputs, to_numpy
from allentrain.models.util import label_names
from allentrain.tasks.classification.basic_classifier import BasicClassifier


@Model.register("multi_label_classifier")
class MultiLabelClassifier(BasicClassifier):
    """Gives each label whose probability reaches `threshold`. A class weight scales the loss where that label is on."""

    for_task = "multi_label"

    def __init__(self, *, threshold: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 < threshold < 1:
            raise ConfigurationError(f"threshold must be between 0 and 1, not {threshold}.")
        self._threshold = threshold
        self._f1 = {each: FBetaMultiLabelMeasure(1, each, threshold=threshold) for each in ("micro", "macro")}
        self._accuracy = CategoricalAccuracy()

    @override
    def _judge(self, logits: Tensor, label: Tensor | None) -> Outputs:
        outputs = {"logits": logits, "probs": logits.float().sigmoid()}
        if label is None:
            return outputs
        if label.dim() != 2:
            raise ConfigurationError('A multi_label_classifier needs a reader whose label_type is "multiple".')
        for metric in self._f1.values():
            metric(outputs["probs"], label)
        self._accuracy.count(((outputs["probs"] >= self._threshold) == label).all(1))
        targets = torch.lerp(label.float(), logits.new_tensor(0.5, dtype=torch.float32), self._label_smoothing)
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
