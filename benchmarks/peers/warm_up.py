"""warm_up.py FRAMEWORK: loads its modules and torch's kernels, so that no timed run compiles or first reads them."""

import pkgutil
import sys

import torch
from torch import nn

IMPORTS = {
    "allentrain": ["allentrain.experiments:train_model", "tensorboardX:SummaryWriter", "transformers:AutoModel"],
    "trainer": ["transformers:Trainer", "transformers:AutoModel", "accelerate:Accelerator", "torchcrf"],
    "lightning": ["lightning", "transformers:AutoModel", "torch.utils.tensorboard", "torchcrf"],
    "pipeline": ["transformers:pipeline"],
}
EVERYONES_IMPORTS = ["transformers:AutoTokenizer", "transformers:BertModel", "transformers:BertTokenizer"]


def run_kernels(device, dtype):
    vectors = torch.randn(8, 64, 64, device=device)
    for module in (nn.Conv1d(64, 64, 3), nn.LSTM(64, 64), nn.TransformerEncoderLayer(64, 1)):
        optimizer = torch.optim.AdamW(module.to(device).parameters(), fused=True)
        with torch.autocast(device, dtype, enabled=dtype != torch.float32):
            module(vectors)[0].sum().backward()
        optimizer.step()


def main(framework):
    for name in IMPORTS[framework] + EVERYONES_IMPORTS:
        pkgutil.resolve_name(name)
    if torch.cuda.is_available():
        run_kernels("cuda", torch.float32)
        run_kernels("cuda", torch.bfloat16)
    else:
        run_kernels("cpu", torch.float32)


if __name__ == "__main__":
    main(*sys.argv[1:])
