"""Ids for gold labels that a model was not trained on, so that they can be scored as mistakes.

They lie so far below zero that no prediction equals one, and code that looks one up in a tensor fails.
"""

import hashlib

from torch import Tensor, nn

from allentrain.nn.host import on_both

_HIGHEST = -(2**32)
_IGNORED = -100
_labels_by_id: dict[int, str] = {}


def unseen_id(label: str) -> int:
    """It depends on the label alone, and so is the same in every process and after a resume."""
    digest = hashlib.blake2b(label.encode(errors="surrogatepass"), digest_size=6).digest()
    label_id = _HIGHEST - int.from_bytes(digest)
    _labels_by_id[label_id] = label
    return label_id


def unseen_label(label_id: int) -> str:
    return _labels_by_id[label_id]


def is_seen(ids: Tensor) -> Tensor:
    return ids > _HIGHEST


def seen_tokens(tags: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Tags and a mask for a loss, in which a token with an unseen tag is like padding."""
    return tags * is_seen(tags), on_both(lambda ids, is_real: is_real & is_seen(ids), tags, mask)


def count_seen(labels: Tensor) -> Tensor:
    return on_both(lambda ids: is_seen(ids).sum(), labels)


def cross_entropy_of_seen(
    logits: Tensor, labels: Tensor, weights: Tensor | None = None, label_smoothing: float = 0.0
) -> Tensor:
    """The mean over the labels that were seen, or 0 if none was."""
    counted = is_seen(labels)
    targets = labels.where(counted, _IGNORED)
    loss = nn.functional.cross_entropy(logits, targets, weights, ignore_index=_IGNORED, label_smoothing=label_smoothing)
    return loss.where(counted.any(), 0)
