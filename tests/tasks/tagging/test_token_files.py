"""Tagged sentences and trees read alike from every format that can hold them."""

import json
import re

import numpy as np
import pytest

from allentrain.common import Params
from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.data.formats.sample import FileSample
from allentrain.data.formats.sentences import items_of
from allentrain.experiments import train_model
from allentrain.experiments.starter import write_starter_config
from allentrain.predictors import Predictor, predict_file

NAMES = ["O", "B-PER", "I-PER", "B-LOC"]
SENTENCES = [
    (["Mira", "O'Holt", "sings", ",", '"', "#", "NA"], ["B-PER", "I-PER", "O", "O", "O", "O", "O"]),
    (["#Oslo", "[", "é", "1", "]", "\\"], ["B-LOC", "O", "O", "O", "O", "O"]),
    (["text"], ["O"]),
] * 8
LISTS = [{"tokens": words, "ner_tags": tags} for words, tags in SENTENCES]
NUMBERS = [{"tokens": words, "ner_tags": list(map(NAMES.index, tags))} for words, tags in SENTENCES]
TOKEN_ROWS = [
    {"sentence_id": number, "word": word, "tag": tag}
    for number, sentence in enumerate(SENTENCES)
    for word, tag in zip(*sentence, strict=True)
]
SPANS = {"convert_to_coding_scheme": "BIO"}


def frame(rows):
    return pytest.importorskip("pandas").DataFrame(rows)


def printed(rows, form):
    return frame([{key: form(value) for key, value in row.items()} for row in rows])


def conll(row, heading="", end="\n"):
    blocks = (
        "".join(row.format(number, *cells) + "\n" for number, cells in enumerate(zip(*sentence, strict=True), 1))
        for sentence in SENTENCES
    )
    return "".join(f"{heading}{block}{end}" for block in blocks)


def text(content):
    return lambda path: path.write_text(content, encoding="utf-8")


def json_lines(rows):
    return text("".join(json.dumps(row) + "\n" for row in rows))


def marked_once(path):
    rows = frame(TOKEN_ROWS).rename(columns={"sentence_id": "Sentence #", "word": "Word", "tag": "Tag"})
    marks = rows["Sentence #"].map("Sentence: {}".format)
    rows.assign(**{"Sentence #": marks.mask(marks.duplicated()), "POS": "X"}).to_csv(path, index=False)


def parquet_with_names(path):
    arrow = pytest.importorskip("pyarrow")
    feature = {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "Sequence"}
    metadata = {"huggingface": json.dumps({"info": {"features": {"ner_tags": feature}}})}
    pytest.importorskip("pyarrow.parquet").write_table(arrow.Table.from_pylist(NUMBERS, metadata=metadata), path)


def workbook(path):
    pytest.importorskip("openpyxl")
    pytest.importorskip("python_calamine")
    frame(TOKEN_ROWS).to_excel(path, index=False)


def parallel(path):
    path.mkdir()
    for name, key in (("seq.in", "tokens"), ("seq.out", "ner_tags")):
        text("".join(" ".join(row[key]) + " \n" for row in LISTS))(path / name)


