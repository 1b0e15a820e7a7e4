import pytest

from allentrain.common.checks import DataError
from allentrain.data import DatasetReader
from allentrain.data.word_vectors import read_vectors

TEXTS = [(["Hi", ",", "Zoë"], "greet"), (["bye"], "leave")]
TAGGED = [(["#", "Oslo"], ["O", "B-LOC"]), (["#tag"], ["O"])]


@pytest.fixture
def read(tmp_path):
    def read(config, content):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        instances = [each.human_readable_dict() for each in DatasetReader.from_params(config).read(path)]
        return [(each["tokens"], each.get("label") or each.get("tags")) for each in instances]

    return read


CLEAN = [
    ("csv", 'text,label\n"Hi, Zoë",greet\nbye,leave\n', TEXTS),
    ("text_classification_json", '{"text": "Hi, Zoë", "label": "greet"}\n{"text": "bye", "label": "leave"}\n', TEXTS),
    ("conll", "#\tO\nOslo\tB-LOC\n\n#tag\tO\n", TAGGED),
    ("conll2003", "# X O O\nOslo X O B-LOC\n\n#tag X O O\n", TAGGED),
    ("sequence_tagging", "####O Oslo###B-LOC\n#tag###O\n", TAGGED),
]
SAVED_AS = {
    "clean": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text.rstrip("\n"),
    "blank lines around": lambda text: f"\n \t\n{text}\n  \n",
    "trailing spaces": lambda text: text.replace("\n", " \n"),
    "decomposed accents": lambda text: text.replace("ë", "e\u0308"),
}


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize(("name", "content", "expected"), CLEAN, ids=[each[0] for each in CLEAN])
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, name, content, expected, form):
    assert read(name, SAVED_AS[form](content)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "text;label\nHi, Zoë;greet\nbye;leave\n",
        "text\tlabel\nHi, Zoë\tgreet\nbye\tleave\n",
        ' Label , TEXT \ngreet, "Hi, Zoë"\nleave,bye\n',
        'My requests, 2024\n\nid,text,label\n1,"Hi,\nZoë",greet\n,,\n2,bye,leave\n',
        "sep=;\ntext;label\nHi,\u2028Zoë;greet\nbye;leave\n",
    ],
)
def test_tables_as_spreadsheets_write_them(read, content):
    assert read("csv", content) == TEXTS


def test_bare_quotation_marks_in_tsv_merge_no_rows(read):
    assert read("csv", 'text\tlabel\n"a\tx\nb"\ty\n') == [(['"', "a"], "x"), (["b", '"'], "y")]


def test_two_text_columns_make_one_sequence(read):
    config = {"type": "csv", "text_column": "a", "second_text_column": "b"}
    assert read(config, "b,a,label\ntwo,one,x\n") == [(["one", "@@SEPARATOR@@", "two"], "x")]


def test_numeric_labels_are_their_digits(read):
    content = '{"text": "a", "label": 0}\n{"text": "a", "label": 0.0}\n{"text": "a", "label": "0"}'
    assert read("text_classification_json", content) == [(["a"], "0")] * 3


def test_another_encoding_is_a_key(read):
    assert read({"type": "csv", "encoding": "utf-16"}, CLEAN[0][1].encode("utf-16")) == TEXTS


def test_conll_marks_and_comments_are_not_tokens(read):
    content = "-DOCSTART- O\n\n# sent_id = 1\n# a remark of mine\n#\tO\nOslo\tB-LOC\n\t\n#tag\tO\n"
    assert read("conll", content) == TAGGED


def test_conllu_s_extra_rows_are_left_out_and_words_may_hold_spaces(read):
    rows = [("1-2", "du", "_"), ("1", "de", "ADP"), ("2", "le", "DET"), ("2.1", "x", "X"), ("3", "10 000", "NUM")]
    content = "".join(f"{number}\t{word}\t_\t{tag}" + "\t_" * 6 + "\n" for number, word, tag in rows)
    config = {"type": "conll", "token_column": 1, "tag_column": 3}
    assert read(config, content) == [(["de", "le", "10 000"], ["ADP", "DET", "NUM"])]


