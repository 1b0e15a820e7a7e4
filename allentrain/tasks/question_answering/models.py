"""Finds the answer to a question in a text."""

from typing import Any

import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common.checks import check_positive
from allentrain.data import Vocabulary
from allentrain.models.model import Model, Outputs
from allentrain.modules.text_field_embedders import BasicTextFieldEmbedder
from allentrain.modules.token_embedders import PretrainedTransformerEmbedder
from allentrain.tasks.question_answering.metrics import SquadEmAndF1


class _EmbedderWithHead(PretrainedTransformerEmbedder):
    """Also loads the layer that scores spans, from a model that has been trained to."""

    auto_class = "AutoModelForQuestionAnswering"

    @override
    def _adopt(self, model: Any) -> None:
        self.transformer_model = model.base_model
        self.loaded_head = [model.qa_outputs]  # In a list, so that it is no submodule of this one.


@Model.register("transformer_qa")
class TransformerQA(Model):
    """The answer is the span of at most `max_answer_length` pieces that scores highest in any window.

    With `allow_no_answer`, it is empty if every window's first piece scores higher. The loss is a mean over windows.
    """

    for_task = "question_answering"
    forwards_keys_to = PretrainedTransformerEmbedder

    def __init__(
        self,
        vocab: Vocabulary,
        transformer_model_name: str = "bert-base-cased",
        max_answer_length: int = 30,
        allow_no_answer: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, kwargs.pop("regularizer", None), kwargs.pop("serialization_dir", None))
        check_positive(max_answer_length=max_answer_length)
        embedder = _EmbedderWithHead(transformer_model_name, **kwargs)
        self._text_field_embedder = BasicTextFieldEmbedder({"tokens": embedder})
        self._linear_layer = embedder.loaded_head.pop().requires_grad_()
        self._max_answer_length, self._allow_no_answer = max_answer_length, allow_no_answer
        self._scores = SquadEmAndF1()

    def forward(
        self,
        token_ids: Tensor,
        type_ids: Tensor,
        context_span: Tensor,
        metadata: list[dict[str, Any]],
        answer_span: Tensor | None = None,
    ) -> Outputs:
        """The tensors are (questions, windows, ...). `context_span` has the context's first piece and its end."""
        is_window = token_ids[..., 0] >= 0
        ids, types = token_ids[is_window].long(), type_ids[is_window].long()
        pieces = {"token_ids": ids.clamp(min=0), "mask": ids >= 0, "type_ids": types.clamp(min=0)}
        logits = self._linear_layer(self._text_field_embedder({"tokens": pieces})).float()
        places, (first, end) = torch.arange(ids.size(1), device=ids.device), context_span[is_window].split(1, dim=1)
        in_context = (places >= first) & (places < end)
        logits = logits.masked_fill(~(in_context | (places == 0)).unsqueeze(2), -torch.inf)
        found = self._best_spans(logits.detach(), in_context).split(is_window.sum(1).tolist())
        answers = [self._answer(*each) for each in zip(found, metadata, strict=True)]
        outputs: Outputs = {key: [each[key] for each in answers] for key in answers[0]}
        if answer_span is not None:
            outputs |= {"loss": nn.functional.cross_entropy(logits, answer_span[is_window]), "loss_weight": len(ids)}
            for answer, each in zip(outputs["best_span_str"], metadata, strict=True):
                self._scores(answer, each["answers"])
        return outputs

    def _best_spans(self, logits: Tensor, in_context: Tensor) -> Tensor:
        """For each window: its best span's score, first piece and last piece, and the score for no answer."""
        starts, ends = logits.masked_fill(~in_context.unsqueeze(2), -torch.inf).unbind(2)
        longest = self._max_answer_length
        reachable = nn.functional.pad(ends, (0, longest - 1), value=-torch.inf).unfold(1, longest, 1)
        scores, best = (starts.unsqueeze(2) + reachable).flatten(1).max(1)
        return torch.stack(
            [scores, best // longest, best // longest + best % longest, logits[:, 0].sum(1)], dim=1
        ).cpu()

    def _answer(self, windows: Tensor, metadata: dict[str, Any]) -> Outputs:
        window = int(windows[:, 0].argmax())
        score, *span, _ = windows[window].tolist()
        start = end = 0
        if score > (float(windows[:, 3].min()) if self._allow_no_answer else -torch.inf):
            first, last = (int(each + metadata["shifts"][window]) for each in span)
            start, end = int(metadata["offsets"][first, 0]), int(metadata["offsets"][last, 1])
        text = metadata["context"][start:end]
        start += len(text) - len(text.lstrip())  # Some tokenizers count the space before a word as its own.
        return {"id": metadata["id"], "best_span_str": text.lstrip(), "start": start, "end": end, "score": score}

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {f"per_instance_{name}": value for name, value in self._scores.get_metric(reset).items()}
