"""The base class of models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import RLock
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from allentrain.common import Params, Registrable
from allentrain.common.checks import ConfigurationError, check_positive, suggest
from allentrain.common.config import defaults
from allentrain.common.file_utils import PathOrUrl
from allentrain.data import Instance, TensorDict, Vocabulary
from allentrain.data.dataset import Dataset
from allentrain.data.task import Task
from allentrain.distributed import DdpAccelerator
from allentrain.models.shown import Shown
from allentrain.modules.token_embedders import TokenEmbedder
from allentrain.nn import RegularizerApplicator
from allentrain.nn.util import move_to_device

Outputs = dict[str, Any]

# Not attributes, as a model with a lock could not be copied.
_locks: WeakKeyDictionary[torch.nn.Module, RLock] = WeakKeyDictionary()


class AttentionMap(NamedTuple):
    """`weights[i, j]` is how much the token `rows[i]` attends to `columns[j]`."""

    rows: Sequence[str]
    columns: Sequence[str]
    weights: torch.Tensor


class _PredictorOfTask:
    """Unlike a property, it can be read on a class, and set on an instance."""

    def __get__(self, model: object, cls: type) -> str | None:
        return Task.of(cls if model is None else model).predictor


class Model(torch.nn.Module, Registrable):
    """Its `forward` takes a batch's fields by name, and returns a dict.

    Given labels, that dict has a `loss`. It may add `loss_weight`, the count that the loss is a mean over, which is by
    default the number of instances. Any other single number in it is averaged and reported like the loss.

    Args:
        regularizer: Penalties that are added to the training loss, each on the parameters whose names match its regex.
        ddp_accelerator: Kept as an attribute, for AllenNLP's models that wrap their own submodules with it. No built-in
            model uses it.
        initializer: Sets the first values of the parameters whose names match its regexes. The others keep their
            modules' own.
    """

    for_task: str | None = None
    """The name of the `Task` that it does."""
    default_predictor: Any = _PredictorOfTask()
    """The name of its predictor, which is its task's unless a subclass sets it."""
    loss_reduction: Literal["mean", "sum"] = "mean"
    """Whether `loss` is a mean or a sum. It decides how the parts of a split batch are combined."""
    precision_on_gpu = "fp32"
    """In which it is scored and predicts outside a trainer. A run sets it to the one that it validated in."""

    def __init__(
        self,
        vocab: Vocabulary,
        regularizer: RegularizerApplicator | None = None,
        serialization_dir: str | None = None,
        ddp_accelerator: DdpAccelerator | None = None,
    ) -> None:
        super().__init__()
        self.vocab = vocab
        self._regularizer = regularizer
        self.serialization_dir = serialization_dir
        self.ddp_accelerator = ddp_accelerator
        self._keeps_raw_outputs = defaults.current()["raw_outputs"]

    @classmethod
    def load(
        cls, config: Params, serialization_dir: PathOrUrl, weights_file: PathOrUrl | None = None, cuda_device: int = -1
    ) -> "Model":
        """The model of a run directory or an unpacked archive, built by `config`."""
        return _archived_models().load(config, serialization_dir, weights_file, cuda_device)

    @classmethod
    def from_archive(
        cls, archive_file: str, vocab: Vocabulary | None = None, embedding_sources: dict[str, str | None] | None = None
    ) -> "Model":
        """As the model of the type `from_archive`."""
        return _archived_models().from_archive(archive_file, vocab, embedding_sources)

    def extend_embedder_vocab(self, embedding_sources_mapping: Mapping[str, str | None] | None = None) -> None:
        """Grows each embedding to fit `self.vocab`. The mapping is as `from_archive`'s `embedding_sources`."""
        sources = self.choose_embedding_sources(embedding_sources_mapping or {})
        for name, module in self.named_modules():
            if hasattr(module, "extend_vocab"):
                module.extend_vocab(self.vocab, extension_pretrained_file=sources.get(name), model_path=name)

    def choose_embedding_sources(self, sources: Mapping[str, str | None]) -> dict[str, str]:
        """Checks the names, and gives the files. An embedding whose source is `None` forgets its `pretrained_file`."""
        embeddings = {name: module for name, module in self.named_modules() if hasattr(module, "extend_vocab")}
        for name, file in sources.items():
            if name not in embeddings:
                hint = suggest(name, embeddings, "embeddings")
                raise ConfigurationError(f"The model has no embedding {name}.\n{hint}")
            if file is None:
                vars(embeddings[name])["pretrained_file"] = None
        return {name: file for name, file in sources.items() if file is not None}

    def get_parameters_for_histogram_logging(self) -> list[str]:
        return [name for name, _ in self.named_parameters()]

    get_parameters_for_histogram_tensorboard_logging = get_parameters_for_histogram_logging

    def forward(self, *inputs: Any, **named_inputs: Any) -> Outputs:
        raise NotImplementedError

    def get_regularization_penalty(self) -> torch.Tensor | None:
        return None if self._regularizer is None else self._regularizer(self)

    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        """The scores accumulated since the last reset."""
        return {}

    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        """Turns a batch's outputs into what a prediction should show, such as labels in place of ids."""
        return output_dict

    def count_ranked(self) -> int:
        """How many labels or sequences its own outputs rank, of which `top_k` keeps the best."""
        return 0

    def shown_when_asked(self, top_k: int | None, raw_outputs: bool) -> Shown:
        """AllenNLP's archives keep their raw outputs, and so does a model with a user's code, which may read them."""
        check_positive(top_k=top_k)
        parts = self._parts()
        if top_k is not None and not any(part.count_ranked() for part in parts):
            raise ConfigurationError(f"top_k would do nothing: {type(self).__name__} ranks no labels or sequences.")
        needs_raw_outputs = any(part._keeps_raw_outputs or not is_built_in(part) for part in parts)
        return Shown(top_k, raw_outputs or needs_raw_outputs)

    def scores_shown(self, wanted: Shown) -> int:
        """About how many numbers one prediction holds."""
        counts = [part.count_ranked() for part in self._parts()]
        if wanted.raw_outputs:
            labels = [name for name in self.vocab.get_namespaces() if not self.vocab.is_padded(name)]
            return max(sum(counts), sum(map(self.vocab.get_vocab_size, labels)))
        return sum(min(count, wanted.top_k or count) for count in counts)

    def scores_unseen_label(self, label: str, namespace: str) -> bool:
        """Whether it counts this gold label, which training lacked, as a mistake. A user's code never gets one."""
        parts = self._parts()
        return all(map(is_built_in, parts)) and any(part._scores_unseen_label(label, namespace) for part in parts)

    def _scores_unseen_label(self, label: str, namespace: str) -> bool:
        """Whether its own loss and metrics, in evaluation mode, take the id that `nn.unseen_labels` gives it."""
        return False

    def _parts(self) -> list["Model"]:
        return [module for module in self.modules() if isinstance(module, Model)]

    def attention_maps(self, batch: TensorDict, outputs: Outputs) -> list[AttentionMap]:
        """One for each instance of a validation batch. By default, those of a pretrained encoder on its `tokens`."""
        embedders: Iterator[Any] = (module for module in self.modules() if isinstance(module, TokenEmbedder))
        # On the class, as a submodule may be called `attention` too.
        encoder = next((embedder for embedder in embedders if hasattr(type(embedder), "attention")), None)
        if encoder is None or "tokens" not in batch:
            return []
        return [AttentionMap(pieces, pieces, weights) for pieces, weights in encoder.attention(batch["tokens"])]

    def forward_on_instance(self, instance: Instance) -> Outputs:
        return self.forward_on_instances([instance])[0]

    def forward_on_instances(self, instances: list[Instance]) -> list[Outputs]:
        """Runs the instances as one batch, and gives each its own readable outputs."""
        with lock_of(self), torch.no_grad():
            dataset = Dataset(lambda: instances)
            dataset.index_with(self.vocab)
            batch = move_to_device(dataset.gather(range(len(instances))), self._get_prediction_device())
            with scoring_precision(self):
                outputs = self(**batch)
            return self.split_outputs(outputs, len(instances))

    def split_outputs(self, outputs: Outputs, batch_size: int) -> list[Outputs]:
        """Deals out a batch's readable outputs. Those of the batch as a whole, such as the loss, are left out."""
        columns = {}
        for name, value in self.make_output_human_readable(dict(outputs)).items():
            value = to_numpy(value) if isinstance(value, torch.Tensor) else value
            has_rows = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)
            if has_rows and len(value) == batch_size:
                columns[name] = value
        return [{name: column[row] for name, column in columns.items()} for row in range(batch_size)]

    def _get_prediction_device(self) -> torch.device:
        return next((parameter.device for parameter in self.parameters()), torch.device("cpu"))


def _archived_models() -> Any:
    """Archives are built on models, so a model reaches them only through the name that they register."""
    return Model.resolve_class_name("from_archive")[0]


def lock_of(model: torch.nn.Module) -> RLock:
    """Threads that predict with one model take turns, as any of its modules may keep state during a call."""
    return _locks.setdefault(model, RLock())


def is_built_in(component: object) -> bool:
    return type(component).__module__.startswith("allentrain.")


def scoring_precision(model: Model) -> AbstractContextManager[Any]:
    """The CPU stays in fp32, and so does a GPU that lacks the model's precision."""
    if model._get_prediction_device().type != "cuda":
        return nullcontext()
    if model.precision_on_gpu == "fp16":
        return torch.autocast("cuda", torch.float16)
    if model.precision_on_gpu == "bf16" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


def to_numpy(tensor: torch.Tensor) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy()


@contextmanager
def evaluation_mode(module: torch.nn.Module) -> Iterator[None]:
    """Afterwards each submodule has its own mode back, which `module.train()` would not give a frozen one."""
    modes = {submodule: submodule.training for submodule in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for submodule, training in modes.items():
            submodule.training = training
