"""The recorded forward and backward passes of one shape, and their place in autograd."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any

import torch
from torch import Tensor, nn

from allentrain.nn.containers import tensors_in
from allentrain.nn.replay.call import Call, aliased, with_tensors
from allentrain.nn.replay.recorder import Recorder


class Workspace:
    """The memory that the passes of all shapes take turns in."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.turn = 0
        """Counts the replays. A forward pass's activations last only until the next."""
        self.weight_gradients: dict[int, Tensor] = {}
        """By the weight's number. Graphs copy into these, or each would hold a set of its own."""

    @contextmanager
    def drawing_from(self, random_state: Tensor) -> Iterator[None]:
        """Afterwards, it is as if nothing had been drawn."""
        before = self.recorder.random_state()
        self.recorder.set_random_state(random_state)
        try:
            yield
        finally:
            self.recorder.set_random_state(before)


class Passes:
    """All that it hands out is a copy, which no later replay changes. `weights` are those that train."""

    def __init__(
        self, call: Call, modules: Sequence[nn.Module], weights: Sequence[Tensor], workspace: Workspace
    ) -> None:
        self.workspace = workspace
        self._inputs = [tensor.detach().clone(memory_format=torch.contiguous_format) for tensor in call.inputs]
        with workspace.drawing_from(workspace.recorder.random_state()):
            with aliased(modules, weights) as aliases:
                self._rehearse(call, aliases)
            with aliased(modules, weights) as aliases:
                self._record(call, aliases)

    def _leaves(self, call: Call) -> list[Tensor]:
        pairs = zip(self._inputs, call.inputs, strict=True)
        return [own.detach().requires_grad_(given.requires_grad) for own, given in pairs]

    def _rehearse(self, call: Call, weights: list[Tensor]) -> None:
        """Libraries set themselves up at first use, which cannot be recorded. It also shows what has a gradient."""
        inputs = self._leaves(call)
        outputs = tensors_in(call.run(inputs))
        self.is_differentiable = [output.requires_grad for output in outputs]
        self._output_gradients = [torch.zeros_like(output) for output in outputs if output.requires_grad]
        gradients = _gradients(outputs, self._output_gradients, weights + inputs)
        self._is_used = [gradient is not None for gradient in gradients[: len(weights)]]
        shared = self.workspace.weight_gradients
        for number, weight in compress(enumerate(weights), self._is_used):
            if number not in shared:
                shared[number] = torch.empty_like(weight)
        self._weight_gradients = [shared[number] for number in compress(range(len(weights)), self._is_used)]

    def _record(self, call: Call, weights: list[Tensor]) -> None:
        inputs = self._leaves(call)
        used = list(compress(weights, self._is_used))
        self._replay_forward, result = self.workspace.recorder.record(lambda: call.run(inputs))
        outputs = tensors_in(result)
        self._outputs = [output.detach() for output in outputs]
        self._result = with_tensors(result, self._outputs)

        def backward() -> list[Tensor | None]:
            gradients: Any = _gradients(outputs, self._output_gradients, used + inputs)
            if used:
                torch._foreach_copy_(self._weight_gradients, gradients[: len(used)])
            return gradients[len(used) :]

        if self._output_gradients:
            self._replay_backward, self._input_gradients = self.workspace.recorder.record(backward)

    def __call__(self, call: Call, weights: Sequence[Tensor]) -> Any:
        if self._output_gradients:
            outputs = _Replay.apply(self, call, *call.inputs, *compress(weights, self._is_used))
        else:
            outputs = self.forward(call.inputs)
        return with_tensors(self._result, outputs)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        self.workspace.turn += 1
        with torch.no_grad():
            torch._foreach_copy_(self._inputs, list(inputs))
        self._replay_forward()
        return tuple(output.clone() for output in self._outputs)

    def backward(self, output_gradients: list[Tensor]) -> list[Tensor | None]:
        """The inputs' gradients, and then the weights'. It must come straight after its own `forward`."""
        self.workspace.turn += 1
        torch._foreach_copy_(self._output_gradients, output_gradients)
        self._replay_backward()
        of_inputs = [None if gradient is None else gradient.clone() for gradient in self._input_gradients]
        of_weights = torch._foreach_mul(self._weight_gradients, 1) if self._weight_gradients else ()
        return [*of_inputs, *of_weights]


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: Passes, call: Call, *inputs_and_weights: Tensor) -> tuple[Tensor, ...]:
        context.passes = passes
        context.call = call
        context.random_state = passes.workspace.recorder.random_state()
        context.save_for_backward(*inputs_and_weights)
        outputs = passes.forward(call.inputs)
        context.turn = passes.workspace.turn
        kinds = zip(outputs, passes.is_differentiable, strict=True)
        context.mark_non_differentiable(*(output for output, is_differentiable in kinds if not is_differentiable))
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        passes: Passes = context.passes
        call: Call = context.call
        inputs_and_weights = context.saved_tensors  # Raises if any has been changed since, as it would without replay.
        output_gradients = list(compress(gradients, passes.is_differentiable))
        if torch.is_grad_enabled():  # For a gradient of the gradient, which a recording does not have.
            with passes.workspace.drawing_from(context.random_state):
                # Views, so that each place has only its own gradient, even if an input came from these weights.
                inputs = [tensor.view_as(tensor) for tensor in call.inputs]
                outputs = tensors_in(call.run(inputs))
            leaves = [*inputs, *inputs_and_weights[len(inputs) :]]
            return None, None, *_gradients(outputs, output_gradients, leaves, create_graph=True)
        if passes.workspace.turn != context.turn:
            with passes.workspace.drawing_from(context.random_state):
                passes.forward(call.inputs)
        return None, None, *passes.backward(output_gradients)


def _gradients(
    outputs: Sequence[Tensor], output_gradients: Sequence[Tensor], leaves: Sequence[Tensor], create_graph: bool = False
) -> list[Tensor | None]:
    """One for each leaf. `output_gradients` are of the outputs that can have one."""
    if not output_gradients:
        return [None] * len(leaves)
    roots = [output for output in outputs if output.requires_grad]
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    with torch.autocast(roots[0].device.type, enabled=False):
        found = iter(torch.autograd.grad(roots, wanted, output_gradients, create_graph=create_graph, allow_unused=True))
    return [next(found) if leaf.requires_grad else None for leaf in leaves]
