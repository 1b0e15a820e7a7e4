"""Finds the answer to a question in a text."""

from functools import partial
from typing import Any, NamedTuple, override

import torch
from torch import Tensor, nn

from allentrain.common.checks import check_positive
from allentrain.data import Vocabulary
from allentrain.models.model import Model, Outputs
from allentrain.modules.text_field_embedders import BasicTextFieldEmbedder
from allentrain.modules.token_embedders import PretrainedTransformerEmbedder
from allentrain.nn.host import on_host, to_device
from allentrain.tasks.question_answering.metrics import SquadEmAndF1


class _Window(NamedTuple):
    """Its best span, by the places of its pieces in the window."""

    score: float
    first: float
    last: float
    no_answer_score: float


class _EmbedderWithHead(PretrainedTransformerEmbedder):
    """Also loads the layer that scores spans, from a model that has been trained to."""

    auto_class = "AutoModelForQuestionAnswering"

    @override
    def _adopt(self, model: Any) -> None:
        self.transformer_model = model.base_model
        self.loaded_head = [model.qa_outputs]  # In a list, so that it is no submodule of this one.


@Model.register("transformer_qa")
class TransformerQA(Model):
    """Answers a question with the span of its context that scores highest in any window. The loss is a mean over
    windows.

    Args:
        transformer_model_name: The name of a pretrained model on the Hugging Face Hub, or its folder. One that was
            trained to answer questions keeps its last layer. The reader needs the same.
        max_answer_length: The most word pieces that a predicted answer may have.
        allow_no_answer: Gives an empty answer if every window's first piece, which stands for none, scores higher than
            the best span.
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
        self._max_answer_length = max_answer_length
        self._allow_no_answer = allow_no_answer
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
        device = token_ids.device
        is_window = on_host(token_ids)[..., 0] >= 0
        ids = on_host(token_ids)[is_window].long()
        types = on_host(type_ids)[is_window].long()
        pieces = {"token_ids": ids.clamp(min=0), "mask": ids >= 0, "type_ids": types.clamp(min=0)}
        pieces = {name: to_device(tensor, device) for name, tensor in pieces.items()}
        logits = self._linear_layer(self._text_field_embedder({"tokens": pieces})).float()
        places = torch.arange(ids.size(1), device=device)
        first, end = to_device(on_host(context_span)[is_window], device).split(1, dim=1)
        in_context = (places >= first) & (places < end)
        logits = logits.masked_fill(~(in_context | (places == 0)).unsqueeze(2), -torch.inf)
        found = self._best_spans(logits.detach(), in_context)
        window_counts = is_window.sum(1).tolist()
        if answer_span is None:
            return self._answers(metadata, window_counts, found)
        gold = to_device(on_host(answer_span)[is_window], device)
        outputs = {"loss": nn.functional.cross_entropy(logits, gold), "loss_weight": len(ids)}
        if self.training:  # Only the metric needs the answers, and it can wait for them.
            self._scores.defer(partial(self._score_spans, metadata, window_counts), found)
            return outputs
        answers = self._answers(metadata, window_counts, found)
        self._score(metadata, answers)
        return answers | outputs

    def _score_spans(self, metadata: list[dict[str, Any]], window_counts: list[int], found: Tensor) -> None:
        self._score(metadata, self._answers(metadata, window_counts, found))

    def _score(self, metadata: list[dict[str, Any]], answers: Outputs) -> None:
        for answer, question in zip(answers["best_span_str"], metadata, strict=True):
            self._scores(answer, question["answers"])

    def _answers(self, metadata: list[dict[str, Any]], window_counts: list[int], found: Tensor) -> Outputs:
        questions = zip(found.cpu().split(window_counts), metadata, strict=True)
        answers = [self._answer(windows, question) for windows, question in questions]
        return {key: [answer[key] for answer in answers] for key in answers[0]}

    def _best_spans(self, logits: Tensor, in_context: Tensor) -> Tensor:
        """A row for each window, with the columns of `_Window`."""
        starts, ends = logits.masked_fill(~in_context.unsqueeze(2), -torch.inf).unbind(2)
        longest = self._max_answer_length
        reachable = nn.functional.pad(ends, (0, longest - 1), value=-torch.inf).unfold(1, longest, 1)
        scores, best = (starts.unsqueeze(2) + reachable).flatten(1).max(1)
        first = best // longest
        last = first + best % longest
        return torch.stack([scores, first, last, logits[:, 0].sum(1)], dim=1)

    def _answer(self, rows: Tensor, metadata: dict[str, Any]) -> Outputs:
        windows = [_Window(*row) for row in rows.tolist()]
        number = max(range(len(windows)), key=lambda number: windows[number].score)
        best = windows[number]
        to_beat = min(window.no_answer_score for window in windows) if self._allow_no_answer else -torch.inf
        start = end = 0
        if best.score > to_beat:
            shift = metadata["shifts"][number]
            start = int(metadata["offsets"][int(best.first + shift), 0])
            end = int(metadata["offsets"][int(best.last + shift), 1])
        text = metadata["context"][start:end]
        start += len(text) - len(text.lstrip())  # Some tokenizers count the space before a word as its own.
        return {"id": metadata["id"], "best_span_str": text.lstrip(), "start": start, "end": end, "score": best.score}

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {f"per_instance_{name}": value for name, value in self._scores.get_metric(reset).items()}
