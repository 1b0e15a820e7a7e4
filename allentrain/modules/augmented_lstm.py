"""LSTMs with highway connections and one dropout mask for all steps. They are called as `nn.LSTM` is."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from allentrain.nn.dropout import dropout
from allentrain.nn.initializers import BlockOrthogonalInitializer

State = tuple[Tensor, Tensor]


class AugmentedLstmCell(nn.Module):
    """The gates are input, forget, candidate and output. A highway adds a fifth, and a projection of the input."""

    def __init__(self, input_size: int, size: int, use_highway: bool, use_bias: bool) -> None:
        super().__init__()
        self.input_linearity = nn.Linear(input_size, (6 if use_highway else 4) * size, use_bias)
        self.state_linearity = nn.Linear(size, (5 if use_highway else 4) * size)
        for linear in (self.input_linearity, self.state_linearity):
            BlockOrthogonalInitializer([size, linear.in_features])(linear.weight)
        bias = self.state_linearity.bias.detach()
        bias.zero_()
        bias[size : 2 * size] = 1  # The forget gate starts open.

    def forward(self, projected: Tensor, output: Tensor, memory: Tensor) -> State:
        """`projected` has already been through `input_linearity`."""
        width = self.state_linearity.out_features
        gates = projected[:, :width] + self.state_linearity(output)
        admit, keep, candidate, show, *highway = gates.split(output.size(1), dim=1)
        memory = admit.sigmoid() * candidate.tanh() + keep.sigmoid() * memory
        output = show.sigmoid() * memory.tanh()
        if highway:
            [gate] = highway
            output = gate.sigmoid() * output + (1 - gate.sigmoid()) * projected[:, width:]
        return output, memory


class PackedRecurrent(nn.Module):
    """The base of these LSTMs. It has the attributes by which a wrapper knows one of torch's own modules.

    Args:
        recurrent_dropout_probability: In training, the chance that a feature of the output is hidden from the next
            step. A sequence loses the same features at every step.
        use_highway: Adds a gate that mixes each step's output with a projection of its input, which helps deep stacks
            to train.
        use_input_projection_bias: Gives the linear layer on the input a bias. The one on the last step's output always
            has one.
    """

    batch_first = True
    bidirectional = False
    proj_size = 0

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size


class AugmentedLstm(PackedRecurrent):
    """One layer that reads in one direction.

    Args:
        go_forward: Reads from the first token to the last. If false, it reads from the last to the first.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        go_forward: bool = True,
        recurrent_dropout_probability: float = 0.0,
        use_highway: bool = True,
        use_input_projection_bias: bool = True,
    ) -> None:
        super().__init__(input_size, hidden_size)
        self.go_forward = go_forward
        self.recurrent_dropout_probability = recurrent_dropout_probability
        self.cell = AugmentedLstmCell(input_size, hidden_size, use_highway, use_input_projection_bias)

    def forward(self, inputs: PackedSequence, states: State | None = None) -> tuple[PackedSequence, State]:
        steps = self.cell.input_linearity(inputs.data).split(inputs.batch_sizes.tolist())
        output = memory = steps[0].new_zeros(len(steps[0]), self.hidden_size)
        if states is not None:
            output, memory = (_reordered(part[0], inputs.sorted_indices) for part in states)
        kept = dropout(torch.ones_like(output), self.recurrent_dropout_probability, self.training)
        outputs = []
        if not self.go_forward:
            steps = steps[::-1]
        for step in steps:
            rows = len(step)  # The longest sequences come first, and the others wait.
            new_output, new_memory = self.cell(step, (output * kept)[:rows], memory[:rows])
            output = torch.cat([new_output, output[rows:]])
            memory = torch.cat([new_memory, memory[rows:]])
            outputs.append(new_output)
        if not self.go_forward:
            outputs.reverse()
        output, memory = (_reordered(part, inputs.unsorted_indices).unsqueeze(0) for part in (output, memory))
        return inputs._replace(data=torch.cat(outputs)), (output, memory)


class StackedAlternatingLstm(PackedRecurrent):
    """The layers read forwards and backwards in turn (Zhou and Xu 2015)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        recurrent_dropout_probability: float = 0.0,
        use_highway: bool = True,
        use_input_projection_bias: bool = True,
    ) -> None:
        super().__init__(input_size, hidden_size)
        for depth in range(num_layers):
            layer = AugmentedLstm(
                hidden_size if depth else input_size,
                hidden_size,
                go_forward=depth % 2 == 0,
                recurrent_dropout_probability=recurrent_dropout_probability,
                use_highway=use_highway,
                use_input_projection_bias=use_input_projection_bias,
            )
            self.add_module(f"layer_{depth}", layer)

    def forward(self, inputs: PackedSequence, initial_state: State | None = None) -> tuple[PackedSequence, State]:
        finals = []
        for layer, state in _with_states(self, initial_state):
            inputs, final = layer(inputs, state)
            finals.append(final)
        return inputs, _stacked(finals)


class StackedBidirectionalLstm(PackedRecurrent):
    """Each layer reads in both directions, and the next one reads the two outputs joined.

    Args:
        layer_dropout_probability: In training, the chance that a feature is dropped between two layers. A sequence
            loses the same features at every step.
    """

    bidirectional = True

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int,
        recurrent_dropout_probability: float = 0.0,
        layer_dropout_probability: float = 0.0,
        use_highway: bool = True,
    ) -> None:
        super().__init__(input_size, hidden_size)
        self.layer_dropout_probability = layer_dropout_probability
        for depth in range(num_layers):
            for direction in ("forward", "backward"):
                layer = AugmentedLstm(
                    2 * hidden_size if depth else input_size,
                    hidden_size,
                    go_forward=direction == "forward",
                    recurrent_dropout_probability=recurrent_dropout_probability,
                    use_highway=use_highway,
                    use_input_projection_bias=False,
                )
                self.add_module(f"{direction}_layer_{depth}", layer)

    def forward(self, inputs: PackedSequence, initial_state: State | None = None) -> tuple[PackedSequence, State]:
        finals: list[State] = []
        sizes = inputs.batch_sizes.tolist()
        layers = list(_with_states(self, initial_state))
        for pair in zip(layers[::2], layers[1::2], strict=True):  # The two directions of one depth.
            if finals and self.training:
                kept = dropout(torch.ones_like(inputs.data[: sizes[0]]), self.layer_dropout_probability)
                inputs = inputs._replace(data=inputs.data * torch.cat([kept[:size] for size in sizes]))
            results = [layer(inputs, state) for layer, state in pair]
            inputs = inputs._replace(data=torch.cat([outputs.data for outputs, _ in results], dim=1))
            finals += [final for _, final in results]
        return inputs, _stacked(finals)


def _reordered(rows: Tensor, order: Tensor | None) -> Tensor:
    return rows if order is None else rows.index_select(0, order)


def _with_states(stack: nn.Module, state: State | None) -> Iterator[tuple[nn.Module, Any]]:
    """Each layer, with its own part of the whole stack's first state."""
    for number, layer in enumerate(stack.children()):
        if state is None:
            yield layer, None
        else:
            yield layer, tuple(part[number : number + 1] for part in state)


def _stacked(states: list[State]) -> State:
    return torch.cat([output for output, _ in states]), torch.cat([memory for _, memory in states])