FILES = {
    "plain.conll": text(conll("{1}\t{2}")),
    "plain.tsv": text(conll("{1}\t{2}")),
    "tag_first.bio": text(conll("{2}\t{1}")),
    "with_header.tsv": text("word\ttag\n" + conll("{1}\t{2}")),
    "with_header.txt": text("word\ttag\n" + conll("{1}\t{2}")),
    "conll2003.train": text(conll("{1} NN I-NP {2}")),
    "germeval.tsv": text(conll("{0}\t{1}\t{2}\tO", "#\thttp://example.org/a\t[2010-01-01]\t\n")),
    "multiconer.txt": text(conll("{1} _ _ {2}", "# id 7f3a\tdomain=en\n")),
    "with_names.txt": text("TOKEN POS NE\n" + conll("{1} NN {2}")),
    "hipe.tsv": text("TOKEN\tNE-COARSE-LIT\tMISC\n" + conll("{1}\t{2}\t_", "# segment = 1\n")),
    "document_first.tsv": text(conll("doc1\t{0}\t{1}\t{2}")),
    "mecab.txt": text(conll("{1}\t{2}", end="EOS\n")),
    "vertical.txt": text(conll("{1}\t{2}", '<s id="1">\n', "</s>\n")),
    "no_blank_lines.tsv": text(conll("{0}\t{1}\t{2}", end="")),
    "numbered_sentences.tsv": text("".join("{sentence_id}\t{word}\t{tag}\n".format(**row) for row in TOKEN_ROWS)),
    "lower_case.conll": text(conll("{1}\t{2}").replace("\tB-", "\tb-").replace("\tI-", "\ti-")),
    "prefix_last.conll": text(re.sub(r"\t([BI])-(\w+)", r"\t\2_\1", conll("{1}\t{2}"))),
    "commas.csv": lambda path: frame(
        [{"sentence": " ".join(words), "word_labels": ",".join(tags)} for words, tags in SENTENCES]
    ).to_csv(path, index=False),
    "documents.csv": lambda path: frame(
        [row | {"doc_id": row["sentence_id"], "sentence_id": 0} for row in TOKEN_ROWS]
    ).to_csv(path, index=False),
    "lists.jsonl": json_lines(LISTS),
    "lists.json": text(json.dumps(LISTS, indent=1)),
    "named.parquet": parquet_with_names,
    "python.csv": lambda path: frame(LISTS).to_csv(path),
    "numpy.csv": lambda path: printed(LISTS, np.array).to_csv(path, index=False),
    "numpy_scalars.csv": lambda path: printed(LISTS, lambda items: list(np.array(items))).to_csv(path, index=False),
    "json_cells.tsv": lambda path: printed(LISTS, json.dumps).to_csv(path, sep="\t", index=False),
    "spaced.csv": lambda path: printed(LISTS, " ".join).to_csv(path, index=False),
    "rows.csv": lambda path: frame(TOKEN_ROWS).to_csv(path),
    "no_header.csv": lambda path: frame(TOKEN_ROWS).to_csv(path, header=False, index=False),
    "rows.jsonl": json_lines(TOKEN_ROWS),
    "rows.xlsx": workbook,
    "marked_once.csv": marked_once,
    "parallel": parallel,
}
WITH_PARTS_OF_SPEECH = ("conll2003.train", "with_names.txt")


def saved(name, folder):
    FILES[name](folder / name)
    return str(folder / name)


def read(config, data):
    instances = (instance.human_readable_dict() for instance in DatasetReader.from_params(config).read(data))
    return [(instance["tokens"], instance["tags"]) for instance in instances]


def reader_from_init(path, folder, **options):
    write_starter_config(path, folder / "config.jsonnet", force=True, **options)
    return Params.from_file(folder / "config.jsonnet").as_dict()["dataset_reader"]


@pytest.mark.parametrize("name", FILES)
def test_init_reads_the_same_sentences_from_every_format(name, tmp_path):
    path = saved(name, tmp_path)
    config = reader_from_init(path, tmp_path)
    assert SPANS.items() <= config.items()
    assert read(config, path) == SENTENCES


@pytest.mark.parametrize("name", FILES)
def test_a_reader_for_a_table_with_no_header_reads_any_other_format(name, tmp_path):
    config = {"type": "tagging", "header": False, "sentence_column": 0, "token_column": 1, "tag_column": 2, **SPANS}
    if name not in WITH_PARTS_OF_SPEECH:  # Those columns are there, and hold spans.
        assert read(config, saved(name, tmp_path)) == SENTENCES


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"no_header.csv"}))
@pytest.mark.parametrize("columns", [(0, 1), (1, 2), ("Word", "Tag"), ("tokens", "ner_tags")])
def test_a_reader_for_one_format_reads_any_other(name, columns, tmp_path):
    config = {"type": "conll", "token_column": columns[0], "tag_column": columns[1], **SPANS}
    path = saved(name, tmp_path)
    if name not in WITH_PARTS_OF_SPEECH or columns != (1, 2):  # Those columns are there, and hold spans.
        assert read(config, path) == SENTENCES
        instances = DatasetReader.from_params(config).read_for_prediction(path)
        assert [instance["tokens"].human_readable_repr() for instance in instances] == [row["tokens"] for row in LISTS]


