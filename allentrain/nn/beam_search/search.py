"""The search itself."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from allentrain.common import Lazy, Registrable
from allentrain.common.checks import ConfigurationError, check_positive
from allentrain.common.config.lazy import built
from allentrain.common.config.signatures import signature_of
from allentrain.nn.beam_search.constraints import Constraint
from allentrain.nn.beam_search.samplers import DeterministicSampler, Sampler
from allentrain.nn.beam_search.scorers import FinalSequenceScorer, SequenceLogProbabilityScorer

State = dict[str, Any]
"""Tensors with a row for each hypothesis, or objects with `reorder_cache`, as transformers' caches are."""
Step = Callable[..., tuple[Tensor, State]]


class BeamSearch(Registrable):
    """Generates sequences a token at a time, and keeps the best few at each step.

    Args:
        end_index: The id of the token that ends a sequence.
        max_steps: The most tokens that a sequence gets. One that has not ended by then is cut off.
        beam_size: How many hypotheses are kept for each input. 1 is greedy decoding.
        per_node_beam_size: How many next tokens are tried for each hypothesis. Unset, it is `beam_size`; fewer make the
            beam more varied.
        sampler: How those next tokens are chosen. Unset, they are the likeliest.
        min_steps: A sequence has at least this many tokens before its end token.
        final_sequence_scorer: How the finished sequences are ranked. Unset, it is by their log probability.
        constraints: Rules that forbid some next tokens, such as those that would repeat a phrase.
    """

    default_implementation = "beam_search"

    def __init__(
        self,
        end_index: int,
        max_steps: int = 50,
        beam_size: int = 10,
        per_node_beam_size: int | None = None,
        sampler: Sampler | None = None,
        min_steps: int | None = None,
        final_sequence_scorer: FinalSequenceScorer | None = None,
        constraints: Sequence[Constraint | Lazy[Constraint]] | None = None,
        vocab: Any = None,
    ) -> None:
        check_positive(max_steps=max_steps, beam_size=beam_size, per_node_beam_size=per_node_beam_size)
        if not 0 <= (min_steps or 0) <= max_steps:
            raise ConfigurationError(f"min_steps must be from 0 to max_steps, not {min_steps}.")
        self.end_index = end_index
        self.max_steps = max_steps
        self.beam_size = beam_size
        self.per_node_beam_size = per_node_beam_size or beam_size
        self.sampler = sampler or DeterministicSampler()
        self.min_steps = min_steps or 0
        self.final_sequence_scorer = final_sequence_scorer or SequenceLogProbabilityScorer()
        self.constraints = [built(constraint, vocab=vocab) for constraint in constraints or ()]

    @torch.no_grad()
    def search(self, start_predictions: Tensor, start_state: State, step: Step) -> tuple[Tensor, Tensor]:
        """The sequences, (batch, beam, steps), and their scores, the best first. `end_index` pads them.

        `step` takes the last tokens, the state and optionally the step's number, and gives log probabilities and the
        next state. An input whose beam has all ended is not stepped again. A missing sequence scores -inf.
        """
        takes_number = len(signature_of(step).parameters) > 2
        size = len(start_predictions)
        device = start_predictions.device
        sequences = start_predictions.new_full((size, self.beam_size, self.max_steps), self.end_index)
        results = torch.full((size, self.beam_size), -torch.inf, device=device)
        inputs = torch.arange(size, device=device)  # Those that are still being searched.
        # These have a row for each hypothesis. At first, each input has one.
        last = start_predictions
        state = start_state
        history = last.new_empty(size, 0)
        totals = results.new_zeros(size)
        marks = results.new_zeros(size, self.sampler.num_marks)
        for number in range(self.max_steps):
            log_probs, state = step(last, state, number) if takes_number else step(last, state)
            log_probs = self._allowed(log_probs.float(), history)
            parents, last, marks = self._choose(log_probs, marks, history, len(inputs))
            totals = totals[parents] + log_probs[parents, last]
            totals = totals.where(marks[..., 0] > -torch.inf, -torch.inf)
            last = last.where(totals > -torch.inf, self.end_index)
            history = torch.cat([history[parents], last.unsqueeze(2)], dim=2)
            goes_on = (last != self.end_index).any(1) & (number + 1 < self.max_steps)
            finished = inputs[~goes_on]
            sequences[finished, : last.size(1), : number + 1] = history[~goes_on]
            results[finished, : last.size(1)] = totals[~goes_on]
            inputs = inputs[goes_on]
            if not len(inputs):
                break
            parents, last, marks, totals, history = (
                by_input[goes_on].flatten(0, 1) for by_input in (parents, last, marks, totals, history)
            )
            if self.beam_size > 1 or not goes_on.all():
                state = {name: _rows(value, parents) for name, value in state.items()}
        sequences = sequences[..., : number + 1]
        scores, order = self.final_sequence_scorer.score(sequences, results, self.end_index).sort(descending=True)
        return sequences.take_along_dim(order.unsqueeze(2), 1), scores

    def _allowed(self, log_probs: Tensor, history: Tensor) -> Tensor:
        """With -inf for what may not come next. After its end, a hypothesis can only end again, at no cost."""
        for constraint in self.constraints:
            log_probs = constraint.apply(history, log_probs)
        is_end = torch.arange(log_probs.size(1), device=log_probs.device) == self.end_index
        if history.size(1) < self.min_steps:
            log_probs = log_probs.masked_fill(is_end, -torch.inf)
        has_ended = (history[:, -1:] == self.end_index).any(1, keepdim=True)
        return log_probs.where(~has_ended, is_end.log()) if has_ended.any() else log_probs

    def _choose(self, log_probs: Tensor, marks: Tensor, history: Tensor, inputs: int) -> tuple[Tensor, Tensor, Tensor]:
        """The next beam, each part (inputs, beam, ...): its parents' rows, its tokens and its marks."""
        is_first_step = history.size(1) == 0
        wanted = self.beam_size if is_first_step else self.per_node_beam_size
        count = min(wanted, log_probs.size(1))
        marks, tokens = self.sampler.extend(log_probs, marks, count)
        # A sampler that draws with replacement would multiply a sequence that has ended.
        has_ended = (history[:, -1:] == self.end_index).any(1)
        marks[has_ended, 1:] = -torch.inf
        candidates = marks[..., 0].view(inputs, -1)
        best = candidates.topk(min(self.beam_size, candidates.size(1))).indices
        best += torch.arange(inputs, device=best.device).unsqueeze(1) * candidates.size(1)
        return best // count, tokens.flatten()[best], marks.flatten(0, 1)[best]


BeamSearch.register("beam_search")(BeamSearch)


def _rows(value: Any, rows: Tensor) -> Any:
    if hasattr(value, "reorder_cache"):
        value.reorder_cache(rows)
    return value.index_select(0, rows) if isinstance(value, Tensor) else value
