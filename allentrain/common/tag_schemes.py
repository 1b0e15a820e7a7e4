"""The schemes that write spans as tags: reading them, converting them, and which tag may follow which."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from allentrain.common.checks import DataError

TagScheme = Literal["BIO", "IOB1", "BIOUL", "BMES"]
TypedStringSpan = tuple[str, tuple[int, int]]
"""A label, with the positions of its first and last tokens."""

OUTSIDE = "O"
OUTSIDE_AS_TYPED = frozenset("Oo0")
_ALL_PREFIXES = "BILUMES"
_MOST_STRAYS = 0.1
_OTHER_SPELLINGS = [
    re.compile(r"(?P<prefix>[bies])[-_](?P<label>.+)"),
    re.compile(r"(?P<label>.+)[-_](?P<prefix>[BIES])"),
]


class Prefixes(NamedTuple):
    """The prefix that a scheme gives to each place in a span."""

    first: str
    middle: str
    last: str
    only: str


PREFIXES: dict[str, Prefixes] = {
    "BIO": Prefixes("B", "I", "I", "B"),
    "IOB1": Prefixes("B", "I", "I", "B"),
    "BIOUL": Prefixes("B", "I", "L", "U"),
    "BMES": Prefixes("B", "M", "E", "S"),
}


def split_tag(tag: str, scheme: TagScheme | None = None) -> tuple[str, str]:
    """The prefix and the label of a tag. With no scheme, the prefixes of all schemes are valid."""
    prefix, dash, label = tag[:1], tag[1:2], tag[2:]
    valid = _ALL_PREFIXES if scheme is None else PREFIXES[scheme]
    if tag != OUTSIDE and not (prefix and prefix in valid and dash in ("", "-", "_")):
        expected = ", ".join(f"{letter}-" for letter in dict.fromkeys(valid))
        raise DataError(f"{tag!r} is not a {scheme or 'span'} tag, which is O or starts with {expected}.")
    return prefix, label


def is_span_tag(tag: str) -> bool:
    """Whether it is O, as meant, or a prefix with a label."""
    return tag in OUTSIDE_AS_TYPED or (len(tag) > 2 and tag[0] in _ALL_PREFIXES and tag[1] in "-_")


def are_span_tags(tags: Collection[str]) -> bool:
    """Whether each is O or a prefix with a label, and not all are O. Bare prefixes count if they make up a scheme."""
    inside = {*tags} - OUTSIDE_AS_TYPED
    if all(map(is_span_tag, inside)):
        return bool(inside)
    if inside == {"I"}:
        return OUTSIDE in tags
    has_both_ends = "B" in inside and (OUTSIDE in tags or not inside.isdisjoint("ILE"))
    return has_both_ends and any(inside <= {*scheme} for scheme in ("BIOUL", "BIES", "BMES"))


def mostly_span_tags(counts: Mapping[str, int]) -> bool:
    """Whether tags that occur so often are span tags, but for a few stray ones."""
    labelled = list(filter(is_span_tag, counts))
    bare = [tag for tag in counts if tag in {*_ALL_PREFIXES, *OUTSIDE_AS_TYPED}]
    enough = (1 - _MOST_STRAYS) * sum(counts.values())
    if any(are_span_tags(tags) and sum(counts[tag] for tag in tags) >= enough for tags in (labelled, bare)):
        return True
    if OUTSIDE not in counts and "o" not in counts:  # Labels such as size_S are no tags.
        return False
    respelt = [tag for tag in counts if is_span_tag(_as_meant(tag))]
    has_beginnings = any(_as_meant(tag).startswith("B-") for tag in respelt)
    return has_beginnings and sum(counts[tag] for tag in respelt) >= enough


def are_io_tags(counts: Counter[str]) -> bool:
    """Whether most are O, and the others are labels with no prefix, such as PERSON."""
    labels = counts.keys() - {OUTSIDE}
    has_prefixes = mostly_span_tags(counts) or any(map(is_span_tag, labels))
    return bool(labels) and 2 * counts[OUTSIDE] > counts.total() and not has_prefixes


def with_prefixes(tags: Iterable[str]) -> list[str]:
    """Each run of a label with no prefix becomes a span."""
    return [tag if is_span_tag(tag) or not tag else f"I-{tag}" for tag in tags]


def as_meant(tags: Iterable[str]) -> list[str]:
    """Span tags, with O for what was typed in its place, and B-LOC for b-LOC and LOC-B."""
    return list(map(_as_meant, tags))


@lru_cache(maxsize=4096)
def _as_meant(tag: str) -> str:
    if is_span_tag(tag):
        return OUTSIDE if tag in OUTSIDE_AS_TYPED else tag
    for spelling in _OTHER_SPELLINGS:
        if parts := spelling.fullmatch(tag):
            return f"{parts['prefix'].upper()}-{parts['label']}"
    return tag


def tags_to_spans(
    tags: Sequence[str], scheme: TagScheme | None = None, classes_to_ignore: Collection[str] | None = None
) -> list[TypedStringSpan]:
    """Reads tags as the CoNLL scorer does: a tag that cannot continue the span before it starts a new one."""
    spans: list[TypedStringSpan] = []
    open_label = None
    for position, tag in enumerate(tags):
        if tag == OUTSIDE:
            open_label = None
            continue
        prefix, label = split_tag(tag, scheme)
        start = position
        if label == open_label and prefix in "ILME":
            _, (start, _) = spans.pop()
        spans.append((label, (start, position)))
        open_label = None if prefix in "LUES" else label
    return [span for span in spans if span[0] not in classes_to_ignore] if classes_to_ignore else spans


def spans_to_tags(spans: Iterable[TypedStringSpan], length: int, scheme: TagScheme) -> list[str]:
    first, middle, last, only = PREFIXES[scheme]
    tags = [OUTSIDE] * length
    for label, (start, end) in sorted(spans, key=lambda span: span[1]):
        suffix = f"-{label}" if label else ""
        prefixes = [only] if start == end else [first, *middle * (end - start - 1), last]
        # IOB1 writes B only to part two neighbouring spans with the same label.
        follows_its_like = start > 0 and tags[start - 1] != OUTSIDE and tags[start - 1][1:] == suffix
        if scheme == "IOB1" and not follows_its_like:
            prefixes[0] = middle
        tags[start : end + 1] = [prefix + suffix for prefix in prefixes]
    return tags


def convert_tags(tags: Sequence[str], scheme: TagScheme) -> list[str]:
    """Rewrites tags of any scheme as valid tags of this one."""
    return spans_to_tags(tags_to_spans(tags), len(tags), scheme)


def is_transition_allowed(scheme: TagScheme, before: str | None, after: str | None) -> bool:
    """Whether valid tags can have `after` next to `before`. `None` is the edge of the sentence."""
    if before is None and after is None:
        return False
    first, middle, last, _ = PREFIXES[scheme]
    before_prefix, before_label = split_tag(OUTSIDE if before is None else before, scheme)
    after_prefix, after_label = split_tag(OUTSIDE if after is None else after, scheme)
    is_open = before_prefix in (first, middle)
    # In IOB1 it is B, not I, that needs a span of its label before it.
    continuing = (first,) if scheme == "IOB1" else (middle, last)
    if after_prefix in continuing:
        return is_open and before_label == after_label
    return not is_open or middle == last
