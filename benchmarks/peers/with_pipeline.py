"""with_pipeline.py INPUT OUTPUT PRECISION: classifies JSON lines with transformers' `pipeline`, in batches."""

import json
import os
import sys

import torch
from transformers import pipeline

BATCH_SIZE = 256


def main(source, target, precision):
    dtype = {"fp32": "float32", "bf16": "bfloat16"}[precision]
    device = "cuda" if torch.cuda.is_available() else "cpu"
    classify = pipeline("text-classification", os.environ["ENCODER"], dtype=dtype, device=device)
    with open(source) as lines, open(target, "w") as output:
        texts = (json.loads(line)["text"] for line in lines)
        for prediction in classify(texts, batch_size=BATCH_SIZE, truncation=True):
            output.write(json.dumps(prediction) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