def test_conll2003_converts_the_scheme_of_the_chosen_layer(read):
    content = "New NNP I-NP I-LOC\nYork NNP I-NP I-LOC\nOslo NNP I-NP B-LOC\n"
    config = {"type": "conll2003", "convert_to_coding_scheme": "BIOUL"}
    assert read(config, content)[0][1] == ["B-LOC", "L-LOC", "U-LOC"]
    assert read(config | {"tag_label": "chunk"}, content)[0][1] == ["B-NP", "I-NP", "L-NP"]
    assert read(config | {"tag_label": "pos"}, content)[0][1] == ["NNP"] * 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("csv", "", "data: the file is empty"),
        ("csv", "text,lable\na,b\n", "line 1: the header has no column named 'label'.\nDid you mean lable"),
        ("csv", "text,label\na,x\nb,\n", "line 3: the label is empty"),
        ("csv", "text,label\na,x\nb,X\n", "line 3: the label 'X' differs from 'x' only by case"),
        ("csv", "text,label\na,b,x\n", "line 2: this row has 3 cells"),
        ("csv", 'text,label\n"a,x\nb,y\n', "line 2: a quotation is not closed"),
        ("csv", b"text,label\na,x\n\xe9,x\n", "line 3: byte 0xe9 .* `encoding` key"),
        ("text_classification_json", '{"text": "a", "label": "x"}\n{"text"', "line 2: this is not valid JSON"),
        ("text_classification_json", '{"txet": "a"}', "line 1: there is no 'text' key. Did you mean txet"),
        ("text_classification_json", '{"text": "a", "label": null}', "line 1: the label must be a string"),
        ("conll", "a O\nb\n", "line 2: this line has 1 columns"),
        ("conll", "a\nb\n", "line 1: there is no tag column"),
        ("conll2003", "a O\n", "line 1: this format has 4 columns, not 2"),
        ("sequence_tagging", "a###O\nb\n", "line 2: 'b' is not a word and a tag"),
    ],
)
def test_what_is_broken_names_the_line_and_the_cause(read, name, content, message):
    with pytest.raises(DataError, match=message):
        read(name, content)


@pytest.mark.parametrize("header", ["", "3 2\n"])
def test_word_vectors_need_no_header_and_words_may_hold_spaces(tmp_path, header):
    (tmp_path / "vectors").write_text(f"{header}a 1 2\nnew york 3 4 \nunused 5 6\n")
    vectors = read_vectors(tmp_path / "vectors", {"a", "new york"})
    assert {word: vector.tolist() for word, vector in vectors.items()} == {"a": [1, 2], "new york": [3, 4]}


@pytest.mark.parametrize("line", ["b 1", "b 1 2 3", "b 1 nan"])
def test_a_broken_vector_names_its_line(tmp_path, line):
    (tmp_path / "vectors").write_text(f"a 1 2\n{line}\n")
    with pytest.raises(DataError, match="line 2"):
        read_vectors(tmp_path / "vectors", {"a", "b"})


@pytest.mark.parametrize(
    ("config", "file", "count"),
    [
        ({"type": "csv", "label_column": "category"}, "banking77/train.csv", 10_003),
        ("conll", "wnut17/wnut17train.conll", 3_394),
        ("conll", "wnut17/emerging.dev.conll", 1_009),
        ("conll", "wnut17/emerging.test.annotated", 1_287),
        ({"type": "conll", "token_column": 1, "tag_column": 3}, "ud_en_ewt/en_ewt-ud-dev.conllu", 2_001),
        ({"type": "conll", "token_column": 1, "tag_column": 2}, "uner_en_ewt/en_ewt-ud-dev.iob2", 2_001),
    ],
)
def test_public_files_have_their_published_sizes(shared, config, file, count):
    assert sum(1 for _ in DatasetReader.from_params(config).read(shared / "data" / file)) == count
