"""Words running out of memory as a remedy. Only commands do: a program may want to catch torch's own error."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from allentrain.common.checks import ConfigurationError

# torch has a class only for the first, and none for CUDA's own errors, its libraries' or the CPU's.
_ON_A_GPU = re.compile(r"CUDA (error: )?out of memory|(CUBLAS|CUDNN)_STATUS_\w*ALLOC(ATION)?_FAILED")
_ON_THE_CPU = re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory")

IN_TRAINING = """\
Try a smaller data_loader.batch_size, and raise trainer.num_gradient_accumulation_steps to keep the size of an update.
Or set trainer.activation_checkpointing, or trainer.precision to "bf16"."""
IN_TRAINING_ON_A_GPU = "If trainer.replay is on, its CUDA graphs take up to a quarter of the memory."
IN_SCORING = "Try a smaller --batch-size."
ON_THE_CPU_INSTEAD = "--cuda-device -1 uses the CPU instead."


@contextmanager
def with_remedy(anywhere: str = "", on_a_gpu: str = "") -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if _ON_A_GPU.search(str(error)):
            lines = [_first_line("The GPU", error), anywhere, on_a_gpu]
        elif isinstance(error, MemoryError) or _ON_THE_CPU.search(str(error)):
            lines = [_first_line("This machine", error), anywhere]
        else:
            raise
        raise ConfigurationError("\n".join(filter(None, lines))) from error


def _first_line(place: str, error: BaseException) -> str:
    """With torch's figures, which show whether another program has taken the memory."""
    figures = re.search(r"Tried to allocate .*? is free\.", str(error))
    return f"{place} ran out of memory. {figures[0] if figures else ''}".rstrip()