@pytest.mark.parametrize("trained_on", ["germeval.tsv", "with_names.txt", "conll2003.train", "document_first.tsv"])
def test_the_reader_that_init_writes_finds_the_columns_of_another_layout(trained_on, tmp_path):
    config = reader_from_init(saved(trained_on, tmp_path), tmp_path)
    for name in ("germeval.tsv", "with_names.txt", "conll2003.train", "document_first.tsv", "hipe.tsv"):
        assert read(config, saved(name, tmp_path)) == SENTENCES


def test_columns_that_the_user_chose_are_kept(tmp_path):
    path = saved("conll2003.train", tmp_path)
    edited = reader_from_init(path, tmp_path) | {"token_column": 1}
    for config in (edited, reader_from_init(path, tmp_path, text_column="1")):
        assert read(config, path) == [(["NN"] * len(tags), tags) for _, tags in SENTENCES]


def test_labels_with_no_prefix_among_o_are_spans(tmp_path):
    text(re.sub(r"\t[BI]-", "\t", conll("{1}\t{2}")))(path := tmp_path / "data.conll")
    config = reader_from_init(path, tmp_path)
    assert read(config, path) == read(config, saved("plain.conll", tmp_path)) == SENTENCES


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.tsv", "Word\tN\nsings\tV\nwell\tO\n\n" * 20),
        ("data.tsv", "word\tpos\n" + "Word\tN\nsings\tV\nwell\tO\n\n" * 20),
        ("data.txt", "Word\tN\nsings\tV\nwell\tO\nEOS\n" * 20),
        ("data.tsv", "Word\tN\tword\nsings\tV\tsing\nwell\tO\twell\n\n" * 20),
        ("data.txt", "Word/N sings/V well/O\n" * 20),
    ],
)
def test_init_takes_words_with_parts_of_speech_for_sentences(name, content, tmp_path):
    (path := tmp_path / name).write_text(content)
    assert read(reader_from_init(path, tmp_path), path) == [(["Word", "sings", "well"], ["N", "V", "O"])] * 20


def test_dialogues_with_blank_lines_between_them_are_no_sentences(tmp_path):
    (path := tmp_path / "data.tsv").write_text("A\tare you there\tquestion\nB\tyes I am\tanswer\n\n" * 20)
    assert FileSample(str(path)).format == "table"


def test_init_asks_which_column_of_a_table_of_tokens_has_the_tags(tmp_path):
    frame([{"sent_id": 1, "form": "a", "outer": "B-X", "inner": "B-Y"}] * 30).to_csv(path := tmp_path / "data.csv")
    with pytest.raises(DataError, match="holds the tags"):
        reader_from_init(path, tmp_path)


@pytest.mark.parametrize("name", ["conll", "conll2003", "sequence_tagging"])
@pytest.mark.parametrize("rows", [LISTS, NUMBERS, TOKEN_ROWS])
def test_each_reader_takes_rows_in_memory(name, rows):
    assert read({"type": name, "tag_names": NAMES}, rows) == SENTENCES


