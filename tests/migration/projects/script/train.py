import json
import os

import allennlp
from allennlp.common import Params, Tqdm, util
from allennlp.data import Vocabulary
from allennlp.data.data_loaders import SimpleDataLoader
from allennlp.data.dataset_readers.text_classification_json import TextClassificationJsonReader
from allennlp.data.tokenizers import WhitespaceTokenizer
from allennlp.models import BasicClassifier
from allennlp.modules.seq2vec_encoders import BagOfEmbeddingsEncoder
from allennlp.modules.text_field_embedders import BasicTextFieldEmbedder
from allennlp.modules.token_embedders import Embedding
from allennlp.predictors import TextClassifierPredictor
from allennlp.training.gradient_descent_trainer import GradientDescentTrainer
from allennlp.training.optimizers import AdamOptimizer
from allennlp.training.util import evaluate

util.prepare_environment(Params({"random_seed": 1}))
reader = TextClassificationJsonReader(tokenizer=WhitespaceTokenizer())
train, dev = (util.ensure_list(Tqdm.tqdm(reader.read(f"{name}.jsonl"))) for name in ("train", "dev"))
vocab = Vocabulary.from_instances(train + dev)
embedder = BasicTextFieldEmbedder({"tokens": Embedding(embedding_dim=8, num_embeddings=vocab.get_vocab_size())})
model = BasicClassifier(vocab, embedder, BagOfEmbeddingsEncoder(8))
train_loader, dev_loader = SimpleDataLoader(train, 4, shuffle=True), SimpleDataLoader(dev, 4)
train_loader.index_with(vocab)
dev_loader.index_with(vocab)

os.makedirs("run")
trainer = GradientDescentTrainer(
    model=model,
    optimizer=AdamOptimizer([(name, each) for name, each in model.named_parameters() if each.requires_grad], lr=0.05),
    data_loader=train_loader,
    validation_data_loader=dev_loader,
    num_epochs=6,
    serialization_dir="run",
    cuda_device=-1,
)
metrics = trainer.train()
result = {
    "best": metrics["best_validation_accuracy"],
    "accuracy": evaluate(model, dev_loader)["accuracy"],
    "label": TextClassifierPredictor(model, reader).predict("Oslo")["label"],
    "has_weights": os.path.exists(trainer.get_best_weights_path()),
    "version": allennlp.__version__,
}
util.dump_metrics("result.json", result)
print(json.dumps(result))
