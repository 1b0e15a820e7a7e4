"""Scores a tagger on raw text and on the gold tokens of one file, to show what splitting the text costs.

    python benchmarks/raw_text.py ARCHIVE FILE [--token-column 1 --tag-column 2]

An entity is right if its label and its characters are. The text is made in three ways: `spaced` joins the gold tokens
with spaces, `written` attaches punctuation as people do, and `original` is the file's `# text =`, if it has that.
"""

import argparse
import re
from itertools import accumulate
from pathlib import Path

from allentrain.common.tag_schemes import tags_to_spans
from allentrain.data.formats.conll import read_sentences
from allentrain.data.tokenizers import WordTokenizer
from allentrain.models import load_archive
from allentrain.predictors import Predictor

ATTACHMENTS = [
    (r"(?<=\w) ?(['’]) (?=(s|t|m|d|re|ve|ll)\b)", r"\1"),
    (r" (?=(n['’]t|['’](s|m|d|re|ve|ll))\b)", ""),
    (r" (?=[.,!?;:%)\]}”…]+( |$))", ""),
    (r"(?<!\S)([(\[{“$@#]) ", r"\1"),
    (r'(?<!\S)" ([^"]*) "', r'"\1"'),
]


def as_written(words):
    text = " ".join(words)
    for pattern, replacement in ATTACHMENTS:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def entities(words, tags):
    """Places count only the characters that are not spaces, so they hold for any way to write and split the text."""
    ends = [0, *accumulate(len("".join(word.split())) for word in words)]
    return {(label, ends[first], ends[last + 1]) for label, (first, last) in tags_to_spans(tags)}


def f1(predictor, inputs, gold):
    found = [entities(result["words"], result["tags"]) for result in predictor.predict_batch_json(inputs)]
    right = sum(len(ours & theirs) for ours, theirs in zip(found, gold, strict=True))
    return 200 * right / sum(map(len, found + gold))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive")
    parser.add_argument("file")
    parser.add_argument("--token-column", type=int, default=0)
    parser.add_argument("--tag-column", type=int, default=-1)
    options = parser.parse_args()

    sentences = list(read_sentences(options.file, "utf-8"))
    words = [[cells[options.token_column] for _, cells in rows] for rows in sentences]
    tags = [[cells[options.tag_column] for _, cells in rows] for rows in sentences]
    gold = list(map(entities, words, tags))
    texts = {"spaced": list(map(" ".join, words)), "written": list(map(as_written, words))}
    if original := re.findall(r"^# text = (.*)", Path(options.file).read_text(encoding="utf-8"), re.MULTILINE):
        texts["original"] = original

    archive = load_archive(options.archive)
    ours = Predictor.from_archive(archive)
    plain = Predictor.from_archive(archive, extra_args={"tokenizer": WordTokenizer()})
    print(f"gold tokens: {f1(ours, [{'tokens': sentence} for sentence in words], gold):.2f}")
    for name, lines in texts.items():
        inputs = [{"text": line} for line in lines]
        print(f"{name}: {f1(ours, inputs, gold):.2f}, and {f1(plain, inputs, gold):.2f} with the tokenizer `words`")


if __name__ == "__main__":
    main()
