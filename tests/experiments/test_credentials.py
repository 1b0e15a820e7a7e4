"""Runs with marked secrets, and then searches every byte that was written for the mark."""

import json
import logging
import subprocess
import sys
import tarfile

import pytest
import torch

from allentrain.commands import main
from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.common.config.credentials import redact, without_credentials
from allentrain.common.files.digests import data_digest
from allentrain.common.runtime.logging import log_to_file
from allentrain.data import Tokenizer
from allentrain.data.tokenizers import WhitespaceTokenizer
from allentrain.experiments import train_model
from allentrain.experiments.fine_tuning import fine_tune
from allentrain.experiments.report import write_report
from allentrain.experiments.starter import write_starter_config
from allentrain.experiments.sweep.search import sweep
from allentrain.models import load_archive
from allentrain.predictors import Predictor
from tests import samples
from tests.servers import serving

MARK = "S3cr3tMark"


@Tokenizer.register("behind_a_key")
class BehindAKey(WhitespaceTokenizer):
    def __init__(self, api_key: str, account: str = "") -> None:
        super().__init__()
        self.api_key, self.account = api_key, account


@pytest.fixture
def server(tmp_path, monkeypatch, data):
    with serving(tmp_path / "cache", monkeypatch) as server:
        server.files = {f"/{split}.jsonl": (data / f"{split}.jsonl").read_bytes() for split in ("train", "dev")}
        server.signature = f"{MARK}1"
        yield server


def leaks(folder):
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        contents = [str(path).encode(), path.read_bytes()]
        if path.name.endswith(".tar.gz"):
            with tarfile.open(path) as archive:
                contents += [archive.extractfile(member).read() for member in archive if member.isfile()]
        if any(MARK.encode() in content for content in contents):
            found.append(str(path.relative_to(folder)))
    return found


def signed_config(data, server, overrides=None):
    query = f"X-Amz-Date={server.signature[-1]}&X-Amz-Credential={MARK}&X-Amz-Signature={server.signature}"
    with_password = server.url.replace("://", f"://ada:{server.signature}@")
    secrets = {
        "train_data_path": f"{server.url}/train.jsonl?{query}",
        "validation_data_path": f"{with_password}/dev.jsonl?sig={server.signature}",
        "dataset_reader.tokenizer": {"type": "behind_a_key", "api_key": server.signature},
    }
    return samples.config(data, overrides=secrets).with_overrides(overrides or {})


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("https://ada:p@ss@host/a", "https://REDACTED@host/a"),
        ("https://t0ken@host/a", "https://REDACTED@host/a"),
        ("s3://KEY:sec/ret@bucket/a", "s3://REDACTED@bucket/a"),
        ("https://h/a?sv=1&se=2027&sp=r&sig=a%2Fb%3D&versionid=3", "https://h/a?sig=REDACTED&versionid=3"),
        ("https://h/a?Expires=1&Signature=a~b&Key-Pair-Id=K", "https://h/a?Signature=REDACTED"),
        ("(https://h/a.zip?access_token=abc)#a.txt", "(https://h/a.zip?access_token=REDACTED)#a.txt"),
        ("https://h/Fr0mTheEnvironment/a", "https://h/REDACTED/a"),
        ("https://h/a?x=Unnamed0123456789", "https://h/a?x=REDACTED"),
        ({"headers": {"Authorization": "Basic abc"}}, {"headers": {"Authorization": "REDACTED"}}),
        ({"tokenizer_kwargs": {"token": "abc"}}, {"tokenizer_kwargs": {"token": "REDACTED"}}),
        ({"a.transformer_kwargs.use_auth_token": ["abc"]}, {"a.transformer_kwargs.use_auth_token": ["REDACTED"]}),
    ],
)
def test_a_saved_config_has_no_credential(tmp_path, monkeypatch, given, stored):
    monkeypatch.setenv("TOK", "Fr0mTheEnvironment")
    monkeypatch.setenv("X", "Unnamed0123456789")
    for value in (given, stored):
        Params({"value": value}).to_file(tmp_path / "config.json")
        assert json.loads((tmp_path / "config.json").read_text()) == {"value": stored}


