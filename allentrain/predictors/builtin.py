"""The predictors of classifiers, taggers, the parser and question answering."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from typing_extensions import override

from allentrain.common import JsonDict
from allentrain.common.tag_schemes import are_span_tags, tags_to_spans
from allentrain.data import DatasetReader, Instance, Token
from allentrain.data.dataset_readers.json_lines import text_value
from allentrain.data.fields import MetadataField
from allentrain.data.tokenizers import SpacyTokenizer
from allentrain.models import Model
from allentrain.predictors.predictor import Predictor


@Predictor.register("text_classifier")
@Predictor.register("textual_entailment")
class TextClassifierPredictor(Predictor):
    """A model of pairs also needs the second text, under `second_text` or under its column's name."""

    @override
    def _json_to_instance(self, json_dict: JsonDict) -> Instance:
        reader: Any = self._dataset_reader
        if getattr(reader, "reads_pairs", False):
            name = "hypothesis" if self._reader_arguments[1].name == "hypothesis" else "second_text"
            json_dict = json_dict | {name: text_value(json_dict, [name, reader.second_text_key, "second_text"])}
        return super()._json_to_instance(json_dict)


@Predictor.register("sentence_tagger")
class SentenceTaggerPredictor(Predictor):
    """Adds `entities`, whose `start` and `end` slice `text`. For input that came as tokens, spaces join them.

    With a `language`, which is the name of one of spaCy's models, the text is split by spaCy.
    """

    def __init__(self, model: Model, dataset_reader: DatasetReader, language: str | None = None, **kwargs: Any) -> None:
        spacy: JsonDict = {"tokenizer": SpacyTokenizer(language, pos_tags=False)} if language else {}
        super().__init__(model, dataset_reader, **spacy, **kwargs)

    @override
    def _json_to_instance(self, json_dict: JsonDict) -> Instance:
        text, tokens = self._tokens(json_dict)
        instance = super()._json_to_instance(json_dict)
        metadata = instance.fields.get("metadata")
        if isinstance(metadata, MetadataField) and isinstance(metadata.metadata, dict):
            metadata.metadata["source"] = (text, tokens)
        return instance

    @override
    def _finish(self, instance: Instance, prediction: JsonDict) -> JsonDict:
        fields: Any = instance.fields
        if "tokens" not in fields or "tags" not in prediction:
            return prediction
        metadata = fields["metadata"].metadata if "metadata" in fields else {}
        words = fields["tokens"].human_readable_repr()
        text, tokens = metadata.get("source") or (" ".join(words), [Token(word) for word in words])
        entities = {"entities": _entities(text, tokens, prediction["tags"])} if self._tags_are_spans else {}
        return {"text": text, **entities, "words": words, **prediction}

    @cached_property
    def _tags_are_spans(self) -> bool:
        if getattr(self._model, "label_encoding", None):
            return True
        namespace = getattr(self._model, "label_namespace", "labels")
        return are_span_tags(self._model.vocab.get_token_to_index_vocabulary(namespace))


@Predictor.register("biaffine_dependency_parser")
class DependencyParserPredictor(Predictor):
    """Takes a text, or its `words` as a list. In `predicted_heads`, words count from 1 and 0 is the root."""


@Predictor.register("transformer_qa")
class TransformerQAPredictor(Predictor):
    """Takes a `question` and its `context`. The answer is `best_span_str`, which `start` and `end` slice from that."""

    def predict(self, question: str, passage: str) -> JsonDict:  # type: ignore[override]
        return self.predict_json({"question": question, "context": passage})


def _entities(text: str, tokens: Sequence[Token], tags: list[str]) -> list[JsonDict]:
    spaced_starts = accumulate((len(token.ensure_text()) + 1 for token in tokens), initial=0)
    starts = [spaced if token.idx is None else token.idx for token, spaced in zip(tokens, spaced_starts, strict=False)]
    entities = []
    for label, (first, last) in tags_to_spans(tags):
        start, end = starts[first], tokens[last].idx_end or starts[last] + len(tokens[last].ensure_text())
        entities.append({"label": label, "text": text[start:end], "start": start, "end": end})
    return entities
