"""What is odd but certain is mended and counted, and what is not is refused or, if asked, skipped."""

import csv
import gzip
import io
import json
import pickle
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from allentrain.common.checks import DataError
from allentrain.data import DatasetReader, Vocabulary
from allentrain.data.data_loaders import DataLoader
from allentrain.data.dataset_readers.unlabelled import UnlabelledReader
from allentrain.data.formats import json_array
from allentrain.data.formats.opening import open_source
from allentrain.data.formats.sample import FileSample


@pytest.fixture
def file(tmp_path):
    def file(content, name="data"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(tmp_path / name)

    return file


def read(data, **keys):
    instances = DatasetReader.from_params({"type": "csv", **keys}).read(data)
    return [(instance.origin, instance["label"].human_readable_repr()) for instance in instances]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("label,text,notes\na,hello, world,\nb,fine,\n", "line 2: this row has 4 cells"),
        ("id,text,label,notes\n1,yes, please,a,\n2,fine,b,\n", "line 2: this row has 5 cells"),
        ('text,label\n"Unclosed,a\nsecond,b\nthird,a\ntv is 55",b\nlast,a\n', "line 2: a quotation .* to line 5"),
        ('label,text\na,"Unclosed, yes\nb,tv is 55"\nb,last\n', "line 2: a quotation .* to line 3"),
        ("text,label\nx,a\nlabel,text\nb,y\n", "line 3: this is the header again"),
        ("ham,hello\nspam,win\n", "(?s)no column named 'text'.*If the file has no header"),
        ('[{"text": "a", "label": 1},\n{"text": "b"', "line 2: this is not a valid JSON array"),
        ('[{"text": "a", "label": 1}, 7]', "row 2: each item of the array must be a JSON object"),
    ],
)
def test_what_would_be_misread_is_refused(file, content, message):
    with pytest.raises(DataError, match=message):
        read(file(content))


@pytest.mark.parametrize(
    ("content", "first_text"),
    [
        ("text,label\none,a,\ntwo,b,\n", "one"),
        ("text,label\none,b,\ntwo,b\n", "one"),
        ('text,label\n"Well, yes\nand, no",a\ntwo,b\n', "Well, yes\nand, no"),
        ('text,label\n"one, a\ntwo, b\nthree, a",a\ntwo,b\n', "one, a\ntwo, b\nthree, a"),
    ],
)
def test_what_only_looks_like_those_is_read(file, content, first_text):
    assert [text for text, _ in read(file(content))] == [first_text, "two"]


@pytest.mark.parametrize(
    ("content", "logged"),
    [
        ("text,label\nx\ufffd,a\ntext,label\n\ufeffText,Label\ny,b\n", "repeated headers left out: 2."),
        ("My data\ntext,label\nx\ufffd,a\ny,b\n", "lines above the header left out: 1."),
        ('{"text": "x\\ud83d", "label": "a"}\n{"text": "y", "label": "b"}\n', "half an emoji"),
        ('[{"text": "x\\ud83d", "label": "a"}, {"text": "y", "label": "b"}]', "half an emoji"),
    ],
)
def test_what_is_certain_is_mended_and_counted(file, caplog, content, logged):
    assert read(file(content)) == [("x\ufffd", "a"), ("y", "b")]
    assert logged in caplog.text


@pytest.mark.parametrize("first", ["source\ttarget", "Input\tOutput", "src,tgt"])
def test_a_header_with_usual_names_is_no_example_for_seq2seq(file, caplog, first):
    path = file(f"{first}\n" + ("a\tb\n" if "\t" in first else "a,b\n"))
    assert [instance.origin for instance in DatasetReader.from_params("seq2seq").read(path)] == ["a"]
    assert "taken for a header" in caplog.text


def test_seq2seq_can_be_told_what_its_first_row_is(file):
    def sources(content, header):
        return [one.origin for one in DatasetReader.from_params({"type": "seq2seq", "header": header}).read(content)]

    assert sources(file("question\tanswer\na\tb\n"), header=False) == ["question", "a"]
    assert sources(file("Klingon\tElvish\na\tb\n"), header=True) == ["a"]
    with pytest.raises(DataError, match="line 1: this could be a header or an example"):
        sources(file("English\tFrench\na\tb\n"), header=None)


