"""An adversary that pushes a shared encoder to treat all tasks alike."""

import torch
from torch import Tensor, nn

from allentrain.common import FromParams
from allentrain.common.checks import check_dimensions_match, check_positive
from allentrain.metrics import CategoricalAccuracy
from allentrain.modules.feedforward import FeedForward
from allentrain.modules.seq2vec_encoders import BagOfEmbeddingsEncoder


def reverse_gradient(inputs: Tensor, scale: float = 1.0) -> Tensor:
    """The same values, through which the gradient flows back times `-scale`."""
    constant = inputs.detach()
    return constant + scale * (constant - inputs)


class TaskDiscriminator(nn.Module, FromParams):
    """Learns to tell an instance's task from the mean of its shared vectors, while the backbone learns to hide it.

    Args:
        input_dim: The size of the backbone's vectors.
        num_tasks: How many tasks there are to tell apart.
        feedforward: Hidden layers before the one that scores the tasks. Without them, the discriminator is linear.
        weight: What its loss is multiplied by before it is added to the tasks' own.
        reversal: The backbone gets that loss's gradient times minus this. With 0, the discriminator only watches.
    """

    def __init__(
        self,
        input_dim: int,
        num_tasks: int,
        feedforward: FeedForward | None = None,
        weight: float = 0.05,
        reversal: float = 1.0,
    ) -> None:
        super().__init__()
        check_positive(weight=weight)
        self.weight = weight
        self._reversal = reversal
        self._pool = BagOfEmbeddingsEncoder(input_dim, averaged=True)
        self._feedforward = feedforward or nn.Identity()
        if feedforward is not None:
            check_dimensions_match(
                feedforward.get_input_dim(), input_dim, "feedforward's input size", "the backbone's output size"
            )
        hidden_dim = input_dim if feedforward is None else feedforward.get_output_dim()
        self._classification_layer = nn.Linear(hidden_dim, num_tasks)
        self.accuracy = CategoricalAccuracy()

    def forward(self, vectors: Tensor, mask: Tensor, task: int) -> Tensor:
        """The mean loss on a batch of that task."""
        pooled = reverse_gradient(self._pool(vectors, mask), self._reversal)
        logits = self._classification_layer(self._feedforward(pooled))
        tasks = logits.new_full(logits.shape[:1], task, dtype=torch.long)
        self.accuracy(logits, tasks)
        return nn.functional.cross_entropy(logits, tasks)
