import json
import os
from collections import Counter
from typing import Any, Dict, List, Optional

import allennlp.data
import allennlp.nn.util as nn_util
import torch
from allennlp.common.util import pad_sequence_to_length
from allennlp.data.fields.field import Field
from allennlp.models import Model
from allennlp.modules import Embedding
from allennlp.training import GradientDescentTrainer, Trainer, TrainerCallback
from allennlp.training.metrics.metric import Metric
from overrides import overrides


class LettersField(Field[torch.Tensor]):
    __slots__ = ["ids", "letters"]

    def __init__(self, text: str) -> None:
        self.letters, self.ids = list(text), None

    @overrides
    def count_vocab_items(self, counter: Dict[str, Dict[str, int]]):
        for letter in self.letters:
            counter["letters"][letter] += 1

    @overrides
    def index(self, vocab: allennlp.data.Vocabulary):
        self.ids = [vocab.get_token_index(letter, "letters") for letter in self.letters]

    @overrides
    def get_padding_lengths(self) -> Dict[str, int]:
        return {"letters": len(self.letters)}

    @overrides
    def as_tensor(self, padding_lengths: Dict[str, int]) -> torch.Tensor:
        return torch.LongTensor(pad_sequence_to_length(self.ids, padding_lengths["letters"]))

    @overrides
    def empty_field(self):
        return LettersField("")

    def __len__(self):
        return len(self.letters)


@allennlp.data.DatasetReader.register("letters")
class LettersReader(allennlp.data.DatasetReader):
    def _read(self, file_path):
        with open(file_path) as lines:
            for row in map(json.loads, lines):
                label = allennlp.data.fields.LabelField(row["label"])
                yield allennlp.data.Instance({"letters": LettersField(row["text"]), "label": label})


@Metric.register("mistakes")
class Mistakes(Metric):
    def __init__(self) -> None:
        self.counts = Counter()

    @overrides
    def __call__(self, predictions: torch.Tensor, gold_labels: torch.Tensor, mask: Optional[torch.BoolTensor] = None):
        predictions, gold_labels = self.detach_tensors(predictions, gold_labels)
        self.counts.update((predictions.argmax(-1) == gold_labels).tolist())

    @overrides
    def get_metric(self, reset: bool) -> Dict[str, float]:
        scores = {"mistakes": self.counts[False], "seen": sum(self.counts.values())}
        if reset:
            self.reset()
        return scores

    @overrides
    def reset(self) -> None:
        self.counts = Counter()


@Model.register("letters")
class Letters(Model):
    def __init__(self, vocab: allennlp.data.Vocabulary, metric: Metric) -> None:
        super().__init__(vocab)
        self.embedding = Embedding(embedding_dim=2, num_embeddings=vocab.get_vocab_size("letters"))
        self.metric = metric

    def forward(self, letters, label):
        logits = nn_util.masked_mean(self.embedding(letters), (letters > 0).unsqueeze(-1), dim=1)
        self.metric(logits, label)
        return {"loss": torch.nn.functional.cross_entropy(logits, label)}

    def get_metrics(self, reset=False):
        return self.metric.get_metric(reset)


@TrainerCallback.register("count_batches")
class CountBatches(TrainerCallback):
    batches = 0

    @overrides
    def on_batch(
        self,
        trainer: "GradientDescentTrainer",
        batch_inputs: List[Any],
        batch_outputs: List[Dict[str, Any]],
        batch_metrics: Dict[str, Any],
        epoch: int,
        batch_number: int,
        is_training: bool,
        is_primary: bool = True,
        batch_grad_norm: Optional[float] = None,
        **kwargs,
    ) -> None:
        self.batches += is_training

    @overrides
    def on_end(
        self,
        trainer: GradientDescentTrainer,
        metrics: Dict[str, Any] = None,
        epoch: int = None,
        is_primary: bool = True,
        **kwargs,
    ) -> None:
        with open(os.path.join(self.serialization_dir, "batches.txt"), "w") as file:
            file.write(str(self.batches))


@Trainer.register("doubling", constructor="from_partial_objects")
class DoublingTrainer(GradientDescentTrainer):
    @overrides
    def batch_outputs(self, batch: Dict[str, Any], for_training: bool) -> Dict[str, torch.Tensor]:
        outputs = super().batch_outputs(batch, for_training)
        return {"loss": outputs["loss"] * 2 + (0 if for_training else 100)}
