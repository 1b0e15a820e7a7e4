"""with_trainer.py WORKLOAD RUN PRECISION"""

import json
import sys
from pathlib import Path

from plain import WORKLOADS
from transformers import Trainer, TrainingArguments, set_seed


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
        bf16=precision == "bf16",
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=2,
        metric_for_best_model="score",
        report_to="none",
    )
    trainer = Trainer(
        workload.model,
        arguments,
        workload.collate,
        workload.train,
        workload.dev,
        compute_metrics=lambda each: {"score": workload.score(each.predictions.tolist(), each.label_ids.tolist())},
    )
    trainer.train()
    (Path(run) / "metrics.json").write_text(json.dumps({"best_validation_score": trainer.state.best_metric}))


if __name__ == "__main__":
    main(*sys.argv[1:])
