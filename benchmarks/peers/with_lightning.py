"""with_lightning.py WORKLOAD RUN PRECISION"""

import json
import sys
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from plain import WORKLOADS, LengthGroups
from torch.utils.data import DataLoader


class Module(lightning.LightningModule):
    def __init__(self, workload, is_fused):
        super().__init__()
        self.workload, self.model, self.is_fused = workload, workload.model, is_fused
        self.predictions, self.labels = [], []

    def training_step(self, batch, number):
        loss = self.model(**batch)["loss"]
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, number):
        self.predictions += self.model(**batch)["predictions"].tolist()
        self.labels += batch["labels"].tolist()

    def on_validation_epoch_end(self):
        self.log("score", self.workload.score(self.predictions, self.labels))
        self.predictions, self.labels = [], []

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.workload.lr, fused=self.is_fused)


def loader(workload, rows, shuffle):
    if workload.groups_by_length:
        return DataLoader(rows, batch_sampler=LengthGroups(rows, workload.batch_size), collate_fn=workload.collate)
    return DataLoader(rows, workload.batch_size, shuffle, collate_fn=workload.collate)


def main(name, run, precision):
    lightning.seed_everything(13370)
    workload, best = WORKLOADS[name](), ModelCheckpoint(monitor="score", mode="max", save_last=True)
    trainer = lightning.Trainer(
        default_root_dir=run,
        max_epochs=workload.epochs,
        gradient_clip_val=workload.grad_norm or None,
        precision={"fp32": "32-true", "bf16": "bf16-mixed"}[precision],
        callbacks=[best],
    )
    module = Module(workload, name.endswith("best") or None)
    trainer.fit(module, loader(workload, workload.train, True), loader(workload, workload.dev, False))
    (Path(run) / "metrics.json").write_text(json.dumps({"best_validation_score": float(best.best_model_score)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
