"""Tiny pretrained models with random weights and real tokenizers, so that no test needs a download."""

import json
import string

import torch
import transformers as hf
from tokenizers import pre_tokenizers

from tests import samples

ENCODERS = ["bert", "distilbert", "roberta", "xlm-roberta"]
WORDS = [*samples.FILLERS, "who", "where", "is", "in", "Oslo", "Ada", "was"]
CHARACTERS = string.ascii_letters + string.digits + ".,?!'"
POSITIONS = 24


def write_model(kind, folder, size=16, positions=POSITIONS):
    torch.manual_seed(0)
    tokenizer = _tokenizer(kind)
    common = {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    bert = {"hidden_size": size, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    settings = {
        "bert": bert | {"max_position_embeddings": positions},
        "distilbert": {
            "dim": size,
            "n_layers": 2,
            "n_heads": 2,
            "hidden_dim": 24,
            "max_position_embeddings": positions,
        },
        "t5": {"d_model": size, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 2, "decoder_start_token_id": 0},
        "gpt2": {
            "n_embd": size,
            "n_layer": 2,
            "n_head": 2,
            "n_positions": positions,
            "bos_token_id": 2,
            "eos_token_id": 2,
        },
    }.get(kind, bert | {"max_position_embeddings": positions + 2, "type_vocab_size": 1})
    config = hf.AutoConfig.for_model(kind, **common, **settings, initializer_range=0.3)
    auto = {"t5": hf.AutoModelForSeq2SeqLM, "gpt2": hf.AutoModelForCausalLM}.get(kind, hf.AutoModel)
    auto.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def _tokenizer(kind):
    if "roberta" not in kind and kind.endswith("bert"):
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *CHARACTERS, *(f"##{c}" for c in CHARACTERS)]
        tokenizer = hf.BertTokenizer if kind == "bert" else hf.DistilBertTokenizer
        return tokenizer(vocab=_numbered(pieces), do_lower_case=False)
    if kind in ("roberta", "gpt2"):
        merges = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("Ġ", "a")]
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        first = ["<s>", "<pad>", "</s>" if kind == "roberta" else "<|endoftext|>", "<unk>", "<mask>"]
        vocab = _numbered([*first, *alphabet, *map("".join, merges)])
        return (hf.RobertaTokenizer if kind == "roberta" else hf.GPT2Tokenizer)(vocab=vocab, merges=merges)
    first = ["<pad>", "</s>", "<unk>"] if kind == "t5" else ["<s>", "<pad>", "</s>", "<unk>"]
    vocab = [(piece, -1.0) for piece in dict.fromkeys([*first, "▁", *(f"▁{word}" for word in WORDS), *CHARACTERS])]
    return hf.T5Tokenizer(vocab=vocab, extra_ids=0) if kind == "t5" else hf.XLMRobertaTokenizer(vocab=vocab)


def _numbered(pieces):
    return {piece: number for number, piece in enumerate(dict.fromkeys(pieces))}


def classifier(data, model_name, overrides=None, **embedder):
    part = {"type": "pretrained_transformer", "model_name": model_name}
    settings = {
        "dataset_reader.tokenizer": part,
        "dataset_reader.token_indexers": {"tokens": part},
        "model.text_field_embedder.token_embedders": {"tokens": part | embedder},
        "model.seq2vec_encoder": {"type": "cls_pooler", "embedding_dim": 16},
    }
    return samples.config(data, overrides=json.dumps(settings)).with_overrides(overrides or {})
