"""The config that `init` writes for sources and their targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from string import Template

from allentrain.common import JsonDict
from allentrain.data.formats.column_kinds import count_distinct, filled, holds_strings, is_id
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import fold
from allentrain.data.formats.text_columns import two_texts
from allentrain.data.task import Starter
from allentrain.data.tokenizers import Tokenizer
from allentrain.tasks.seq2seq.readers import SOURCE_NAMES, TARGET_NAMES

_USUAL_NAMES = (SOURCE_NAMES, TARGET_NAMES)
_SURE_TARGET_NAMES = set(TARGET_NAMES) - {"response", "answer"}
_MODEL = Template("""\
  // Tokens that occur once in the sources train the unknown token.
  vocabulary: { min_count: { tokens: 2 } },
  // A BiLSTM reads the source, and an LSTM with attention writes the target.
  model: {
    type: 'simple_seq2seq',
    source_embedder: { token_embedders: { tokens: { type: 'embedding', embedding_dim: 64 } } },
    encoder: { type: 'lstm', hidden_size: 128, bidirectional: true },
    attention: { type: 'scaled_dot_product' },
    attend_after_step: true,
    target_namespace: 'target_tokens',
    // No prediction has more tokens than max_steps.
    beam_search: { beam_size: 3, max_steps: $max_steps },
    dropout: 0.3,
    label_smoothing: 0.1,
  },""")


@dataclass
class _Table:
    settings: JsonDict
    """The reader's keys that find the two texts."""
    sources: Sequence[str]
    targets: Sequence[str]


def starter_for(sample: FileSample) -> Starter:
    table = _table_of(sample)
    source_tokenizer = "character" if _are_single_words(table.sources) else "words"
    target_tokenizer = _target_tokenizer(table)
    reader = {
        "type": "seq2seq",
        **table.settings,
        "source_tokenizer": source_tokenizer,
        "target_tokenizer": target_tokenizer,
        "target_token_indexers": {"tokens": {"type": "single_id", "namespace": "target_tokens"}},
    }
    longest = max(map(len, map(Tokenizer.from_params(target_tokenizer).tokenize, table.targets)))
    # Room for longer targets than the sample's. BLEU and exact match stay 0 for too long to stop by.
    return Starter(reader, _MODEL.substitute(max_steps=2 * longest + 1), "-loss", trainer={"grad_norm": 1.0})


def has_sources_and_targets(sample: FileSample) -> bool:
    """Only where they could not as well be queries and candidates, or texts and labels."""
    if sample.label_column is not None:
        return False
    texts = [name for name, values in sample.columns.items() if holds_strings(values) and not is_id(name)]
    if len(texts) != 2:
        return False
    source, target = two_texts(sample, _USUAL_NAMES)
    targets = filled(sample.columns[target])
    if count_distinct(targets) < 0.8 * len(targets):
        return False
    if fold(source) in SOURCE_NAMES and fold(target) in _SURE_TARGET_NAMES:
        return not any(fold(name) in ("label", "score") for name in sample.columns)
    symbols = [symbol for text in targets for symbol in str(text).split()]
    is_spelt_out = len(symbols) > 2 * len(targets) and fmean(map(len, symbols)) < 2.5
    return len(sample.columns) == 2 and _are_single_words(sample.columns[source]) and is_spelt_out


def _table_of(sample: FileSample) -> _Table:
    source, target = two_texts(sample, _USUAL_NAMES)
    settings = {"source_column": source, "target_column": target, **sample.reader_settings}
    return _Table(settings, sample.columns[source], sample.columns[target])


def _target_tokenizer(table: _Table) -> str:
    if _are_single_words(table.targets):
        return "character"
    # What a word is spelt out into, such as its phones, is often no words.
    return "whitespace" if _are_single_words(table.sources) else "words"


def _are_single_words(texts: Sequence[str]) -> bool:
    return fmean(len(str(text).split()) for text in texts) < 1.5
