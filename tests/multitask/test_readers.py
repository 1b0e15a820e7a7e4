import pytest

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DatasetReader, Vocabulary

SNIPS = {"seq.in": "play Abba\nrate it\n", "seq.out": "O B-artist\nO O\n", "label": "PlayMusic\nRateBook\n"}


def read_snips(folder, files=None, **settings):
    for name, text in (SNIPS | (files or {})).items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return list(DatasetReader.from_params({"type": "snips", **settings}).read(folder))


def contents(instances):
    return [{name: each[name].human_readable_repr() for name in each if name != "metadata"} for each in instances]


def labels(instances):
    vocab = Vocabulary.from_instances(instances)
    return {name: set(vocab.get_token_to_index_vocabulary(name)) for name in vocab.get_namespaces() - {"tokens"}}


def multitask(**readers):
    return DatasetReader.from_params({"type": "multitask", "readers": readers})


def test_snips_gives_one_instance_both_kinds_of_label(tmp_path):
    instances = read_snips(tmp_path)
    assert contents(instances)[0] == {"tokens": ["play", "Abba"], "tags": ["O", "B-artist"], "label": "PlayMusic"}
    assert labels(instances) == {"slots_labels": {"O", "B-artist"}, "intent_labels": {"PlayMusic", "RateBook"}}


def test_snips_keys_take_effect(tmp_path):
    settings = {"slot_namespace": "a_tags", "intent_namespace": "b_labels", "convert_to_coding_scheme": "BIOUL"}
    instances = read_snips(tmp_path, {"label": b"Jou\xe9\nx\n"}, max_instances=1, encoding="cp1252", **settings)
    assert labels(instances) == {"a_tags": {"O", "U-artist"}, "b_labels": {"Joué"}}


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: text.replace(" ", "  ").replace("\n", " \n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.rstrip(),
        lambda text: text + "\n\n",
    ],
)
@pytest.mark.parametrize("name", SNIPS)
def test_snips_files_read_the_same_however_they_were_saved(tmp_path, name, change):
    assert contents(read_snips(tmp_path, {name: change(SNIPS[name])})) == contents(read_snips(tmp_path))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"label": "PlayMusic\n"}, "label, line 2: this line is empty or missing"),
        ({"seq.in": "play Abba\n\nrate it\n"}, "seq.in, line 2: this line is empty or missing"),
        ({"seq.out": "O B-artist\nO\n"}, "seq.out, line 2: there are 1 tags for the 2 words"),
        ({"seq.in": b"play Abba\nrat\xe9 it\n"}, "seq.in, line 2: byte 0xe9"),
    ],
)
def test_snips_files_that_do_not_match_are_named_with_the_line(tmp_path, files, message):
    with pytest.raises(DataError, match=message):
        read_snips(tmp_path, files)


def test_snips_needs_only_the_words_to_predict(tmp_path):
    (tmp_path / "seq.in").write_text("play Abba\n")
    assert contents(DatasetReader.from_params("snips").read_for_prediction(tmp_path)) == [{"tokens": ["play", "Abba"]}]


@pytest.mark.parametrize("split", ["valid", "test"])
def test_the_public_snips_files_are_read_whole(shared, split):
    instances = list(DatasetReader.from_params("snips").read(shared / "data" / "snips" / split))
    assert (len(instances), len(labels(instances)["intent_labels"])) == (700, 7)


def test_conll_columns_gives_each_head_a_field_and_a_namespace(tmp_path):
    (tmp_path / "file").write_text("1 Ada PROPN B-PER\n2 ran VERB O\n")
    settings = {"token_column": 1, "tag_columns": {"pos": 2, "ner": -1}, "convert_to_coding_scheme": {"ner": "BIOUL"}}
    instances = list(DatasetReader.from_params({"type": "conll_columns", **settings}).read(tmp_path / "file"))
    assert contents(instances) == [
        {"tokens": ["Ada", "ran"], "pos_tags": ["PROPN", "VERB"], "ner_tags": ["U-PER", "O"]}
    ]
    assert labels(instances) == {"pos_labels": {"PROPN", "VERB"}, "ner_labels": {"U-PER", "O"}}


def test_conll_columns_does_not_take_the_words_for_tags(tmp_path):
    (tmp_path / "file").write_text("Ada,B-PER\n")
    with pytest.raises(DataError, match="line 1: there is no tag column apart from the token column"):
        list(DatasetReader.from_params({"type": "conll_columns", "tag_columns": {"ner": -1}}).read(tmp_path / "file"))


def test_each_task_has_its_own_labels_unless_it_names_a_namespace(data):
    reader = multitask(a="text_classification_json", b="conll", c={"type": "conll", "label_namespace": "labels"})
    instances = list(reader.read({"a": data / "dev.jsonl", "b": data / "dev.conll", "c": data / "dev.conll"}))
    assert labels(instances).keys() == {"a_labels", "b_labels", "labels"}
    assert [each["task"].metadata for each in instances] == ["a"] * 11 + ["b"] * 11 + ["c"] * 11


def test_a_tasks_cap_does_not_cut_scored_data(data):
    reader = multitask(a={"type": "conll", "max_instances": 2}, b="conll")
    assert len(list(reader.read(data / "dev.conll", force_task="a"))) == 2
    assert len(list(reader.uncapped().read({"a": data / "dev.conll"}))) == 11


def test_the_shim_marks_text_too():
    reader = DatasetReader.from_params({"type": "multitask_shim", "inner": "csv", "head": "topic"})
    assert contents([reader.text_to_instance("a b")]) == [{"tokens": ["a", "b"], "task": "topic"}]


@pytest.mark.parametrize(
    ("path", "message"),
    [("file", "not clear which task"), ({"nre": "file"}, "Did you mean ner"), ({}, "at least one of the tasks")],
)
def test_paths_must_name_tasks(path, message):
    with pytest.raises(ConfigurationError, match=message):
        multitask(pos="conll", ner="conll").read(path)
