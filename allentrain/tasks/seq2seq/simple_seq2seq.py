"""An encoder and an LSTM decoder, with optional attention."""

from collections.abc import Sequence
from typing import Annotated, Any, override

import torch
from torch import Tensor, nn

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
from allentrain.nn.host import on_both
from allentrain.nn.selection import Selection
from allentrain.nn.util import get_final_encoder_states, get_text_field_mask, get_token_ids_from_text_field_tensors


@Model.register("simple_seq2seq")
class SimpleSeq2Seq(Model):
    """Encodes a source, and writes its target token by token with an LSTM. The loss is a mean over tokens.

    The decoder is as wide as the encoder's output, and starts from its final state.

    Args:
        source_embedder: Gives each token of the source a vector. It needs an embedder under the name of each of the
            reader's `source_token_indexers`.
        encoder: Makes each source token's vector depend on the rest of the source.
        beam_search: How a target is searched for outside training, and how long it may be.
        attention: Lets each step look at all of the source's tokens. Without it, the decoder sees only the encoder's
            final state.
        target_namespace: The part of the vocabulary that holds the target's tokens. It must be that of the reader's
            `target_token_indexers`.
        target_embedding_dim: The size of a target token's vector. With null, it is that of a source token's.
        scheduled_sampling_ratio: How often, in training, a step reads the model's own last guess in place of the gold
            token.
        use_bleu: Whether validation reports BLEU, beside ROUGE and exact match.
        bleu_ngram_weights: What single tokens, pairs, triples and so on each weigh in BLEU.
        target_pretrain_file: A file of word vectors, from which the target's embeddings start.
        target_decoder_layers: How many LSTM layers the decoder stacks.
        attend_after_step: Attends from a step's new state, so that the result reaches the output layer at once (Luong
            et al. 2015). Otherwise a step attends from the last state, and reads the result with the last token.
        dropout: The share of numbers that training sets to zero in the embeddings, and in the encoder's and the
            decoder's outputs.
        label_smoothing: The share of each target that is spread evenly over all the tokens, which makes the model less
            sure of itself.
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
        self._target_namespace = target_namespace
        self._start_index = ids[START_SYMBOL]
        self._end_index = ids[END_SYMBOL]
        self._source_embedder = source_embedder
        self._encoder = encoder
        self._attention = attention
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
        self._scheduled_sampling_ratio = scheduled_sampling_ratio
        self._label_smoothing = label_smoothing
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
        beams = [
            [self._names(ids, self._target_namespace) for ids in beam]
            for beam in until_end(predictions, scores, self._end_index)
        ]
        if target_tokens is not None:
            self._scores([beam[0] for beam in beams], self._gold_words(target_tokens, metadata))
        return outputs | {"beams": beams, "scores": scores}

    def _gold_words(self, target_tokens: TextFieldTensors, metadata: Any) -> list[list[str]]:
        if metadata:
            return [example["target_words"] for example in metadata]
        return [words[1:-1] for words in self._words(target_tokens, self._target_namespace)]

    def _encode(self, source_tokens: TextFieldTensors) -> State:
        mask = get_text_field_mask(source_tokens)
        encoded = self._dropout(self._encoder(self._dropout(self._source_embedder(source_tokens)), mask))
        final = get_final_encoder_states(encoded, mask, self._encoder.is_bidirectional())
        hidden = final.unsqueeze(1).expand(-1, self._layers, -1)
        return {"mask": mask, "encoded": encoded, "hidden": hidden, "cell": torch.zeros_like(hidden), "output": final}

    def _teach(self, state: State, target_tokens: TextFieldTensors) -> Outputs:
        ids = get_token_ids_from_text_field_tensors(target_tokens)
        mask = on_both(lambda is_real: is_real[:, 1:], get_text_field_mask(target_tokens))
        real = Selection(mask)
        states: list[State] = []
        for embedded in self._dropout(self._target_embedder(ids[:, :-1])).unbind(1):
            if states and self.training and self._scheduled_sampling_ratio:
                guessed = self._target_embedder(self._output_projection_layer(state["output"]).argmax(1))
                is_sampled = torch.rand(len(ids), 1, device=ids.device) < self._scheduled_sampling_ratio
                embedded = guessed.where(is_sampled, embedded)
            state = self._advance(embedded, state)
            states.append(state)
        decoded = torch.stack([step["output"] for step in states], 1)
        logits = self._output_projection_layer(self._dropout(real.of(decoded)))
        loss = nn.functional.cross_entropy(logits, real.of(ids[:, 1:]), label_smoothing=self._label_smoothing)
        outputs = {"loss": loss, "loss_weight": on_both(Tensor.sum, mask)}
        if self._attention is not None and not self.training:
            outputs["attention"] = torch.stack([step["attention"] for step in states], 1)
        return outputs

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

    def _words(self, tokens: TextFieldTensors, namespace: str) -> list[list[str]]:
        rows = get_token_ids_from_text_field_tensors(tokens).tolist()
        lengths = get_text_field_mask(tokens).sum(1).tolist()
        return [self._names(ids[:length], namespace) for ids, length in zip(rows, lengths, strict=True)]

    def _names(self, ids: list[int], namespace: str) -> list[str]:
        names = self.vocab.get_index_to_token_vocabulary(namespace)
        return [names.get(token_id, str(token_id)) for token_id in ids]

    @override
    def attention_maps(self, batch: TensorDict, outputs: Outputs) -> list[AttentionMap]:
        if "attention" not in outputs:
            return []
        embeddings = (module for module in self._source_embedder.modules() if isinstance(module, Embedding))
        namespace = next((embedding.vocab_namespace for embedding in embeddings), "tokens")
        targets = [words[1:] for words in self._words(batch["target_tokens"], self._target_namespace)]
        sources = self._words(batch["source_tokens"], namespace or self._target_namespace)
        return [
            AttentionMap(target, source, weights[: len(target), : len(source)])
            for target, source, weights in zip(targets, sources, outputs["attention"], strict=True)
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
