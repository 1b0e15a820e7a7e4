"""A vocabulary for data that is only scored, whose gold labels need not all have been trained on."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, override

from allentrain.common.checks import DataError
from allentrain.common.config.credentials import without_credentials
from allentrain.common.label_spellings import bare_spelling, how_they_differ
from allentrain.data.vocabulary import UnknownLabel, Vocabulary
from allentrain.nn.unseen_labels import unseen_id

logger = logging.getLogger(__name__)

_MOST_NAMED = 10
_MOST_WITH_NONE_KNOWN = 50
"""Fewer may be the rare classes of a small validation set."""


class ScoringVocabulary(Vocabulary):
    """Shares the tables of `vocab`. A label that they lack gets an unseen id, if the model `can_score` it."""

    def __init__(
        self, vocab: Vocabulary, can_score: Callable[[str, str], bool], allow_similar_labels: bool = False
    ) -> None:
        vars(self).update(vars(vocab))
        self._vocab = vocab
        self._can_score = can_score
        self._allow_similar_labels = allow_similar_labels
        self._ids: dict[tuple[str, str], int] = {}
        self._unseen: Counter[str] = Counter()
        self._has_known = False
        self._said: set[str] = set()

    @override
    def get_token_index(self, token: str, namespace: str = "tokens") -> int:
        return self._vocab.get_token_index(token, namespace)

    @override
    def get_label_index(self, label: str, namespace: str, occurrences: int = 1) -> int:
        if (label, namespace) not in self._ids:
            self._ids[label, namespace] = self._look_up(label, namespace)
        label_id = self._ids[label, namespace]
        if label_id < 0:
            self._unseen[label] += occurrences
        else:
            self._has_known = True
        return label_id

    def _look_up(self, label: str, namespace: str) -> int:
        try:
            return super().get_label_index(label, namespace)
        except UnknownLabel:
            if not self._can_score(label, namespace):
                raise
        if not self._allow_similar_labels:
            self._check_is_no_slip(label, namespace)
        self._check_is_written_alike(label, namespace)
        return unseen_id(label)

    def _check_is_written_alike(self, label: str, namespace: str) -> None:
        """Numbers for names, or names for numbers, would score 0. One such label alone may be a new class."""
        met = {other: label_id for (other, space), label_id in self._ids.items() if space == namespace}
        if not met or any(label_id >= 0 for label_id in met.values()):
            return
        known = self.get_token_to_index_vocabulary(namespace)
        if set(map(str.isdecimal, known)).isdisjoint(map(str.isdecimal, [*met, label])):
            raise DataError(
                f"the labels here are such as {label!r}, and the model's such as {next(iter(known))!r}. "
                "Write them as the training data did, or give the names of numbers in the reader's label_names."
            )

    def _check_is_no_slip(self, label: str, namespace: str) -> None:
        spelling = bare_spelling(label)
        for known in self.get_token_to_index_vocabulary(namespace):
            if bare_spelling(known) == spelling:
                raise DataError(
                    f"the label {label!r} differs from the model's {known!r} {how_they_differ(label)}. "
                    "If they are different labels, set the reader's allow_similar_labels to true."
                )

    @override
    @contextmanager
    def indexing(self, file: Any) -> Iterator[None]:
        self._unseen.clear()
        yield
        if not self._unseen:
            return
        place = without_credentials(str(file)) if file else "the data"
        named = [f"{label!r} ({count:,})" for label, count in self._unseen.most_common(_MOST_NAMED)]
        if len(self._unseen) > _MOST_NAMED:
            named.append(f"and {len(self._unseen) - _MOST_NAMED:,} more")
        if not self._has_known and len(self._unseen) > 1 and self._unseen.total() > _MOST_WITH_NONE_KNOWN:
            raise DataError(
                f"the model knows none of the labels here: {', '.join(named)}. Is this the right file and column?", file
            )
        message = (
            f"Training lacks {self._unseen.total():,} of the gold labels in {place}: {', '.join(named)}. "
            "Each counts as a mistake, and is left out of the loss."
        )
        if message not in self._said:  # A streamed file is indexed again in each epoch.
            self._said.add(message)
            logger.warning("%s", message)