def test_columns_by_number_need_a_word_on_the_header(file):
    with pytest.raises(DataError, match="not clear whether the first row is a header"):
        read(file("x,y\na,b\n"), text_column=0, label_column=1)


MANY = "".join(f"this is text number {n},{'ab'[n % 2]}\n" for n in range(20))


@pytest.mark.parametrize(
    ("content", "has_header"),
    [
        ("utterance,intent\n" + MANY, True),
        ("Anfrage,Absicht\n" + MANY, True),
        (",0,1\n0,hello,a\n1,bye,b\n", True),
        ("Satz,Note\ngut,1.5\nschlecht,4\n", True),
        (MANY, False),
        ("hello,a\n" + MANY, False),
        ("A man sings.,A man is singing.,4.5\nA cat.,A dog.,0.5\n", False),
        ("this is a text of its own,c\n" + MANY, None),
        ("cat,chat\ndog,chien\n", None),
    ],
)
def test_a_sample_is_sure_of_the_header_or_asks(file, content, has_header):
    sample = FileSample(file(content, "data.csv"))
    assert sample.header_if_certain is has_header
    if has_header is None:
        with pytest.raises(DataError, match="--no-header"):
            len(sample.columns)
    assert len(FileSample(sample.path, header=False).columns["1"]) == content.count("\n")


def test_a_workbook_s_sheet_is_the_only_one_or_is_chosen(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="empty")
        for name in ("train", "test"):
            pd.DataFrame({"text": [name, 2024], "label": [1, 0]}).to_excel(book, sheet_name=name)
    with pytest.raises(DataError, match="could be in the sheet 'train' or 'test'"):
        read(path)
    with pytest.raises(DataError, match="Did you mean test"):
        read(path, sheet="tset")
    with pytest.raises(DataError, match="the sheet is empty"):
        read(path, sheet="empty")
    expected = [("test", "1"), ("2024", "0")]
    assert read(path, sheet="test") == read(path, sheet=2) == read(f"({path})#test", sheet="train") == expected


def test_a_workbook_s_error_has_the_row_that_the_user_sees(tmp_path):
    pd.DataFrame({"text": ["a", "b"], "label": ["x", None]}).to_excel(path := tmp_path / "book.xlsx", startrow=2)
    with pytest.raises(DataError, match="row 5: the label is empty"):
        read(path)


def test_parallel_files_of_different_lengths_are_never_read(file):
    files = {"text": file("a\nb\nc\n", "in"), "label": file("x\ny\n", "out")}
    with pytest.raises(DataError, match=r"out: it has 2 lines, and .*in has more"):
        read(files, skip_bad_records=True)


def test_fasttext_s_labels_may_be_several_and_anywhere(file):
    path = file("__label__a __label__b one two\nthree __label__c\n")
    assert read(path, label_type="multiple") == [("one two", ["a", "b"]), ("three", ["c"])]