@pytest.mark.parametrize(
    ("keys", "rows", "complaint"),
    [
        ({}, NUMBERS, "are numbers.*tag_names"),
        ({"tag_names": NAMES[:3]}, NUMBERS, "row 2: the tag 3 has no name"),
        ({"tag_names": NAMES}, [{"tokens": ["a", "b"], "tags": [0, "n/a"]}], "the tag n/a has no name"),
        ({}, [{"tokens": ["a", "b"], "tags": ["O"]}], "row 1: there are 1 tags for the 2 tokens"),
        ({}, [{"tokens": ["a"], "ner_tags": ["O"], "pos_tags": ["X"]}], "could be in 'ner_tags' or 'pos_tags'"),
        ({}, [{"tokens": "['a' 'b' ... 'z']", "tags": "['O' 'O' ... 'O']"}], "NumPy shortened"),
        ({}, [{"word": "a", "tag": "O"}] * 2000, "nothing says where a sentence ends"),
        ({}, [{"tokens": ["", "Holt"], "tags": ["B-PER", "I-PER"]}], "the token is empty"),
        ({}, [{"tokens": ["Ann", "", "Bo"], "tags": ["I-PER", "O", "I-PER"]}], "the token is empty"),
    ],
)
def test_what_is_not_certain_is_refused(keys, rows, complaint):
    with pytest.raises(DataError, match=complaint):
        read({"type": "tagging", **keys}, rows)


@pytest.mark.parametrize("delimiter", ["\t", " "])
def test_empty_tokens_and_a_zero_for_o_are_mended_and_counted(delimiter, tmp_path, caplog):
    content = "\tO\nMira\tB-PER\n\tI-PER\nHolt\tI-PER\nsings\t0\nwell\tO\n\nAnn\tB-PER\nLee\tI-PER\n"
    (path := tmp_path / "data").write_text(content.replace("\t", delimiter))
    first, _ = read({"type": "conll", **SPANS}, path)
    assert first == (["Mira", "Holt", "sings", "well"], ["B-PER", "I-PER", "O", "O"])
    assert "empty tokens left out: 2" in caplog.text
    assert "read as O: 1" in caplog.text


def test_init_refuses_a_stray_tag_with_its_line_and_the_reader_can_skip_it(tmp_path):
    (path := tmp_path / "data.conll").write_text("Mira\tB-PER\nHolt\tPER\n\n" + conll("{1}\t{2}"), encoding="utf-8")
    with pytest.raises(DataError, match="line 2: 'PER' is not a span tag"):
        reader_from_init(path, tmp_path)
    assert read({"type": "conll", "skip_bad_records": True, **SPANS}, path) == SENTENCES


@pytest.mark.parametrize(("tags", "are_spans"), [("BIO", True), ("BMES", True), ("NVO", False), ("SML", False)])
def test_bare_prefixes_are_span_tags_if_they_make_up_a_scheme(tags, are_spans, tmp_path):
    (path := tmp_path / "data.conll").write_text(("".join(f"w\t{tag}\n" for tag in tags) + "\n") * 20)
    assert ("convert_to_coding_scheme" in reader_from_init(path, tmp_path)) is are_spans


@pytest.mark.parametrize(
    ("cell", "items"),
    [("[ 0 11\n  5]", ["0", "11", "5"]), ("[0.0, 1.0]", ["0", "1"]), ("[ see it ]", ["[", "see", "it", "]"])],
)
def test_a_printed_list_is_told_from_a_text_in_brackets(cell, items):
    assert items_of(cell) == items


def test_init_asks_for_the_names_of_tags_that_are_numbers(tmp_path):
    json_lines(NUMBERS)(path := tmp_path / "data.jsonl")
    with pytest.raises(DataError, match="--tag-names"):
        reader_from_init(path, tmp_path)
    config = reader_from_init(path, tmp_path, tag_names=NAMES)
    assert SPANS.items() <= config.items()
    assert read(config, path) == SENTENCES


def test_init_asks_for_the_task_where_sentences_have_labels_too(tmp_path):
    parallel(path := tmp_path / "snips")
    (path / "label").write_text("play\nfind\nstop\n" * 8)
    with pytest.raises(DataError, match="classification or tagging"):
        reader_from_init(path, tmp_path)
    assert read(reader_from_init(path, tmp_path, task="tagging"), path) == SENTENCES


