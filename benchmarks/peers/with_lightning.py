"""with_lightning.py WORKLOAD RUN PRECISION"""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from plain import WORKLOADS, EpochClock, LengthGroups, write_metrics
from torch.utils.data import DataLoader


class Module(lightning.LightningModule):
    def __init__(self, workload, is_fused):
        super().__init__()
        self.workload, self.model, self.is_fused = workload, workload.model, is_fused
        self.predictions, self.labels = [], []
        self.scores = []
        self.clock = EpochClock()

    def on_train_epoch_start(self):
        self.clock.start()

    def on_validation_start(self):
        if not self.trainer.sanity_checking:
            self.clock.stop(self.trainer.num_training_batches)

    def training_step(self, batch, number):
        loss = self.model(**batch)["loss"]
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, number):
        self.predictions += self.model(**batch)["predictions"].tolist()
        self.labels += batch["labels"].tolist()

    def on_validation_epoch_end(self):
        score = self.workload.score(self.predictions, self.labels)
        self.log("score", score)
        if not self.trainer.sanity_checking:
            self.scores.append(score)
        self.predictions, self.labels = [], []

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.workload.lr, fused=self.is_fused)


def loader(workload, rows, shuffle):
    options = {"collate_fn": workload.collate, "pin_memory": torch.cuda.is_available()}
    if workload.groups_by_length:
        return DataLoader(rows, batch_sampler=LengthGroups(rows, workload.batch_size), **options)
    return DataLoader(rows, workload.batch_size, shuffle, **options)


def main(name, run, precision):
    lightning.seed_everything(13370)
    workload, best = WORKLOADS[name](), ModelCheckpoint(monitor="score", mode="max", save_last=True)
    trainer = lightning.Trainer(
        default_root_dir=run,
        max_epochs=workload.epochs,
        gradient_clip_val=workload.grad_norm or None,
        precision={"fp32": "32-true", "bf16": "bf16-mixed"}[precision],
        callbacks=[best] if workload.saves_checkpoints else [],
        enable_checkpointing=workload.saves_checkpoints,
    )
    module = Module(workload, name.endswith("best") or torch.cuda.is_available() or None)
    trainer.fit(module, loader(workload, workload.train, True), loader(workload, workload.dev, False))
    write_metrics(run, max(module.scores), module.clock)


if __name__ == "__main__":
    main(*sys.argv[1:])
