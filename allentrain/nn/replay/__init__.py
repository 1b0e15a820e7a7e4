"""Records a module's passes as CUDA graphs, so that a pass costs the host one launch in place of hundreds."""

from allentrain.nn.buckets import padded_to_buckets
from allentrain.nn.replay.choice import is_replayable, replay_allowed, replayed

__all__ = ["is_replayable", "padded_to_buckets", "replay_allowed", "replayed"]
