"""Reads word vectors in the text format of GloVe, word2vec and fastText."""

import os
from collections.abc import Container, Iterator
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from allentrain.common.checks import DataError
from allentrain.common.file_utils import PathOrUrl, check_decoded, numbered_lines, split_zip_member

Vector = NDArray[np.float32]


def read_words(path: PathOrUrl) -> list[str]:
    return [word for _, word, _ in _rows(path)]


def read_vectors(path: PathOrUrl, words: Container[str]) -> dict[str, Vector]:
    """The vectors of those `words` that the file has. The first line for a word wins."""
    vectors = {}
    for line, word, numbers in _rows(path):
        if word in words and word not in vectors:
            try:
                vectors[word] = np.asarray_chkfinite(numbers.split(), dtype=np.float32)
            except ValueError as error:
                raise DataError(f"the vector of {word!r} is not all finite numbers: {error}.", path, line) from None
    return vectors


def _rows(path: PathOrUrl) -> Iterator[tuple[int, str, str]]:
    """Each line's number, word and unparsed vector. A word may hold spaces, as the vector's size is known."""
    size = None
    for number, line in numbered_lines(path):
        line = line.replace("\t", " ").rstrip(" \n")
        if not line.strip():
            continue
        if size is None:
            fields = line.split(" ")
            if len(fields) == 2 and all(map(str.isdecimal, fields)):  # A header: the word count and the size.
                size = int(fields[1])
                continue
            size = len(list(takewhile(_is_number, reversed(fields[1:]))))
        spaces_in_word = line.count(" ") - size
        if not size or spaces_in_word < 0:
            raise DataError(f"expected a word and {size or 'its'} numbers, with spaces between them.", path, number)
        *parts, numbers = line.split(" ", spaces_in_word + 1)
        if spaces_in_word and _is_number(parts[-1]):
            raise DataError(f"this line has more than the {size} numbers of the lines before it.", path, number)
        try:
            yield number, check_decoded(" ".join(parts).rstrip(" ")), numbers
        except DataError:
            raise DataError("the word is not valid UTF-8. Save the file as UTF-8.", path, number) from None
    if size is None:
        raise DataError("the file is empty.", path)


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def why_unusable(named_by_archive: str) -> str | None:
    """An archive may point only to an ordinary local file of word vectors. The answer tells nothing of its content."""
    location = os.path.expanduser(split_zip_member(named_by_archive)[0])
    if "://" in location or location.replace("\\", "/").startswith("//"):
        return "an archive may not choose what is downloaded"
    if not os.path.isfile(location) or not os.path.getsize(location):  # Those of /proc have no size, and may block.
        return "there is no such file here"
    try:
        next(_rows(named_by_archive))
    except (DataError, StopIteration):
        return "that is no file of word vectors"
    return None
