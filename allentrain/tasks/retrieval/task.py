"""The right candidate for a query."""

from typing import override

from allentrain.common.checks import DataError
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import fold
from allentrain.data.formats.text_columns import JSON_FORMATS, two_texts
from allentrain.data.task import Starter, Task

_USUAL_NAMES = (
    ("query", "question", "anchor"),
    ("candidate", "answer", "positive", "passage", "document", "response", "reply"),
)
_MODEL = """\
  // Queries and candidates are each the mean of their words' vectors, and are compared by their cosine.
  model: {
    type: 'bi_encoder',
    query_encoder: {
      text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 128 } } },
      seq2vec_encoder: { type: 'bag_of_embeddings', averaged: true },
    },
  },"""
_INDEXERS = "{ tokens: { type: 'single_id', lowercase_tokens: true } }"
_LABEL_NAMES = ("label", "labels", "score", "relevance", "relevant")


@Task.register("retrieval")
class Retrieval(Task):
    """The right candidate for each query. A candidate is an input too, as it can be encoded alone."""

    gold_roles = gold_fields = ()
    predictor = "retrieval"
    column_options = ("text_column", "second_text_column")

    @override
    def starter(self, sample: FileSample) -> Starter:
        query, candidate = two_texts(sample, _USUAL_NAMES, not_texts=_LABEL_NAMES)
        _check_all_are_right(sample, texts=(query, candidate))
        if sample.format in JSON_FORMATS:
            reader = {"type": "retrieval_json", "query_key": query, "candidate_key": candidate}
        else:
            reader = {"type": "retrieval_csv", "query_column": query, "candidate_column": candidate}
        return Starter(reader | sample.reader_settings, _MODEL, "+mrr", _INDEXERS, data_loader={"type": "retrieval"})


def _check_all_are_right(sample: FileSample, texts: tuple[str, str]) -> None:
    """The readers see no labels, so a row that is marked as a wrong pair would be learnt as a right one."""
    for name, values in sample.columns.items():
        if name not in texts and fold(name) in _LABEL_NAMES and len(set(map(str, values))) > 1:
            raise DataError(
                f"retrieval takes each row for a right pair, but {name!r} seems to grade them. "
                "Keep only the right pairs, without that column, or use --task pairs."
            )
