"""Times prediction on MiniLM in fp32 against ONNX Runtime, from a file of texts to JSON lines of their vectors.

    python benchmarks/against_onnx_runtime.py ../shared/data/banking77/test.csv

Both models are loaded first, and then take turns. ONNX Runtime gets its best case: all texts are sorted by length, and
its quickest batch size counts. We keep our defaults.
"""

import argparse
import csv
import json
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime
import orjson
import torch
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from allentrain.common import Params
from allentrain.common.runtime.process import tune_process
from allentrain.data import DatasetReader, Vocabulary
from allentrain.models import Model
from allentrain.predictors import Predictor
from allentrain.predictors.streaming import line_of, predict_file

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"


class Ours:
    def __init__(self):
        pretrained = {"type": "pretrained_transformer", "model_name": MODEL}
        reader = {"type": "retrieval_json", "tokenizer": pretrained, "token_indexers": {"tokens": pretrained}}
        encoder = {
            "text_field_embedder": {"token_embedders": {"tokens": pretrained}},
            "seq2vec_encoder": {"type": "bag_of_embeddings", "embedding_dim": 384, "averaged": True},
        }
        model = Model.from_params(Params({"type": "bi_encoder", "query_encoder": encoder}), vocab=Vocabulary())
        self.predictor = Predictor.by_name("retrieval")(model, DatasetReader.from_params(Params(reader)))

    def predict(self, path):
        return [line_of(self.predictor, result) for result in predict_file(self.predictor, path)]


class OnnxRuntime:
    def __init__(self, threads):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self.session = onnxruntime.InferenceSession(hf_hub_download(ONNX_MODEL, "onnx/model.onnx"), options)
        self.tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(512)

    def predict(self, path, batch_size):
        texts = [orjson.loads(line)["query"] for line in path.read_bytes().splitlines()]
        pieces = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort(list(map(len, pieces)))
        vectors = np.empty((len(texts), 384), np.float32)
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            vectors[rows] = self._encode([pieces[row] for row in rows])
        return [orjson.dumps({"query_vector": vector}, option=orjson.OPT_SERIALIZE_NUMPY) for vector in vectors]

    def _encode(self, pieces):
        longest = max(map(len, pieces))
        ids = np.array([own + [0] * (longest - len(own)) for own in pieces])
        mask = (ids != 0).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = np.einsum("btd,bt->bd", self.session.run(None, inputs)[0], mask.astype(np.float32))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def vectors_of(lines):
    return np.array([json.loads(line)["query_vector"] for line in lines])


def compare(runs, path, repeats, clock):
    seconds = {name: [] for name in runs}
    vectors = {}
    for _ in range(repeats):
        for name, run in runs.items():
            start = clock()
            lines = run(path)
            seconds[name].append(clock() - start)
            vectors[name] = vectors_of(lines)
    ours = median(seconds["allentrain"])
    print("| | Median seconds | Range | Ratio to ours | Largest difference from our vectors |\n|---|---|---|---|---|")
    for name, times in seconds.items():
        difference = np.abs(vectors[name] - vectors["allentrain"]).max()
        spread = f"{min(times):.2f} to {max(times):.2f}"
        print(f"| {name} | {median(times):.2f} | {spread} | {median(times) / ours:.2f}× | {difference:.0e} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("texts", type=Path, help="a CSV file with the column `text`")
    parser.add_argument("--inputs", type=int, help="only this many of the first texts")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[16, 64], help="for ONNX Runtime")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with --threads 1")
    args = parser.parse_args()

    tune_process()
    torch.set_num_threads(args.threads)
    with args.texts.open(encoding="utf-8", newline="") as file:
        # Our predictor encodes a repeated text only once, which is not what is compared here.
        texts = list(dict.fromkeys(row["text"] for row in csv.DictReader(file)))[: args.inputs]
    peer = OnnxRuntime(args.threads)
    runs = {"allentrain": Ours().predict}
    for size in args.batch_sizes:
        runs[f"ONNX Runtime, batches of {size}"] = partial(peer.predict, batch_size=size)
    print(f"{len(texts)} texts, {args.threads} threads, {torch.cpu.get_capabilities()['cpu_name']}")
    with TemporaryDirectory() as folder:
        path = Path(folder, "texts.jsonl")
        path.write_text("".join(json.dumps({"query": text}) + "\n" for text in texts))
        compare(runs, path, args.repeats, time.process_time if args.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()
