"""random_bert.py TEXTS FOLDER SIZE: a BERT classifier with random weights, and word pieces learnt from the texts."""

import json
import sys
from pathlib import Path

from transformers import BertConfig, BertForSequenceClassification, BertTokenizer, set_seed

SIZES = {
    "base": {},
    "tiny": {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64},
}


def main(texts, folder, size):
    set_seed(0)
    rows = [json.loads(line) for line in Path(texts).read_text().splitlines()]
    config = BertConfig(num_labels=len({row["label"] for row in rows}), **SIZES[size])
    untrained = BertTokenizer(model_max_length=config.max_position_embeddings)
    tokenizer = untrained.train_new_from_iterator([[row["text"] for row in rows]], config.vocab_size)
    tokenizer.save_pretrained(folder)
    BertForSequenceClassification(config).save_pretrained(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
