"""`validation_split` goes by the input as the file has it, so no cut and no tokenizer changes what is held out."""

import json

import pytest

from allentrain.common.checks import ConfigurationError
from allentrain.experiments.splits.splits import Splits

# Cut to one token, the texts are all alike. Ten of them come twice.
ROWS = [{"text": f"the w{n % 40}", "other": f"a w{n % 40}", "label": f"c{n % 3}"} for n in range(50)]
READERS = {
    "csv": ("csv", {"type": "csv"}),
    "csv pairs": ("csv", {"type": "csv", "second_text_column": "other"}),
    "parquet": ("parquet", {"type": "parquet"}),
    "json": ("jsonl", {"type": "text_classification_json"}),
    "json pairs": ("jsonl", {"type": "text_classification_json", "second_text_key": "other"}),
    "snli": ("jsonl", {"type": "snli", "text_column": "text", "second_text_column": "other", "label_column": "label"}),
    "retrieval_csv": ("csv", {"type": "retrieval_csv", "query_column": "text", "candidate_column": "other"}),
    "retrieval_json": ("jsonl", {"type": "retrieval_json", "query_key": "text", "candidate_key": "other"}),
    "seq2seq": ("tsv", {"type": "seq2seq"}),
}


def write(path):
    if path.suffix == ".parquet":
        table = pytest.importorskip("pyarrow").Table.from_pylist(ROWS)
        pytest.importorskip("pyarrow.parquet").write_table(table, path)
    elif path.suffix == ".csv":
        path.write_text("text,other,label\n" + "".join(",".join(row.values()) + "\n" for row in ROWS))
    elif path.suffix == ".tsv":
        path.write_text("".join(f"{row['text']}\t{row['other']}\n" for row in ROWS))
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    return str(path)


def lines_of_sides(path, reader, **keys):
    config = {"dataset_reader": reader, "train_data_path": path, "data_loader": {"batch_size": 2}}
    loaders = Splits.from_params(config | {"validation_split": 0.25} | keys).loaders
    return [[instance.line for instance in loader.iter_instances()] for loader in loaders.values()]


@pytest.mark.parametrize("name", READERS)
def test_the_same_rows_are_held_out_under_any_cut_and_any_tokenizer(name, tmp_path, tiny):
    suffix, reader = READERS[name]
    path = write(tmp_path / f"data.{suffix}")
    side, limit = ("source_", "source_max_tokens") if name == "seq2seq" else ("", "max_sequence_length")
    pieces = {"type": "pretrained_transformer", "model_name": tiny("bert")}
    changes = [
        {limit: 1},
        {f"{side}tokenizer": "character", limit: 2},
        {f"{side}tokenizer": pieces | {"max_length": 5}, f"{side}token_indexers": {"tokens": pieces}},
    ]
    train, held = expected = lines_of_sides(path, reader)
    assert len(train) + len(held) == len(ROWS)
    assert 10 <= len(held) < 20
    for change in changes:
        assert lines_of_sides(path, reader | change) == expected
        assert lines_of_sides(path, reader, validation_dataset_reader=reader | change) == expected
        assert lines_of_sides(path, reader | change, validation_dataset_reader=reader) == expected


@pytest.mark.parametrize("change", [{"block_size": 20}, {"block_size": 5}, {"tokenizer": "character"}])
def test_a_text_cannot_be_validated_in_other_blocks_than_it_is_trained_in(tmp_path, change):
    (path := tmp_path / "text.txt").write_text(" ".join(f"w{n}" for n in range(400)))
    reader = {"type": "language_modeling", "tokenizer": "whitespace", "block_size": 10}
    assert list(map(len, lines_of_sides(str(path), reader, validation_dataset_reader=reader))) == [30, 10]
    with pytest.raises(ConfigurationError, match="validation_data_path"):
        lines_of_sides(str(path), reader, validation_dataset_reader=reader | change)
