"""Each hostile archive is loaded by a process with a cap on its memory and its time."""

import gzip
import io
import json
import os
import pickle
import subprocess
import sys
import tarfile
from random import Random

import pytest

from allentrain.common import Params
from allentrain.common.checks import AllentrainError
from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from tests import pretrained, samples

LOADER = """
import json, resource, signal, sys
from allentrain.common.checks import AllentrainError
from allentrain.models import load_archive
import spacy, transformers.models.bert.modeling_bert
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31, used + 2**31))
for path in sys.argv[1:]:
    signal.alarm(60)
    try:
        load_archive(path)
        print(json.dumps("It was loaded."))
    except AllentrainError as error:
        print(json.dumps(str(error)))
"""
EMBEDDING = "model.text_field_embedder.token_embedders.tokens"


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def members_of(path):
    with tarfile.open(path) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def packed(members):
    """A member is its content, or the attributes of its header."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            for key, value in (content if isinstance(content, dict) else {"size": len(content)}).items():
                setattr(header, key, value)
            if isinstance(content, dict):
                file.write(header.tobuf(tarfile.GNU_FORMAT))
            else:
                archive.addfile(header, io.BytesIO(content))
    return gzip.compress(file.getvalue(), 1)


def changed(members, overrides, name="config.json"):
    return members | {name: json.dumps(Params(json.loads(members[name])).with_overrides(overrides).params).encode()}


def test_each_kind_is_refused_and_runs_nothing(archives, data, tiny, tmp_path):
    good, outside = members_of(archives["basic_classifier"]), str(archives["crf_tagger"])
    samples.train(pretrained.classifier(data, tiny("bert")), tmp_path / "run")
    bert = members_of(tmp_path / "run/model.tar.gz")
    hub_only = {name: each for name, each in bert.items() if not name.startswith("pretrained")}
    (tmp_path / "stranger.py").write_text("import os; os.mkdir('ran')")
    kinds = [
        ("outside its folder", good | {"../ran": b""}),
        ("outside its folder", good | {str(tmp_path / "ran"): b""}),
        ("link or a special", good | {"vocabulary/a.txt": {"type": tarfile.SYMTYPE, "linkname": outside}}),
        ("link or a special", good | {"a": {"type": tarfile.LNKTYPE, "linkname": outside}}),
        ("link or a special", good | {"a": {"type": tarfile.FIFOTYPE}}),
        ("would unpack to more", {"a": {"size": 2**40}}),
        ("far too long", {"a": {"size": 2**33, "type": tarfile.XHDTYPE}}),
        ("more than 10,000 files", good | {f"a/{number}": b"" for number in range(10_001)}),
        ("damaged", good | {"config.json": b"importstr '/etc/hostname'"}),
        ("damaged", good | {"config.json": b'{"a":' * 100_000}),
        ("nested more than", good | {"config.json": b'{"a":' * 200 + b"1" + b"}" * 200}),
        ("more than 16,777,216 bytes", good | {"config.json": b" " * 2**25}),
        ("No code is run", good | {"weights.th": pickle.dumps(Payload())}),
        ("--include-package stranger", changed(good, {"dataset_reader.type": "stranger.Reader"})),
        ("spaCy has no model", changed(good, {"dataset_reader.tokenizer": {"type": "spacy", "language": "stranger"}})),
        ("nothing outside itself", changed(good, {"model": {"type": "from_archive", "archive_file": outside}})),
        ("nothing outside itself", changed(good, {"model.vocab": {"type": "from_files", "directory": outside}})),
        ("nothing outside itself", changed(good, {"model.vocab": {"type": "from_files", "directory": "memory://a"}})),
        ("nothing outside itself", hub_only),
        (
            "trust_remote_code",
            changed(
                hub_only,
                {
                    "dataset_reader.tokenizer.tokenizer_kwargs.trust_remote_code": True,
                    f"{EMBEDDING}.tokenizer_kwargs.trust_remote_code": True,
                },
            )
            | {"weights.th": b""},
        ),
        ("far larger than its weights", changed(good, {f"{EMBEDDING}.num_embeddings": 10**11})),
        ("far larger than its weights", changed(good, {"model.seq2vec_encoder.num_layers": 10**8})),
        ("far larger than its weights", changed(bert, {"vocab_size": 10**10}, "pretrained/1/config.json")),
    ]
    for number, (_, members) in enumerate(kinds):
        (tmp_path / f"{number}.tar.gz").write_bytes(packed(members))
    command = [sys.executable, "-c", LOADER, *(f"{number}.tar.gz" for number in range(len(kinds)))]
    result = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    assert result.returncode == 0, result.stderr
    for (expected, _), message in zip(kinds, map(json.loads, result.stdout.splitlines()), strict=True):
        assert expected in message
    assert not (tmp_path / "ran").exists()


def test_an_archive_cannot_choose_the_data_or_a_cache(archives, data, tmp_path):
    keys = {"data_loader.data_path": str(data / "train.jsonl"), "data_loader.cache_directory": str(tmp_path / "cache")}
    (tmp_path / "model.tar.gz").write_bytes(packed(changed(members_of(archives["basic_classifier"]), keys)))
    scores = [
        evaluate_archive(load_archive(each), data / "dev.jsonl") for each in (tmp_path, archives["basic_classifier"])
    ]
    assert scores[0] == scores[1]
    assert not (tmp_path / "cache").exists()


def mutated(value, random):
    """With one value, somewhere inside it, replaced."""
    if isinstance(value, dict) and value and random.random() < 0.85:
        key = random.choice(list(value))
        return value | {key: mutated(value[key], random)}
    return random.choice([None, -1, 0, 2.5, "", "x", [], [[]], {}, {"type": 3}, True])


@pytest.mark.filterwarnings("ignore")
def test_a_fuzzed_archive_loads_or_gives_a_clear_error(archives, tmp_path):
    good, random, refused = members_of(archives["crf_tagger"]), Random(0), 0
    for _ in range(int(os.environ.get("FUZZ", 200))):
        name = random.choice([*good, "config.json", "config.json", "meta.json"])
        content, place = good[name], random.randrange(min(400, len(good[name])))
        if name.endswith(".json") and random.random() < 0.8:
            content = json.dumps(mutated(json.loads(content), random)).encode()
        else:
            content = (
                content[:place] + random.randbytes(random.randrange(3)) + content[place + random.choice([1, 10**6]) :]
            )
        (tmp_path / "model.tar.gz").write_bytes(packed(good | {name: content}))
        try:
            load_archive(tmp_path / "model.tar.gz")
        except AllentrainError:
            refused += 1
    assert refused > 50
