"""Other inputs for the workloads, in the form that their `prepare.py` writes."""

import json
import math
from itertools import cycle, islice
from random import Random

# About those of the IMDB film reviews, whose lengths are close to log-normal.
REVIEW_MEDIAN_WORDS = 174
REVIEW_SPREAD = 0.65


def write_snips(source, folder):
    """Short requests of much the same length, so that batches have little padding. They have intents and slots."""
    folder.mkdir(parents=True, exist_ok=True)
    known_tags = set((source / "train/seq.out").read_text().split())
    for split, name in (("train", "train"), ("dev", "valid")):
        columns = [(source / name / file).read_text().splitlines() for file in ("seq.in", "seq.out", "label")]
        intents = []
        sentences = []
        for text, tags, label in zip(*columns, strict=True):
            intents.append({"text": text.strip(), "label": label})
            if known_tags.issuperset(tags.split()):  # The peers fail on a tag that they were not trained on.
                pairs = zip(text.split(), tags.split(), strict=True)
                sentences.append("".join(f"{word} _ O {tag}\n" for word, tag in pairs))
        _write_rows(folder / f"classify.{split}", intents)
        (folder / f"tag.{split}").write_text("\n".join(sentences))


def write_long_texts(short_texts, folder, count):
    """Joins short texts to the lengths of film reviews. They serve to time a step, and have nothing to learn."""
    folder.mkdir(parents=True, exist_ok=True)
    random = Random(0)
    words = cycle(word for row in read_rows(short_texts) for word in row["text"].split())
    lengths = [math.ceil(random.lognormvariate(math.log(REVIEW_MEDIAN_WORDS), REVIEW_SPREAD)) for _ in range(count)]
    rows = [{"text": " ".join(islice(words, length)), "label": random.choice(["good", "bad"])} for length in lengths]
    _write_rows(folder / "classify.train", rows)
    _write_rows(folder / "classify.dev", rows[:32])


def shorten(folder, count):
    """Keeps about so many examples of each task, and validates on those, so that every label is known."""
    for kind, separator in (("classify", "\n"), ("tag", "\n\n")):
        examples = (folder / f"{kind}.train").read_text().strip().split(separator)
        kept = "".join(example + separator for example in examples[:: len(examples) // count])
        for split in ("train", "dev"):
            (folder / f"{kind}.{split}").write_text(kept)


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def _write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
