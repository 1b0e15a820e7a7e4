"""with_trainer.py WORKLOAD RUN PRECISION"""

import sys

from plain import WORKLOADS, EpochClock, write_metrics
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed


class Timing(TrainerCallback):
    def __init__(self):
        self.clock = EpochClock()

    def on_epoch_begin(self, args, state, control, **kwargs):
        self.clock.start()

    def on_epoch_end(self, args, state, control, train_dataloader, **kwargs):
        self.clock.stop(len(train_dataloader))


def main(name, run, precision):
    set_seed(13370)
    workload = WORKLOADS[name]()
    arguments = TrainingArguments(
        run,
        num_train_epochs=workload.epochs,
        per_device_train_batch_size=workload.batch_size,
        per_device_eval_batch_size=workload.batch_size,
        learning_rate=workload.lr,
        lr_scheduler_type="constant",
        max_grad_norm=workload.grad_norm,
        train_sampling_strategy="group_by_length" if workload.groups_by_length else "random",
        optim="adamw_torch_fused",
        bf16=precision == "bf16",
        eval_strategy="epoch",
        save_strategy="epoch" if workload.saves_checkpoints else "no",
        save_total_limit=2,
        metric_for_best_model="score",
        report_to="none",
    )
    timing = Timing()
    trainer = Trainer(
        workload.model,
        arguments,
        workload.collate,
        workload.train,
        workload.dev,
        compute_metrics=lambda each: {"score": workload.score(each.predictions.tolist(), each.label_ids.tolist())},
        callbacks=[timing],
    )
    trainer.train()
    write_metrics(run, trainer.state.best_metric, timing.clock)


if __name__ == "__main__":
    main(*sys.argv[1:])
