"""How each hypothesis chooses its next tokens."""

from typing import override

import torch
from torch import Tensor

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, check_positive


class Sampler(Registrable):
    """Chooses the tokens by which each hypothesis of a beam search goes on.

    Each hypothesis has marks, which start as `num_marks` zeros. The beam keeps those whose first is highest.
    """

    default_implementation = "deterministic"
    num_marks = 1

    def extend(self, log_probs: Tensor, marks: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """For `count` children of each row: their marks, (hypotheses, count, marks), and their tokens."""
        raise NotImplementedError


@Sampler.register("deterministic")
class DeterministicSampler(Sampler):
    """Takes the likeliest next tokens, as plain beam search does."""

    @override
    def extend(self, log_probs: Tensor, marks: Tensor, count: int) -> tuple[Tensor, Tensor]:
        best, tokens = log_probs.max(1, keepdim=True) if count == 1 else log_probs.topk(count)
        return (marks + best).unsqueeze(2), tokens


@Sampler.register("multinomial")
class MultinomialSampler(Sampler):
    """Draws each hypothesis's next tokens by their probabilities. The beam keeps the likeliest of the results.

    Args:
        temperature: The log probabilities are divided by this before the draw. Below 1, likely tokens gain; above 1,
            the draw is more even.
        with_replacement: A hypothesis may draw the same token more than once.
    """

    def __init__(self, temperature: float = 1.0, with_replacement: bool = False) -> None:
        check_positive(temperature=temperature)
        self.temperature = temperature
        self.with_replacement = with_replacement

    def _narrowed(self, log_probs: Tensor, at_least: int) -> Tensor:
        """With -inf for the tokens that may not be drawn. It leaves `at_least` of them."""
        return log_probs

    @override
    def extend(self, log_probs: Tensor, marks: Tensor, count: int) -> tuple[Tensor, Tensor]:
        at_least = 1 if self.with_replacement else count
        weights = self._narrowed(log_probs / self.temperature, at_least)
        if self.with_replacement:
            tokens = torch.cat([_perturbed(weights).argmax(1, keepdim=True) for _ in range(count)], dim=1)
        else:
            tokens = _perturbed(weights).topk(count).indices
        return (marks + log_probs.gather(1, tokens)).unsqueeze(2), tokens


@Sampler.register("top-k")
class TopKSampler(MultinomialSampler):
    """Draws among a fixed number of the likeliest tokens.

    Args:
        k: How many tokens can be drawn. Without replacement, it is raised to the number that a hypothesis must draw.
    """

    def __init__(self, k: int = 1, temperature: float = 1.0, with_replacement: bool = False) -> None:
        check_positive(k=k)
        super().__init__(temperature, with_replacement)
        self.k = k

    @override
    def _narrowed(self, log_probs: Tensor, at_least: int) -> Tensor:
        best, tokens = log_probs.topk(min(max(self.k, at_least), log_probs.size(1)))
        return torch.full_like(log_probs, -torch.inf).scatter_(1, tokens, best)


@Sampler.register("top-p")
class TopPSampler(MultinomialSampler):
    """Draws among the likeliest tokens, as many as make up a given probability (nucleus sampling).

    Args:
        p: The draw is among the fewest tokens that together have this probability, but never too few to draw from.
    """

    def __init__(self, p: float = 0.9, temperature: float = 1.0, with_replacement: bool = False) -> None:
        if not 0 <= p <= 1:
            raise ConfigurationError(f"p must be from 0 to 1, not {p}.")
        super().__init__(temperature, with_replacement)
        self.p = p

    @override
    def _narrowed(self, log_probs: Tensor, at_least: int) -> Tensor:
        probs, tokens = log_probs.softmax(1).sort(descending=True)
        is_beyond = probs.cumsum(1) - probs >= self.p
        is_beyond[:, :at_least] = False
        return log_probs.masked_fill(is_beyond.scatter(1, tokens, is_beyond), -torch.inf)


@Sampler.register("gumbel")
class GumbelSampler(Sampler):
    """Stochastic beam search (Kool et al. 2019): the beam is a sample of whole sequences, without replacement.

    Args:
        temperature: Each step's log probabilities are divided by this. Below 1, likely tokens gain; above 1, the sample
            is more varied.
    """

    num_marks = 2

    def __init__(self, temperature: float = 1.0) -> None:
        check_positive(temperature=temperature)
        self.temperature = temperature

    @override
    def extend(self, log_probs: Tensor, marks: Tensor, count: int) -> tuple[Tensor, Tensor]:
        ceiling, so_far = marks.split(1, dim=1)
        totals = so_far + (log_probs / self.temperature).log_softmax(1).nan_to_num(-torch.inf, neginf=-torch.inf)
        drawn, tokens = _perturbed(totals).topk(count)
        # Shifted so that the best child has its parent's value: -log(exp(-ceiling) - exp(-best) + exp(-drawn)).
        shifted = -torch.logaddexp(-ceiling, (-torch.expm1(drawn - drawn[:, :1])).log() - drawn)
        shifted = shifted.where(drawn > -torch.inf, -torch.inf)
        return torch.stack([shifted, totals.gather(1, tokens)], dim=2), tokens


def _perturbed(log_probs: Tensor) -> Tensor:
    """With Gumbel noise, after which the largest is a draw from the distribution."""
    exponential = torch.empty_like(log_probs).exponential_().clamp_(min=torch.finfo(log_probs.dtype).tiny)
    return log_probs - exponential.log_()
