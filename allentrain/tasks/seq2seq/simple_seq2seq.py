"""An encoder and an LSTM decoder, with optional attention."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from typing_extensions import override

from allentrain.common import After, Lazy, Supplies
from allentrain.common.checks import ConfigurationError, check_positive, suggest
from allentrain.common.util import END_SYMBOL, START_SYMBOL
from allentrain.data import TensorDict, TextFieldTensors, Vocabulary
from allentrain.models.generation import GenerationScores, readable_beams, until_end
from allentrain.models.model import AttentionMap, Model, Outputs
from allentrain.models.util import chained_output_dim
from allentrain.modules import Attention, Embedding, Seq2SeqEncoder, TextFieldEmbedder
from allentrain.nn import Dropout, InitializerApplicator
from allentrain.nn.beam_search import BeamSearch
from allentrain.nn.beam_search.search import State
from allentrain.nn.util import get_final_encoder_states, get_text_field_mask, get_token_ids_from_text_field_tensors


@Model.register("simple_seq2seq")
class SimpleSeq2Seq(Model):
    """The decoder is as wide as the encoder's output, and starts from its final state. The loss is a mean over tokens.

    At each step it attends from its last state, and reads the result with the last token. With `attend_after_step`,
    it attends from its new state, and the result reaches the output layer at once (Luong et al. 2015).
    """

    for_task = "seq2seq"

    def __init__(
        self,
        vocab: Vocabulary,
        source_embedder: TextFieldEmbedder,
        encoder: Annotated[Seq2SeqEncoder, After("source_embedder")],
        beam_search: Annotated[Lazy[BeamSearch], Supplies("end_index")] = Lazy(BeamSearch),
        attention: Attention | None = None,
        target_namespace: str = "tokens",
        target_embedding_dim: int | None = None,
        scheduled_sampling_ratio: float = 0.0,
        use_bleu: bool = True,
        bleu_ngram_weights: Sequence[float] = (0.25, 0.25, 0.25, 0.25),
        target_pretrain_file: str | None = None,
        target_decoder_layers: int = 1,
        attend_after_step: bool = False,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        check_positive(target_decoder_layers=target_decoder_layers)
        ids = vocab.get_token_to_index_vocabulary(target_namespace)
        if START_SYMBOL not in ids or END_SYMBOL not in ids:
            hint = suggest(target_namespace, vocab.get_namespaces(), "namespaces")
            raise ConfigurationError(f"The target_namespace needs the tokens {START_SYMBOL} and {END_SYMBOL}.\n{hint}")
        if attend_after_step and attention is None:
            raise ConfigurationError("attend_after_step needs an attention.")
        self._target_namespace, self._start_index, self._end_index = (
            target_namespace,
            ids[START_SYMBOL],
            ids[END_SYMBOL],
        )
        self._source_embedder, self._encoder, self._attention = source_embedder, encoder, attention
        size = chained_output_dim(source_embedder=source_embedder, encoder=encoder)
        embedding_dim = target_embedding_dim or source_embedder.get_output_dim()
        self._target_embedder = Embedding(
            embedding_dim, vocab_namespace=target_namespace, pretrained_file=target_pretrain_file, vocab=vocab
        )
        input_dim = embedding_dim + (size if attention else 0)
        self._layers = target_decoder_layers
        self._decoder_cell = (
            nn.LSTM(input_dim, size, self._layers) if self._layers > 1 else nn.LSTMCell(input_dim, size)
        )
        self._blend = nn.Linear(2 * size, size) if attend_after_step else None
        self._output_projection_layer = nn.Linear(size, len(ids))
        self._dropout = Dropout(dropout)
        self._scheduled_sampling_ratio, self._label_smoothing = scheduled_sampling_ratio, label_smoothing
        self._beam_search = beam_search.construct(end_index=self._end_index)
        self._scores = GenerationScores(bleu_ngram_weights if use_bleu else None)
        if initializer is not None:
            initializer(self)

    def forward(
        self, source_tokens: TextFieldTensors, target_tokens: TextFieldTensors | None = None, metadata: Any = None
    ) -> Outputs:
        state = self._encode(source_tokens)
        outputs = {} if target_tokens is None else self._teach(state, target_tokens)
        if self.training:
            return outputs
        starts = state["mask"].new_full(state["mask"].shape[:1], self._start_index, dtype=torch.long)
        predictions, scores = self._beam_search.search(starts, state, self._take_step)
        names = self.vocab.get_index_to_token_vocabulary(self._target_namespace)
        beams = [
            [[names[each] for each in ids] for ids in beam] for beam in until_end(predictions, scores, self._end_index)
        ]
        if target_tokens is not None:
            gold = [each["target_words"] for each in metadata] if metadata else self._words(target_tokens, (1, -1))
            self._scores([beam[0] for beam in beams], gold)
        return outputs | {"beams": beams, "scores": scores}

    def _encode(self, source_tokens: TextFieldTensors) -> State:
        mask = get_text_field_mask(source_tokens)
        encoded = self._dropout(self._encoder(self._dropout(self._source_embedder(source_tokens)), mask))
        final = get_final_encoder_states(encoded, mask, self._encoder.is_bidirectional())
        hidden = final.unsqueeze(1).expand(-1, self._layers, -1)
        return {"mask": mask, "encoded": encoded, "hidden": hidden, "cell": torch.zeros_like(hidden), "output": final}

    def _teach(self, state: State, target_tokens: TextFieldTensors) -> Outputs:
        ids, mask = get_token_ids_from_text_field_tensors(target_tokens), get_text_field_mask(target_tokens)[:, 1:]
        states: list[State] = []
        for embedded in self._dropout(self._target_embedder(ids[:, :-1])).unbind(1):
            if states and self.training and self._scheduled_sampling_ratio:
                guessed = self._target_embedder(self._output_projection_layer(state["output"]).argmax(1))
                is_sampled = torch.rand(len(ids), 1, device=ids.device) < self._scheduled_sampling_ratio
                embedded = guessed.where(is_sampled, embedded)
            states.append(state := self._advance(embedded, state))
        logits = self._output_projection_layer(self._dropout(torch.stack([each["output"] for each in states], 1)[mask]))
        loss = nn.functional.cross_entropy(logits, ids[:, 1:][mask], label_smoothing=self._label_smoothing)
        shown = self._attention is not None and not self.training
        attention = {"attention": torch.stack([each["attention"] for each in states], 1)} if shown else {}
        return {"loss": loss, "loss_weight": mask.sum(), **attention}

    def _advance(self, embedded: Tensor, state: State) -> State:
        state = dict(state)
        if self._attention is not None:
            read = self._attend(state["output"], state) if self._blend is None else state["output"]
            embedded = torch.cat([read, embedded], dim=1)
        if self._layers == 1:
            output, cell = self._decoder_cell(embedded, (state["hidden"][:, 0], state["cell"][:, 0]))
            state |= {"hidden": output.unsqueeze(1), "cell": cell.unsqueeze(1)}
        else:
            memory = tuple(state[name].transpose(0, 1).contiguous() for name in ("hidden", "cell"))
            (output,), (hidden, cell) = self._decoder_cell(embedded.unsqueeze(0), memory)
            state |= {"hidden": hidden.transpose(0, 1), "cell": cell.transpose(0, 1)}
        if self._blend is not None:
            output = self._blend(torch.cat([self._attend(output, state), output], dim=1)).tanh()
        return state | {"output": output}

    def _attend(self, query: Tensor, state: State) -> Tensor:
        assert self._attention is not None
        state["attention"] = self._attention(query, state["encoded"], state["mask"])
        return (state["attention"].unsqueeze(1) @ state["encoded"]).squeeze(1)

    def _take_step(self, last: Tensor, state: State) -> tuple[Tensor, State]:
        state = self._advance(self._target_embedder(last), state)
        logits = self._output_projection_layer(state["output"]).float()
        logits[:, [0, self._start_index]] = -torch.inf  # Padding and the start are never tokens of an answer.
        return logits.log_softmax(1), state

    def _words(self, tokens: TextFieldTensors, stretch: tuple[int, int | None], namespace: str = "") -> list[list[str]]:
        names = self.vocab.get_index_to_token_vocabulary(namespace or self._target_namespace)
        rows = zip(
            get_token_ids_from_text_field_tensors(tokens).tolist(), get_text_field_mask(tokens).sum(1), strict=True
        )
        return [[names.get(each, str(each)) for each in ids[:length][slice(*stretch)]] for ids, length in rows]

    @override
    def attention_maps(self, batch: TensorDict, outputs: Outputs) -> list[AttentionMap]:
        if "attention" not in outputs:
            return []
        embeddings = (each for each in self._source_embedder.modules() if isinstance(each, Embedding))
        namespace = next((each.vocab_namespace for each in embeddings), "tokens")
        sides = (
            self._words(batch["target_tokens"], (1, None)),
            self._words(batch["source_tokens"], (0, None), namespace),
        )
        return [
            AttentionMap(target, source, weights[: len(target), : len(source)])
            for target, source, weights in zip(*sides, outputs["attention"], strict=True)
        ]

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        return readable_beams("predicted_tokens", output_dict["beams"], output_dict["scores"])

    @override
    def count_ranked(self) -> int:
        return self._beam_search.beam_size

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {} if self.training else self._scores.get_metrics(reset)
