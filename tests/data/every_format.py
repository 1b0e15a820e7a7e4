"""Writes the same rows in each format, mostly with the libraries that users write them with."""

import csv
import gzip
import json

import datasets
import pandas as pd


def table(rows, path, header=True, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, **dialect)
        writer.writerows([list(rows[0])] * header + [list(row.values()) for row in rows])
    return path


def text(content, path):
    path.write_text(content, encoding="utf-8")
    return path


def by_pandas(method, rows, path, **options):
    getattr(pd.DataFrame(rows), method)(path, **options)
    return path


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def compressed(rows, path):
    path.write_bytes(gzip.compress(json_lines(rows).encode()))
    return path


def parallel_files(rows, folder):
    folder.mkdir()
    for name in rows[0]:
        text("".join(f"{row[name]}\n" for row in rows), folder / f"train_{name}.txt")
    return folder


WITH_LISTS = {
    "JSON lines": lambda rows, folder: text(json_lines(rows), folder / "data.jsonl"),
    "JSON lines with no suffix": lambda rows, folder: text(json_lines(rows), folder / "data"),
    "compressed": lambda rows, folder: compressed(rows, folder / "data.jsonl.gz"),
    "a JSON array": lambda rows, folder: text(json.dumps(rows), folder / "data.json"),
    "an indented JSON array": lambda rows, folder: text(json.dumps(rows, indent=2), folder / "indented.json"),
    "Parquet": lambda rows, folder: by_pandas("to_parquet", rows, folder / "data.parquet"),
    "rows": lambda rows, folder: rows,
    "a DataFrame": lambda rows, folder: pd.DataFrame(rows),
    "a Dataset": lambda rows, folder: datasets.Dataset.from_list(rows),
    "a Dataset of arrays": lambda rows, folder: datasets.Dataset.from_list(rows).with_format("numpy"),
    "a streamed Dataset": lambda rows, folder: datasets.Dataset.from_list(rows).to_iterable_dataset(),
}
"""The formats whose values may be lists. Each takes rows and a folder, and gives what a reader takes."""
WITH_NAMES = WITH_LISTS | {
    "CSV": lambda rows, folder: table(rows, folder / "data.csv"),
    "semicolons": lambda rows, folder: table(rows, folder / "semicolons.csv", delimiter=";"),
    "TSV": lambda rows, folder: table(rows, folder / "data.tsv", delimiter="\t"),
    "CSV with an index": lambda rows, folder: by_pandas("to_csv", rows, folder / "index.csv"),
    "a workbook": lambda rows, folder: by_pandas("to_excel", rows, folder / "data.xlsx"),
    "a workbook with margins": lambda rows, folder: by_pandas(
        "to_excel", rows, folder / "margins.xlsx", index=False, startrow=2, startcol=1
    ),
    "parallel files": lambda rows, folder: parallel_files(rows, folder / "parallel"),
}
WITHOUT_HEADER = {
    "CSV": lambda rows, folder: table(rows, folder / "bare.csv", header=False),
    "TSV": lambda rows, folder: table(rows, folder / "bare.tsv", header=False, delimiter="\t"),
    "a workbook": lambda rows, folder: by_pandas("to_excel", rows, folder / "bare.xlsx", header=False, index=False),
    "tuples": lambda rows, folder: [tuple(row.values()) for row in rows],
}
LABELLED_LINES = {
    "fastText": lambda rows, folder: text(
        "".join(f"__label__{row['label']} {row['text']}\n" for row in rows), folder / "fasttext.txt"
    ),
    "label first": lambda rows, folder: text(
        "".join(f"{row['label']} {row['text']}\n" for row in rows), folder / "label_first.txt"
    ),
}
