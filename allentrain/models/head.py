"""The parts of a multitask model that belong to one task each."""

from allentrain.models.model import Model


class Head(Model):
    """A model whose `forward` takes a backbone's outputs, and a batch's fields, by name.

    If its constructor has an `input_dim` or a `label_namespace` that the config leaves out, the multitask model
    supplies the size of `encoded_text` and the head's own namespace.
    """

    def get_input_dim(self) -> int | None:
        """The size that it needs of `encoded_text`'s vectors, if that is to be checked."""
        return None
