import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from allentrain.training import TrainerCallback, TrainingInterrupted
from allentrain.training.loop import control
from tests.training.scripted import ONE_BATCH, scripted

SIGNALS = [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT]


def sending(*numbers):
    return lambda trainer: [signal.raise_signal(number) for number in numbers]


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_saves_at_the_next_step_boundary(tmp_path, number):
    handler = signal.getsignal(number)
    trainer, _ = scripted(serialization_dir=tmp_path, actions={2: sending(number)})
    with pytest.raises(
        TrainingInterrupted, match=f"{number.name} stopped training after step 2. It is saved"
    ) as caught:
        trainer.train()
    assert caught.value.exit_status == 128 + number
    assert signal.getsignal(number) is handler
    resumed, watcher = scripted(serialization_dir=tmp_path)
    resumed.train()
    assert watcher.steps == [3, 4]


class SignalInValidation(TrainerCallback):
    batches = 0

    def __init__(self, number):
        super().__init__()
        self.number = number

    def on_batch(self, trainer, *args, is_training, **kwargs):
        if not is_training:
            self.batches += 1
            signal.raise_signal(self.number)


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_does_not_wait_for_validation_to_end(tmp_path, number):
    settings = {"serialization_dir": tmp_path, "validation_data_loader": ONE_BATCH * 50}
    trainer, _ = scripted(**settings)
    trainer.callbacks.append(sender := SignalInValidation(number))
    with pytest.raises(TrainingInterrupted, match="after step 4"):
        trainer.train()
    assert sender.batches == 1
    resumed, watcher = scripted(**settings)
    resumed.train()
    assert (watcher.steps, watcher.validated) == ([], [4])


def test_a_signal_does_not_cost_a_stopped_run_its_last_validation(tmp_path):
    class Stopper(SignalInValidation):
        def on_epoch(self, trainer, *args, **kwargs):
            trainer.request("stop")

    settings = {"num_epochs": 5, "validation_schedule": {"every_epochs": 5}, "serialization_dir": tmp_path}
    trainer, _ = scripted(**settings)
    trainer.callbacks.append(Stopper(signal.SIGTERM))
    with pytest.raises(TrainingInterrupted):
        trainer.train()
    metrics = scripted(**settings)[0].train()
    assert (metrics["step"], metrics["validation_steps"]) == (4, 4)


def test_a_second_ctrl_c_does_not_wait(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(control, "ECHO_SECONDS", 0)
    trainer, _ = scripted(serialization_dir=tmp_path, actions={2: sending(signal.SIGINT, signal.SIGINT)})
    with pytest.raises(KeyboardInterrupt):
        trainer.train()
    assert "Press Ctrl-C again" in capfd.readouterr().err


def test_a_ctrl_c_that_a_wrapper_repeats_still_saves(tmp_path, monkeypatch):
    monkeypatch.setattr(control, "ECHO_SECONDS", 3600)
    trainer, _ = scripted(serialization_dir=tmp_path, actions={2: sending(signal.SIGINT, signal.SIGINT)})
    with pytest.raises((TrainingInterrupted, KeyboardInterrupt), match="It is saved"):
        trainer.train()


def test_without_a_checkpointer_the_message_says_that_nothing_is_saved():
    with pytest.raises(TrainingInterrupted, match="not saved"):
        scripted(actions={2: sending(signal.SIGTERM)})[0].train()


def test_training_works_off_the_main_thread():
    with ThreadPoolExecutor() as pool:
        assert pool.submit(scripted()[0].train).result()["step"] == 4