def test_a_saved_config_keeps_what_only_looks_like_a_credential(tmp_path, monkeypatch):
    variables = {"MODEL": "bert-base-uncased", "DATA": "/data/Corpus2024version3", "SEED": "12345678"}
    variables |= {"TEXT_KEY": "sentence1", "EOS_TOKEN": "<|endoftext|>", "DB_PASSWORD": "embedding"}
    variables |= {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path)}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    config = {
        "values": list(variables.values()),
        "urls": ["https://h:80/a@b?id=1&author=x&sp=2", "abfs://box@account/a", "zip://a::https://h/a@b"],
        "token_indexers": {"token": "single_id"},
        "tokenizer_kwargs": {"pad_token": "[PAD]", "token": True},
        "label_key": "label",
        "null_token": "@@NULL@@",
        "weights": {"password": 2},
    }
    Params(config).to_file(tmp_path / "config.json")
    assert json.loads((tmp_path / "config.json").read_text()) == config


def test_a_run_holds_no_credential_and_its_archive_predicts(data, server, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SERVICE_TOKEN", f"{MARK}-of-the-environment")
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in ("DATA", "CACHE", "CONFIG"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb"))
    wandb = {"type": "wandb", "wandb_kwargs": {"settings": {"api_key": MARK * 4}}}
    overrides = {"trainer.callbacks": ["tensorboard", wandb], "data_loader.cache_directory": str(tmp_path / "data")}
    overrides["dataset_reader.tokenizer.account"] = f"ada/{MARK}-of-the-environment"
    config = signed_config(data, server, overrides)
    monkeypatch.setattr(sys, "argv", ["allentrain", "train", "-o", json.dumps(config.params)])
    model = train_model(config, tmp_path / "run")
    page = write_report([tmp_path / "run"]).read_text()
    assert leaks(tmp_path) == []
    assert "saved without its credential" in page
    assert "--data" in page
    archive = load_archive(tmp_path / "run")
    assert "credential dataset_reader.tokenizer.api_key" in caplog.text
    assert all(map(torch.equal, model.parameters(), archive.model.parameters()))
    assert Predictor.from_archive(archive).predict_json({"text": "we saw Oslo"})["label"] in samples.NAMES


@pytest.mark.parametrize("holds_the_secret", [False, True])
def test_a_run_is_recovered_with_new_credentials(data, server, tmp_path, holds_the_secret):
    whole = train_model(signed_config(data, server), tmp_path / "whole")
    train_model(first := signed_config(data, server, {"trainer.num_epochs": 1}), tmp_path / "run")
    if holds_the_secret:
        (tmp_path / "run" / "config.json").write_text(json.dumps(first.params))
    server.signature = f"{MARK}2"
    resumed = train_model(signed_config(data, server), tmp_path / "run", recover=True)
    assert all(map(torch.equal, whole.parameters(), resumed.parameters()))
    assert leaks(tmp_path) == []


@pytest.mark.parametrize("holds_the_secret", [False, True])
def test_an_archive_of_a_private_model_loads_with_any_token_or_none(data, tiny, tmp_path, holds_the_secret):
    name, token = str(tiny("bert")), {"token": MARK}
    part = {"type": "pretrained_transformer", "model_name": name, "tokenizer_kwargs": token | {"use_auth_token": MARK}}
    overrides = {
        "dataset_reader.tokenizer": part,
        "dataset_reader.token_indexers": {"tokens": part},
        "model.text_field_embedder.token_embedders": {"tokens": part | {"transformer_kwargs": token}},
        "model.seq2vec_encoder": {"type": "cls_pooler"},
        "trainer.num_epochs": 1,
    }
    model = train_model(config := samples.config(data, overrides=overrides), tmp_path / "run")
    assert leaks(tmp_path) == []
    with tarfile.open(tmp_path / "run" / "model.tar.gz") as packed:
        packed.extractall(folder := tmp_path / "unpacked", filter="data")
    if holds_the_secret:
        keys = map(json.loads, json.loads((folder / "pretrained" / "index.json").read_text()))
        keys = [json.dumps([kind, source, kwargs | token], sort_keys=True) for kind, source, kwargs in keys]
        (folder / "pretrained" / "index.json").write_text(json.dumps(keys))
        (folder / "config.json").write_text(json.dumps(config.params))
    for given in ({}, {"dataset_reader.tokenizer.tokenizer_kwargs.token": "another"}):
        assert all(map(torch.equal, model.parameters(), load_archive(folder, overrides=given).model.parameters()))


def test_a_sweep_holds_no_credential_and_goes_on_with_new_ones(data, server, tmp_path, monkeypatch):
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda command, **rest: commands.append(command) or popen(command, **rest))
    for trials in (1, 2):
        server.signature = f"{MARK}{trials}"
        config = signed_config(data, server, {"dataset_reader.tokenizer": "whitespace", "trainer.num_epochs": 1})
        space = {"train_data_path": [f"{server.url}/train.jsonl?sig={server.signature}{end}" for end in "ab"]}
        result = sweep(config, space, tmp_path / "sweep", trials=trials)
    assert (result["complete"], result["fail"]) == (2, 0)
    asked = [request.target for request in server.requests if "train" in request.target]
    assert asked == [f"/train.jsonl?sig={MARK}{end}" for end in ("1a", "2a", "2b")]
    assert leaks(tmp_path) == []
    assert MARK not in repr([result, commands])


def test_an_archive_at_a_signed_url_is_fine_tuned(data, server, tmp_path):
    train_model(samples.config(data), tmp_path / "first")
    server.files["/model.tar.gz"] = (tmp_path / "first" / "model.tar.gz").read_bytes()
    url = f"{server.url}/model.tar.gz?sig={server.signature}"
    model = fine_tune(url, str(data / "train.jsonl"), tmp_path / "run")
    assert all(map(torch.equal, model.parameters(), load_archive(tmp_path / "run").model.parameters()))
    assert leaks(tmp_path) == []


def test_a_first_config_takes_a_signed_url_from_the_environment(server, tmp_path):
    write_starter_config(url := f"{server.url}/train.jsonl?sig={server.signature}", tmp_path / "config.jsonnet")
    assert leaks(tmp_path) == []
    assert Params.from_file(tmp_path / "config.jsonnet", ext_vars={"TRAIN_DATA_URL": url})["train_data_path"] == url


def test_no_message_holds_a_credential(data, server, tmp_path, capsys):
    with pytest.raises(DataError, match=r"gone\?sig=REDACTED: could not be downloaded: the server answered 404"):
        Params.from_file(f"{server.url}/gone?sig={server.signature}")
    with pytest.raises(ConfigurationError, match="REDACTED") as mistake:
        train_model(samples.config(data, overrides={"trainer.num_epochs": {"api_key": MARK}}), tmp_path / "run")
    with pytest.raises(SystemExit):
        main(argv=["evaluate", f"{server.url}/gone?token={MARK}x", "dev.jsonl"])
    with pytest.raises(RuntimeError), log_to_file(tmp_path / "out.log"):
        logging.getLogger("allentrain").info("Reading ftp://ada:%s@host/a.", f"{MARK}y")
        raise RuntimeError(f"cannot open https://host/a?signature={MARK}z")
    assert MARK not in f"{mistake.value} {capsys.readouterr()}"
    assert "https://host/a?signature=REDACTED" in (tmp_path / "out.log").read_text()
    assert leaks(tmp_path) == []


AWKWARD_URLS = {
    f"https://h/my data/c.csv?sig={MARK}a": "https://h/my data/c.csv?sig=REDACTED",
    f"https://h/c?name=UTF-8''c.csv&Signature={MARK}b": "https://h/c?name=UTF-8''c.csv&Signature=REDACTED",
    f'https://h/c?name="a b"&sig={MARK}c': 'https://h/c?name="a b"&sig=REDACTED',
    f"https://ada:{MARK}'x y@h/c": "https://REDACTED@h/c",
    f"https://h/c?token=ab'{MARK}d": "https://h/c?token=REDACTED",
    f"https://h/c?token=ab {MARK}e": "https://h/c?token=REDACTED",
    f"https://h/c?a=1;token=ab;{MARK}f&b=2": "https://h/c?a=1;token=REDACTED&b=2",
    f"(https://h/a b.zip?sig={MARK}g)#a.txt": "(https://h/a b.zip?sig=REDACTED)#a.txt",
    f"zip://a b::s3://KEY:a/b {MARK}h@bucket/a.zip": "zip://a b::s3://REDACTED@bucket/a.zip",
}


@pytest.mark.parametrize(("url", "stored"), AWKWARD_URLS.items())
def test_no_character_of_a_url_shields_its_secret(url, stored):
    assert without_credentials({"path": url}) == without_credentials({"path": stored}) == {"path": stored}
    Params({"path": url}).duplicate()
    assert redact(f"Reading {url} now.") == f"Reading {stored} now."
    assert MARK not in redact(f"Reading {url!r} and {json.dumps(url)}.")


def test_the_secrets_of_a_plugin_are_hidden_in_lists_and_objects():
    given = {"api_keys": [MARK], "credentials": {"type": "basic", "pw": MARK}, "auth": ["ada", MARK]}
    given["train_data_path"] = {"host": "db", "password": MARK}
    stored = without_credentials(given)
    assert MARK not in repr([stored, data_digest(given["train_data_path"])])
    assert (stored["credentials"]["type"], stored["train_data_path"]["host"]) == ("basic", "db")


@pytest.mark.parametrize("name", ["secret", "password", "auth", "credentials"])
def test_a_name_that_the_user_chose_is_no_credential(data, name):
    config = {
        "dataset_reader": {"readers": {name: "conll"}, "token_indexers": {name: {"namespace": "words"}}},
        "train_data_path": {name: str(data / "train.conll")},
        "validation_sets": {name: {name: "moved/dev.conll"}},
        "model": {"heads": {name: {"label_namespace": "tags"}}, "task_heads": {name: [name]}},
    }
    assert without_credentials(config) == config
    assert data_digest(config["train_data_path"]) == {name: data_digest(data / "train.conll")}


def test_an_archive_with_an_indexer_called_secret_loads(data, tmp_path):
    overrides = {
        "dataset_reader.token_indexers": {"secret": "single_id"},
        "model.text_field_embedder.token_embedders": {"secret": {"embedding_dim": 10}},
    }
    train_model(samples.config(data, overrides=overrides), tmp_path / "run")
    assert Predictor.from_path(tmp_path / "run").predict("we saw Oslo")["label"] in samples.NAMES


def test_neither_the_keys_of_evaluate_nor_a_usage_error_hold_a_signature(archives, data, server, capsys):
    url = f"{server.url}/dev.jsonl?sig={server.signature}"
    main(argv=["evaluate", str(archives["basic_classifier"]), f"{url},{data / 'dev.jsonl'}"])
    assert list(json.loads(capsys.readouterr().out)) == [f"{server.url}/dev.jsonl?sig=REDACTED", f"{data}/dev.jsonl"]
    for arguments in (["train", "c.json", f"{url} {MARK}", "-s", "x"], ["train", "--nproc", url], [url]):
        with pytest.raises(SystemExit):
            main(argv=arguments)
        error = capsys.readouterr().err
        assert "sig=REDACTED" in error
        assert MARK not in error