def test_an_empty_row_does_not_cut_a_numbered_sentence(tmp_path):
    (path := tmp_path / "data.csv").write_text("sentence_id,word,tag\n1,a,O\n,,\n1,b,O\n2,c,O\n")
    assert read("tagging", path) == [(["a", "b"], ["O", "O"]), (["c"], ["O"])]


def test_numbers_are_named_once_in_conll_and_in_records(tmp_path):
    (path := tmp_path / "data.conll").write_text("a\t0\nb\t1\n")
    for data in (path, [{"tokens": ["a", "b"], "tags": [0, 1]}]):
        assert read({"type": "tagging", "tag_names": ["1", "2"]}, data) == [(["a", "b"], ["1", "2"])]


def test_init_takes_the_outer_of_two_layers_of_entities(tmp_path):
    (path := tmp_path / "data.tsv").write_text("1\tFC\tB-ORG\tO\n2\tKöln\tI-ORG\tB-LOC\n3\tUlm\tB-LOC\tO\n\n" * 20)
    assert reader_from_init(path, tmp_path)["tag_column"] == 2


def test_raw_text_is_split_as_the_training_file_was_whatever_holds_it(tmp_path):
    (data := tmp_path / "data.conll").write_text(
        "".join(f"@mira\tB-PER\nU.S.\tB-LOC\n,\tO\n{n}\tO\n\n" for n in range(20))
    )
    write_starter_config(data, tmp_path / "config.jsonnet")
    train_model(Params.from_file(tmp_path / "config.jsonnet", {"trainer.num_epochs": 1}), tmp_path / "run")
    predictor = Predictor.from_path(tmp_path / "run")
    rows = [{"id": "a", "text": "@ann,  in the U.S."}]
    (expected,) = predictor.predict_batch_json(rows)
    assert expected["words"] == ["@ann", ",", "in", "the", "U.S."]
    frame(rows).to_csv(table := tmp_path / "texts.csv", index=False)
    assert list(predict_file(predictor, table)) == [expected]
    for name in ("multiconer.txt", "rows.jsonl"):
        predictions = predict_file(predictor, saved(name, tmp_path))
        assert [prediction["words"] for prediction in predictions] == [words for words, _ in SENTENCES]


def test_trees_are_the_same_from_conllu_lists_and_rows(tmp_path):
    words = [("de", "ADP", 3, "case"), ("le", "DET", 3, "det"), ("pain", "NOUN", 0, "root")]
    conllu = "".join(
        "{}\t{}\t_\t{}\t_\t_\t{}\t{}\t_\t_\n".format(number, *word) for number, word in enumerate(words, 1)
    )
    (path := tmp_path / "trees").write_text(f"{conllu}\n{conllu}")
    keys = ("tokens", "upos", "head", "deprel")
    with_multiword_token = [("du", "_", "None", "_"), *words]
    lists = [dict(zip(keys, map(list, zip(*rows, strict=True)), strict=True)) for rows in (words, with_multiword_token)]
    trees = enumerate((words, with_multiword_token))
    rows = [{"sent_id": number, **dict(zip(keys, word, strict=True))} for number, tree in trees for word in tree]
    reader = DatasetReader.from_params("universal_dependencies")
    expected, *others = ([each.human_readable_dict() for each in reader.read(data)] for data in (path, lists, rows))
    assert len(expected) == 2
    assert others == [expected, expected]
    unfinished = [lists[0], lists[0] | {"head": [0, None, None], "deprel": ["root", None, None]}]
    for data in (lists, rows, unfinished, [lists[0], lists[0] | {"head": None}]):
        inputs = [instance.human_readable_dict() for instance in reader.read_for_prediction(data)]
        assert [fields["words"] for fields in inputs] == [["de", "le", "pain"]] * 2
        assert not any("head_indices" in fields for fields in inputs)
