"""Finds the columns of a file that hold its text, or its two texts, for `init`."""

from collections.abc import Collection, Iterable
from itertools import permutations, zip_longest

from allentrain.common.checks import DataError, suggest
from allentrain.data.formats.column_kinds import (
    count_distinct,
    filled,
    holds_strings,
    is_id,
    mean_words,
    repeats,
    words_of,
)
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.source import fold

UsualNames = tuple[Collection[str], Collection[str]]
"""What the first text's column is often called, and the second's, in lower case and with spaces for underscores."""

JSON_FORMATS = ("json_lines", "json_array")
_TEXT_WORDS = {
    *("text", "texts", "sentence", "review", "comment", "tweet", "body", "content", "message", "utterance"),
    *("document", "phrase", "post", "sms"),
}
_PAIRS = {
    "premise": ("hypothesis",),
    "text": ("text pair", "second text", "text2", "hypothesis"),
    "question": ("sentence", "answer", "passage", "context"),
    "query": ("passage", "document", "candidate", "answer"),
    "claim": ("evidence",),
}
_DEFAULT_NAMES = ("v", "x", "col", "column", "field", "var")  # With a number, as in R's V1.
_TWIN_WORDS = (("1", "2"), ("a", "b"), ("one", "two"), ("left", "right"))


def check_choices(sample: FileSample) -> None:
    """Each column that the user chose must be there, and be chosen once."""
    chosen = [name for name in (sample.text_column, sample.second_text_column) if name is not None]
    chosen += chosen_labels(sample)
    noun = "key" if sample.format in JSON_FORMATS else "column"
    for name in chosen:
        if name not in sample.columns:
            raise DataError(f"there is no {noun} named {name!r}.\n{suggest(name, sample.columns, f'{noun}s')}")
        if chosen.count(name) > 1:
            raise DataError(f"the {noun} {name!r} is chosen twice.")


def check_is_flat(sample: FileSample) -> None:
    """For when no texts are found, as they may lie deeper."""
    for name, values in sample.columns.items():
        if isinstance(values[0], dict) and any(isinstance(item, str) for item in values[0].values()):
            raise DataError(
                f"{name!r} holds objects, with {listed(list(values[0])[:5], 'and')}, and no reader looks inside those. "
                "Give each a column of its own, as `Dataset.flatten` and `pandas.json_normalize` do."
            )


def chosen_labels(sample: FileSample) -> list[str]:
    """The user may list several columns, with commas between them."""
    if sample.label_column is None:
        return []
    if sample.label_column in sample.columns:
        return [sample.label_column]
    return [sample.name_of(name.strip()) for name in sample.label_column.split(",")]


def texts_to_label(sample: FileSample, not_texts: Collection[str]) -> list[str]:
    """One column or a pair's two: the user's, or else those named so, or else the only ones that can be."""
    if sample.text_column is not None:
        return [name for name in (sample.text_column, sample.second_text_column) if name is not None]
    candidates = _candidates(sample, not_texts)
    if sample.second_text_column is not None:
        return [_one_text(sample, candidates), sample.second_text_column]
    named_pairs = [list(pair) for pair in permutations(candidates, 2) if _are_named_as_a_pair(*pair)]
    named_pairs = [pair for pair in named_pairs if pair == _sentences(sample, pair)] or named_pairs
    if len(named_pairs) == 1:
        return named_pairs[0]
    sentences = _sentences(sample, candidates)
    if len(sentences) == 2 and len(sample.columns) > 2 and not sample.has_header:
        return sentences
    return [_one_text(sample, candidates)]


def two_texts(sample: FileSample, usual_names: UsualNames, not_texts: Collection[str] = ()) -> tuple[str, str]:
    """The user's choices, or else those with a usual name, or else the only ones that can be, in the file's order."""
    if len(sample.columns) < 2:
        check_is_flat(sample)
        raise DataError("two columns of texts are needed.")
    check_choices(sample)
    free = _candidates(sample, [name for name in sample.columns if fold(name) in not_texts])
    first = sample.text_column or _only([name for name in free if fold(name) in usual_names[0]])
    second = sample.second_text_column or _only([name for name in free if fold(name) in usual_names[1]])
    if first and second:
        return first, second
    missing = [first, second].count(None)
    others = [name for name in free if name not in (first, second)]
    if len(others) > missing:
        others = [name for name in others if mean_words(sample.columns[name]) >= 2]
    if len(others) != missing:
        check_is_flat(sample)
        raise DataError(
            f"it is not clear which two of {listed(sample.columns, 'and')} hold the texts. "
            "Choose with --text-column and --second-text-column."
        )
    return first or others[0], second or others[-1]


def listed(names: Iterable[str], conjunction: str = "or") -> str:
    *others, last = (repr(name[:40]) for name in names)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _candidates(sample: FileSample, not_texts: Collection[str]) -> list[str]:
    taken = {sample.text_column, sample.second_text_column, *chosen_labels(sample), *not_texts}
    free = [name for name in sample.columns if name not in taken and not is_id(name) and filled(sample.columns[name])]
    return [name for name in free if fold(name) == "text" or holds_strings(sample.columns[name])]


def _one_text(sample: FileSample, candidates: list[str]) -> str:
    if not candidates:
        check_is_flat(sample)
        raise DataError(f"none of {listed(sample.columns, 'and')} seems to hold texts. Choose one with --text-column.")
    named = [name for name in candidates if fold(name) == "text"]
    named = named or [name for name in candidates if _TEXT_WORDS.intersection(words_of(name)[-1:])]
    likely = named or candidates
    likely = _sentences(sample, likely) or _varied(sample, likely) or _wordiest(sample, likely)
    if len(likely) > 1:
        raise DataError(
            f"the text could be {listed(likely)}. "
            "Choose with --text-column and, for a pair of texts, --second-text-column. "
            "If one is to be written or found from the other, add --task seq2seq or --task retrieval."
        )
    return likely[0]


def _sentences(sample: FileSample, names: list[str]) -> list[str]:
    """A pair's first text may well repeat, but not as often as a label of several words does."""
    wordy = [name for name in names if mean_words(sample.columns[name]) >= 2]
    most = max((count_distinct(sample.columns[name]) for name in wordy), default=0)
    return [
        name
        for name in wordy
        if count_distinct(sample.columns[name]) > most / 2 or mean_words(sample.columns[name]) >= 6
    ]


def _varied(sample: FileSample, names: list[str]) -> list[str]:
    return [name for name in names if not repeats(sample.columns[name])]


def _wordiest(sample: FileSample, names: list[str]) -> list[str]:
    def rank(name: str) -> tuple[int, float]:
        return count_distinct(sample.columns[name]), mean_words(sample.columns[name])

    best = max(map(rank, names))
    return [name for name in names if rank(name) == best]


def _are_named_as_a_pair(first: str, second: str) -> bool:
    if fold(second) in _PAIRS.get(fold(first), ()):
        return True
    words = list(zip_longest(words_of(first), words_of(second)))
    different = [pair for pair in words if pair[0] != pair[1]]
    if words and words[0][0] in _DEFAULT_NAMES:
        return False
    return len(words) > 1 and len(different) == 1 and different[0] in _TWIN_WORDS


def _only(names: list[str]) -> str | None:
    return names[0] if len(names) == 1 else None
