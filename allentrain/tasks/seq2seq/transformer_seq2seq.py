"""A pretrained encoder-decoder, such as T5 or BART."""

from typing import Annotated, Any, override

import torch
from torch import Tensor, nn

from allentrain.common import Lazy, Supplies
from allentrain.common.checks import DataError
from allentrain.data import TensorDict, TextFieldTensors, Vocabulary
from allentrain.models.generation import GenerationScores, readable_beams, until_end
from allentrain.models.model import AttentionMap, Model, Outputs
from allentrain.modules.transformer.inspection import cache_key, pieces_of, showing_attention, word_pieces
from allentrain.modules.transformer.masks import padding_known
from allentrain.modules.transformer.tuning import PretrainedLoader
from allentrain.nn.beam_search import BeamSearch
from allentrain.nn.beam_search.search import State
from allentrain.nn.host import on_both
from allentrain.nn.selection import Selection


@Model.register("transformer_seq2seq")
class TransformerSeq2Seq(PretrainedLoader, Model):
    """A pretrained encoder-decoder, such as T5 or BART.

    The loss is a mean over the target's pieces. The metrics compare texts.

    Args:
        beam_search: How a target is searched for outside training, and how long it may be.
        label_smoothing: The share of each target that is spread evenly over all the pieces, which makes the model less
            sure of itself.
        model_name: The name of an encoder-decoder on the Hugging Face Hub, or its folder. The reader's tokenizer and
            indexer need the same.
    """

    for_task = "seq2seq"
    auto_class = "AutoModelForSeq2SeqLM"

    def __init__(
        self,
        vocab: Vocabulary,
        model_name: str,
        beam_search: Annotated[Lazy[BeamSearch], Supplies("end_index")] = Lazy(BeamSearch, beam_size=4),
        label_smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(model_name, vocab=vocab, **kwargs)
        self._start_index = self.transformer_model.config.decoder_start_token_id
        self._beam_search = beam_search.construct(end_index=self.tokenizer.eos_token_id)
        self._limit = getattr(self.transformer_model.config, "max_position_embeddings", None)
        self._label_smoothing = label_smoothing
        self._scores = GenerationScores()

    def forward(
        self, source_tokens: TextFieldTensors, target_tokens: TextFieldTensors | None = None, metadata: Any = None
    ) -> Outputs:
        ids, mask = word_pieces(source_tokens)
        if self._limit is not None and ids.size(1) > self._limit:
            raise DataError(
                f"the model reads {self._limit} pieces at most, not {ids.size(1)}. Set the tokenizer's max_length."
            )
        with padding_known(mask):
            encoded = self.transformer_model.get_encoder()(input_ids=ids, attention_mask=mask).last_hidden_state
        state = {"encoded": encoded, "mask": mask, "cache": None}
        outputs = {}
        if target_tokens is not None:
            targets, real = word_pieces(target_tokens)
            scored = Selection(real)
            with padding_known(mask):
                logits = scored.of(self._decode(self._shifted(targets), state, use_cache=False).logits)
            loss = nn.functional.cross_entropy(logits, scored.of(targets), label_smoothing=self._label_smoothing)
            outputs = {"loss": loss, "loss_weight": on_both(Tensor.sum, real)}
        if self.training:
            return outputs
        starts = ids.new_full(ids.shape[:1], self._start_index)
        predictions, scores = self._beam_search.search(starts, state, self._step)
        beams = [self._texts(beam) for beam in until_end(predictions, scores, self._beam_search.end_index)]
        if target_tokens is not None:
            if metadata:
                gold = [example["target"] for example in metadata]
            else:
                gold = self._texts([row[own].tolist() for row, own in zip(targets, real, strict=True)])
            self._scores([beam[0] for beam in beams], gold)
        return outputs | {"beams": beams, "scores": scores}

    def _shifted(self, targets: Tensor) -> Tensor:
        return nn.functional.pad(targets[:, :-1], (1, 0), value=self._start_index)

    def _decode(self, inputs: Tensor, state: State, **options: Any) -> Any:
        return self.transformer_model(
            encoder_outputs=(state["encoded"],), attention_mask=state["mask"], decoder_input_ids=inputs, **options
        )

    def _step(self, last: Tensor, state: State) -> tuple[Tensor, State]:
        key = cache_key(self.transformer_model)
        outputs = self._decode(last.unsqueeze(1), state, use_cache=True, **{key: state["cache"]})
        return outputs.logits[:, -1].log_softmax(1, dtype=torch.float32), state | {"cache": getattr(outputs, key)}

    def _texts(self, sequences: list[list[int]]) -> list[str]:
        return [self.tokenizer.decode(ids, skip_special_tokens=True).strip() for ids in sequences]

    @override
    def attention_maps(self, batch: TensorDict, outputs: Outputs) -> list[AttentionMap]:
        """From the target to the source, in the last layer, as the mean of the heads."""
        ids, mask = word_pieces(batch["source_tokens"])
        targets, real = word_pieces(batch["target_tokens"])
        with showing_attention(self.transformer_model) as model:
            inputs = {"input_ids": ids, "attention_mask": mask, "decoder_input_ids": self._shifted(targets)}
            weights = model(**inputs, output_attentions=True, use_cache=False).cross_attentions[-1].mean(1)
        target_pieces = pieces_of(self.tokenizer, targets, real)
        source_pieces = pieces_of(self.tokenizer, ids, mask)
        return [
            AttentionMap(rows, columns, own[: len(rows), : len(columns)])
            for rows, columns, own in zip(target_pieces, source_pieces, weights, strict=True)
        ]

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        return readable_beams("predicted_text", output_dict["beams"], output_dict["scores"])

    @override
    def count_ranked(self) -> int:
        return self._beam_search.beam_size

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {} if self.training else self._scores.get_metrics(reset)
