from typing import Dict

import torch
from allennlp.data import TextFieldTensors, Vocabulary
from allennlp.models.model import Model
from allennlp.modules import FeedForward, Seq2SeqEncoder, TextFieldEmbedder
from allennlp.modules.span_extractors import SpanExtractor
from allennlp.nn import InitializerApplicator, util
from allennlp.training.metrics import CategoricalAccuracy
from overrides import overrides


@Model.register("best_span")
class BestSpan(Model):
    def __init__(
        self,
        vocab: Vocabulary,
        embedder: TextFieldEmbedder,
        encoder: Seq2SeqEncoder,
        extractor: SpanExtractor,
        feedforward: FeedForward,
        initializer: InitializerApplicator = InitializerApplicator(),
        **kwargs,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self.embedder, self.encoder, self.extractor, self.feedforward = embedder, encoder, extractor, feedforward
        self.output = torch.nn.Linear(feedforward.get_output_dim(), vocab.get_vocab_size("labels"))
        self.accuracy = CategoricalAccuracy()
        initializer(self)

    @overrides
    def forward(
        self, text: TextFieldTensors, spans: torch.IntTensor, label: torch.IntTensor = None
    ) -> Dict[str, torch.Tensor]:
        mask, span_mask = util.get_text_field_mask(text), spans[:, :, 0] >= 0
        vectors = self.extractor(self.encoder(self.embedder(text), mask), spans.clamp(min=0), mask, span_mask)
        logits = self.output(util.masked_max(self.feedforward(vectors), span_mask.unsqueeze(-1), dim=1))
        outputs = {"logits": logits}
        if label is not None:
            self.accuracy(logits, label)
            outputs["loss"] = torch.nn.functional.cross_entropy(logits, label)
        return outputs

    @overrides
    def make_output_human_readable(self, output_dict: Dict[str, torch.Tensor]) -> Dict[str, torch.Tensor]:
        best = output_dict["logits"].argmax(-1).tolist()
        output_dict["label"] = [self.vocab.get_token_from_index(each, "labels") for each in best]
        return output_dict

    @overrides
    def get_metrics(self, reset: bool = False) -> Dict[str, float]:
        return {"accuracy": self.accuracy.get_metric(reset)}