def test_a_first_word_is_a_label_only_if_it_is_like_one_or_the_reader_is_told(file):
    path = file("what is it\nhow is it\n")
    with pytest.raises(DataError, match="no column named 'text'"):
        read(path)
    assert read(path, label_first=True) == [("is it", "what"), ("is it", "how")]
    assert read(file("text,label\nwhat is it,a\n"), label_first=True) == [("what is it", "a")]


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"%PDF-1.7\n", "a PDF"),
        (pickle.dumps(list(range(9)), protocol=5), "a Python pickle"),
        (zipped("word/document.xml"), "a Word document"),
        (zipped("a.csv"), "a zip archive"),
        (gzip.compress(b"text,label\n"), "compressed"),
        ("<!DOCTYPE html>\n<html>", "a web page"),
        ("version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        ("text,label\n".encode("utf-16"), "UTF-16"),
        (json.dumps({"data": [{"text": "a"}]}, indent=1), "a JSON object that takes many lines"),
        (pd.DataFrame({"text": ["a", "b"]}).to_json(), "JSON by columns"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_file_that_is_something_else_is_called_what_it_is(file, content, what):
    with pytest.raises(DataError, match=f"data.csv: this is {what}"):
        read(file(content, "data.csv"))


VALUES = st.recursive(st.text() | st.integers() | st.none(), lambda inner: st.lists(inner, max_size=3), max_leaves=5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(rows=st.lists(st.dictionaries(st.text(), VALUES, min_size=1, max_size=3), max_size=4), size=st.integers(1, 40))
def test_an_array_is_read_as_json_reads_it_wherever_it_is_cut_into_pieces(tmp_path_factory, rows, size):
    (path := tmp_path_factory.getbasetemp() / "array.json").write_text(json.dumps(rows, indent=size % 2 or None))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_array, "_CHARACTERS_AT_ONCE", size)
        assert [row for _, row in open_source(path).rows()] == rows


@settings(max_examples=100, derandomize=True, deadline=None)
@given(texts=st.lists(st.lists(st.sampled_from(["x", ", ", '"', "\n", ";", " y"])).map("".join), min_size=1))
def test_prose_that_csv_wrote_comes_back(tmp_path_factory, texts):
    rows = [(f"x{text}", "ab"[number % 2]) for number, text in enumerate(texts)]
    with (path := tmp_path_factory.getbasetemp() / "prose.csv").open("w", newline="") as out:
        csv.writer(out).writerows([("text", "label"), *rows])
    assert read(path) == rows


BAD = range(7, 600, 50)
GOOD_ROWS = "".join(f"word{n} here,{n % 3}\n" for n in range(600) if n not in BAD)
ALL_ROWS = "".join(f"word{n} here,{'' if n in BAD else n % 3}\n" for n in range(600))
LOADERS = [{}, {"num_workers": 2}, {"max_instances_in_memory": 64}]


def batches(path, loader, start=0, step=1, **keys):
    reader = DatasetReader.from_params({"type": "csv", **keys})
    loader = DataLoader.from_params({"batch_size": 8, "shuffle": True, **loader}, reader=reader, data_path=path)
    loader.index_with(Vocabulary.from_instances(loader))
    return [batch["tokens"]["tokens"]["tokens"].tolist() for batch in loader.batches(1, 0, start, step)]


@pytest.mark.parametrize("loader", LOADERS)
def test_bad_records_are_listed_together_however_they_are_loaded(file, loader):
    with pytest.raises(DataError) as raised:
        batches(file("text,label\n" + ALL_ROWS), loader)
    *places, more, way_on = str(raised.value).splitlines()
    assert [place.split("line ")[1].split(":")[0] for place in places] == [str(n + 2) for n in BAD[:10]]
    assert more == "..."
    assert way_on.startswith("12 records are bad")
    assert "skip_bad_records" in way_on


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(("start", "step"), [(0, 1), (31, 2)], ids=["whole", "one process's share after a resume"])
def test_skipping_gives_the_batches_of_a_file_without_them(file, caplog, loader, start, step):
    expected = batches(file("text,label\n" + GOOD_ROWS, "good"), loader, start, step)
    assert batches(file("text,label\n" + ALL_ROWS), loader, start, step, skip_bad_records=True) == expected
    assert "num_workers" in loader or caplog.text.count("bad records skipped: 12.") == 1


def test_a_label_in_two_spellings_is_never_skipped_as_either_may_be_the_wrong_one(file):
    with pytest.raises(DataError, match="differs from 'X' only by case"):
        read(file("text,label\na,X\nb,x\nc,x\n"), skip_bad_records=True)


def test_unlabelled_data_is_refused_or_skipped_alike(file):
    def count(skips):
        reader = DatasetReader.from_params({"type": "csv", "skip_bad_records": skips})
        return len(list(UnlabelledReader(reader).read(file('{"text": "a"}\n{"text": 1}\n{\n{"text": "b"}\n'))))

    with pytest.raises(DataError, match="2 records are bad"):
        count(skips=False)
    assert count(skips=True) == 2
