"""The config that `init` writes for sources and their targets."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean
from string import Template

from allentrain.common import JsonDict
from allentrain.common.checks import DataError
from allentrain.common.file_utils import numbered_lines
from allentrain.data.formats.sample import SAMPLE_SIZE, FileSample
from allentrain.data.formats.table import fold, guess_header, table_rows
from allentrain.data.formats.text_columns import two_texts
from allentrain.data.task import Starter
from allentrain.data.tokenizers import Tokenizer

logger = logging.getLogger(__name__)

_USUAL_NAMES = (
    ("source", "src", "input", "source text", "input text", "text", "prompt", "question", "article"),
    ("target", "tgt", "output", "target text", "output text", "translation", "response", "answer", "summary"),
)
_DELIMITERS = "\t,;|"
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
    if sample.format == "json_lines":
        raise DataError("a table is needed, with a source and a target in each row.")
    table = _by_header(sample) if _has_header(sample) else _by_position(sample)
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


def _has_header(sample: FileSample) -> bool:
    if sample.text_column is not None or sample.second_text_column is not None:
        return True
    names = set(map(fold, guess_header(sample.path, sample.encoding)))
    return all(names.intersection(usual) for usual in _USUAL_NAMES)


def _by_header(sample: FileSample) -> _Table:
    source, target = two_texts(sample, _USUAL_NAMES)
    return _Table({"source_column": source, "target_column": target}, sample.columns[source], sample.columns[target])


def _by_position(sample: FileSample) -> _Table:
    """Under the first delimiter that cuts most rows in two. The reader names the lines of any others."""
    remedy = "name its columns with --text-column and --second-text-column"
    for delimiter in _DELIMITERS:
        numbered = table_rows(lambda: islice(numbered_lines(sample.path, sample.encoding), SAMPLE_SIZE), delimiter, 2)
        rows = [row for _, row in numbered]
        pairs = [row for row in rows if isinstance(row, list) and len(row) == 2]
        if len(pairs) > len(rows) / 2:
            logger.warning("The first row, %.80r, is taken for an example. If it is a header, %s.", pairs[0], remedy)
            sources, targets = zip(*pairs, strict=True)
            return _Table({"delimiter": delimiter}, sources, targets)
    raise DataError(f"each row must be a source and a target. If the file has a header, {remedy}.")


def _target_tokenizer(table: _Table) -> str:
    if _are_single_words(table.targets):
        return "character"
    # What a word is spelt out into, such as its phones, is often no words.
    return "whitespace" if _are_single_words(table.sources) else "words"


def _are_single_words(texts: Sequence[str]) -> bool:
    return fmean(len(text.split()) for text in texts) < 1.5
