"""The config that `init` writes for pairs of texts."""

from collections.abc import Sequence
from contextlib import suppress
from string import Template

from allentrain.common.checks import DataError
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import fold
from allentrain.data.formats.text_columns import check_choices, chosen_labels, listed, texts_to_label, two_texts
from allentrain.data.task import Starter
from allentrain.tasks.classification.columns import LABEL_NAMES, labels_beside
from allentrain.tasks.classification.label_types import holds_fractions
from allentrain.tasks.classification.starter import settings_for_classes
from allentrain.tasks.pairs.readers import SnliReader

_USUAL_NAMES = (
    ("sentence1", "sentence 1", "premise", "text1", "text a", "question1"),
    ("sentence2", "sentence 2", "hypothesis", "text2", "text b", "question2", "second text"),
)
_MODEL = Template("""\
  // Words that occur once train the unknown word.
  vocabulary: { min_count: { tokens: 2 } },
  // Matches the words of the two texts, and compares each with its match.
  model: {
    type: 'decomposable_attention',
    text_field_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 128 } } },
    attend_feedforward: { num_layers: 1, hidden_dims: 128, activations: 'relu', dropout: 0.2 },
    matrix_attention: { type: 'dot_product' },
    compare_feedforward: { num_layers: 1, hidden_dims: 128, activations: 'relu', dropout: 0.2 },
    // The last size is the number of labels.
    aggregate_feedforward: { num_layers: 2, hidden_dims: [128, $labels], activations: ['relu', 'linear'] },
  },""")
_INDEXERS = "{ tokens: { type: 'single_id', lowercase_tokens: true } }"


def starter_for(sample: FileSample) -> Starter:
    if len(sample.columns) < 3:
        raise DataError("two columns of texts and a column of labels are needed.")
    texts = _texts_of(sample)
    label = _label_beside(texts, sample)
    if holds_fractions(sample.columns[label]):
        raise DataError(f"{label!r} holds scores, not classes. Use --task regression.")
    columns = {"text_column": texts[0], "second_text_column": texts[1], "label_column": label}
    columns |= sample.reader_settings | settings_for_classes(sample, label)
    # The whole file, as one that is sorted by label has few of them at its top.
    instances = SnliReader.from_params(columns | {"encoding": sample.encoding}).read(sample.path)
    labels = {instance["label"].human_readable_repr() for instance in instances}
    trainer = {"optimizer": {"type": "adam", "lr": 0.001}}
    model = _MODEL.substitute(labels=len(labels))
    return Starter({"type": "snli", **columns}, model, "+accuracy", _INDEXERS, trainer=trainer)


def _texts_of(sample: FileSample) -> Sequence[str]:
    check_choices(sample)
    with suppress(DataError):  # That the user asked for pairs may settle it.
        texts = texts_to_label(sample, not_texts=[name for name in sample.columns if fold(name) in LABEL_NAMES])
        if len(texts) == 2:
            return texts
    return two_texts(sample, _USUAL_NAMES, not_texts=LABEL_NAMES)


def _label_beside(texts: Sequence[str], sample: FileSample) -> str:
    labels = chosen_labels(sample) or labels_beside(texts, sample)
    if len(labels) > 1:
        raise DataError(f"a pair has one label. Choose {listed(labels)} with --label-column, or --task multi_label.")
    return labels[0]
