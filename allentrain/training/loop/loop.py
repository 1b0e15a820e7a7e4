"""The one training loop. `GradientDescentTrainer` assembles its parts, and variants fill in its four open methods."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import deepcopy
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, final, override

from allentrain import distributed
from allentrain.archives.file_names import BEST_WEIGHTS_NAME
from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import write_atomically
from allentrain.common.util import derive_seed, dump_metrics
from allentrain.data import TensorDict
from allentrain.evaluation import EvaluationAborted, Metrics, plain_numbers
from allentrain.metrics import MetricSet, WeightedMeans
from allentrain.models.model import is_built_in
from allentrain.nn.randomness import seed_generators, seeded
from allentrain.nn.util import get_batch_size
from allentrain.nn.weights import Weights, save_weights
from allentrain.training.checkpoints.background import BackgroundSave
from allentrain.training.checkpoints.saved_state import ModelSwitches, SavedState, Stateful
from allentrain.training.checkpoints.snapshot import snapshot
from allentrain.training.loop.control import Census, Control, Request, TrainingInterrupted
from allentrain.training.loop.parts import LoopParts
from allentrain.training.loop.stopwatch import Stopwatch
from allentrain.training.trainer import Resettable, Trainer
from allentrain.training.updates.updater import BatchGroup, Objective, Update, Updater
from allentrain.training.validation.history import History

logger = logging.getLogger(__name__)


_NO_BATCHES = "The epoch has no batches. With drop_last, the data must fill at least one."


class _OpenStep(NamedTuple):
    """The step under way: its group, the group's instances on all processes, and its updates so far."""

    group: BatchGroup | None
    instances: int
    updates: list[Update]


class TrainingLoop(Trainer):
    """Each decision is taken between two steps, from `progress` and a vote, and so by all processes alike."""

    # `parts` is positional only, so that it is not a config key.
    def __init__(self, parts: LoopParts, /, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.model = parts.engine.model
        self.engine = parts.engine
        self.limits = parts.limits
        self.progress = parts.progress
        self.optimizations = parts.optimizations
        self.validator = parts.validator
        self.callbacks = parts.callbacks
        self.moving_average = parts.moving_average
        self.checkpointer = parts.checkpointer
        self._ends_with_first_rank = parts.end_epoch_with_first_rank
        self._writes_best_weights = parts.write_best_weights

        self.history = History()
        self.stopwatch = Stopwatch.for_device(self.engine.device)
        self.means = WeightedMeans()
        self.metrics = MetricSet(self.model, means=self.means)
        self.failure: BaseException | None = None
        self._control = Control(self.progress, self.limits)
        self._updater = Updater(
            self.engine,
            self.optimizations,
            self.stopwatch,
            parts.max_skipped_updates,
            offer_backward=partial(self.callbacks.backward, self),
        )
        self._background = BackgroundSave()
        self._is_prepared = False
        self._in_scratch = False
        self._in_trial_step = False
        self._open_step = _OpenStep(None, 0, [])
        self._shared_rngs: dict[tuple[object, ...], Random] = {}
        self._state = self._saved_state()

    def _saved_state(self) -> SavedState:
        state = SavedState(self.engine, self.optimizations)
        state.track("progress", self.progress)
        state.track("history", self.history)
        state.track("metrics", self.metrics)
        state.track("validator", self.validator)
        if self.moving_average is not None:
            state.track("moving_average", self.moving_average)
        state.track("callbacks", self.callbacks)
        state.track("control", self._control)
        state.track("model_switches", ModelSwitches(self.model))
        return state

    def batch_groups(self) -> Iterator[BatchGroup]:
        """This process's groups for the rest of the epoch. It must start from `progress`, to resume exactly."""
        raise NotImplementedError

    def steps_in_epoch(self, epoch: int) -> int | None:
        """How many groups `batch_groups` gives in a whole epoch, if that is known."""
        raise NotImplementedError

    def updates_per_step(self, optimizer: str) -> float:
        """How often that optimizer steps in a `train_step`, on average. Its schedules' lengths follow from this."""
        return 1

    def train_step(self, group: BatchGroup) -> None:
        raise NotImplementedError

    def validate(self) -> Metrics:
        raise NotImplementedError

    @final
    def optimize(self, objective: Objective, group: BatchGroup, *, using: str | None = None) -> Update:
        """One update on the group, by the optimizer `using`; by default, by the one that the model names, or by all.

        Every process must call it, even with an empty group.
        """
        step = self._open_step
        instances = step.instances if group is step.group else _count_instances(group)
        seed = derive_seed(self.progress.seed, self.progress.step, len(step.updates))
        try:
            if self._in_trial_step:
                return self._updater.try_out(objective, group, instances, using, seed)
            on_gradients = partial(self.callbacks.call, "on_backward_end", self)
            update = self._updater.update(objective, group, instances, using, seed, on_gradients)
            self.callbacks.call("on_update", self, update)
        finally:
            self._updater.clear_gradients()
        update.is_scratch = self._in_scratch
        step.updates.append(update)
        return update

    @final
    @contextmanager
    def scratch(self) -> Iterator[None]:
        """On exit, the weights, optimizers and schedules are put back as they were."""
        state = deepcopy(self._state.of_learning())
        was_in_scratch = self._in_scratch
        self._in_scratch = True
        try:
            yield
        finally:
            self._in_scratch = was_in_scratch
            # A loss scale that overflowed must stay lowered, or every such update would be skipped for good.
            self._state.load(state, reset=["loss_scale"])

    @final
    def shared_rng(self, purpose: str) -> Random:
        """A generator for this step, whose draws are the same on every process and after a resume."""
        key = (self.progress.seed, purpose, self.progress.epoch, self.progress.epoch_steps)
        return self._shared_rngs.setdefault(key, Random(derive_seed(*key)))

    @final
    def track(self, name: str, part: Stateful) -> None:
        """Saves the part in every checkpoint. Call it in the constructor."""
        self._state.track(name, part)

    @final
    def request(self, request: Request) -> None:
        """Asks for something to happen at the next step boundary. One process's request counts for all."""
        self._control.request(request)

    @final
    def averaged(self) -> AbstractContextManager[None]:
        """Swaps in the moving average, if there is one."""
        return nullcontext() if self.moving_average is None else self.moving_average.swapped_in()

    def running_metrics(self) -> Metrics:
        """This process's training metrics for the epoch so far."""
        return self.means.get_metric() | self.model.get_metrics(reset=False)

    @override
    def prepare(self, reset: Collection[Resettable] = ()) -> None:
        """Loads the latest checkpoint, if there is one, and looks for mistakes without changing the run."""
        self._is_prepared = True
        if self.serialization_dir is not None:
            Path(self.serialization_dir).mkdir(parents=True, exist_ok=True)
        self.callbacks.call("on_prepare", self)
        folder = None if self.checkpointer is None else self.checkpointer.find_latest_checkpoint()
        if folder is None:
            self._check_fresh_start()
        else:
            self._resume(folder, reset)

    def _resume(self, checkpoint: Path, reset: Collection[Resettable]) -> None:
        configured_seed = self.progress.seed
        self._state.load(self.engine.read_checkpoint(checkpoint), reset)
        logger.info("Resuming from step %d, in epoch %d.", self.progress.step, self.progress.epoch)
        self.validator.warn_of_wrong_signs()
        if "optimizer" in reset:
            self._check_gradients_fit()
        if "random" in reset:
            self.progress.reseed(derive_seed(configured_seed, "reset", self.progress.step))
        if reset:  # At once, so that the next recovery needs no reset.
            self._save()

    def _check_fresh_start(self) -> None:
        self.validator.refuse_wrong_signs()
        if self.limits.num_epochs != 0:
            if self.steps_in_epoch(0) == 0 and not _count_instances(self._next_group()):
                raise ConfigurationError(_NO_BATCHES)
            self._check_warmups_end()
            self._check_gradients_fit()
        if self.validator.loaders:
            with self.validator.trial(), self.metrics.preserved(), seeded(0):
                self.validator.tracker.combined_score(self.validate())

    def _check_warmups_end(self, counted_steps_in_epoch: int = 0) -> None:
        if self.limits.is_for_debugging:
            return
        for name, optimization in self.optimizations.items():
            counted_updates = counted_steps_in_epoch * self.updates_per_step(name)
            optimization.schedules.check_warmup_ends(self.limits.num_epochs, counted_updates)

    def _check_gradients_fit(self) -> None:
        """Where an optimizer seems unable to take its gradients, a step that applies nothing settles it.

        Other runs are spared that step, as a model may keep state of its own that could not be put back.
        """
        if all(optimization.seems_to_take_gradients() for optimization in self.optimizations.values()):
            return
        self._in_trial_step = True
        try:
            with self._state.weights_and_parts_preserved(), seeded(0):
                group = self._next_group()
                if _count_instances(group):
                    self.train_step(group)
        finally:
            self._in_trial_step = False
            self._shared_rngs.clear()

    def _next_group(self) -> BatchGroup:
        """A look ahead, which moves nothing on."""
        with seeded(0):
            group = next(iter(self.batch_groups()), [])
        self._shared_rngs.clear()
        return group

    @final
    @override
    def train(self) -> Metrics:
        if not self._is_prepared:
            self.prepare()
        self.failure = None
        with self._control.listening(), seeded(self.progress.seed):
            try:
                for optimization in self.optimizations.values():
                    optimization.start()
                self.callbacks.start(self)
                with self._background.awaited():
                    while self.progress.epoch_is_open or not self._should_stop():
                        self._train_epoch(self.progress.epoch)
                    if self._background.is_pending and self.during_last_save is not None:
                        self.during_last_save()
                self._control.vote()  # A signal during the last save must not be swallowed.
                self._give_way_to_signal()
                self._keep_best_weights()
                self._warn_of_doubtful_results()
                return dict(self.history.report)
            except BaseException as error:
                self.failure = error
                raise
            finally:
                self.callbacks.end(self)

    def _keep_best_weights(self) -> None:
        weights = self.best_weights() or {}
        self.engine.finish()
        self.engine.load_weights(weights)
        if self._writes_best_weights and self.serialization_dir and distributed.is_primary():
            with write_atomically(Path(self.serialization_dir) / BEST_WEIGHTS_NAME) as temporary:
                save_weights(weights, temporary)

    def _warn_of_doubtful_results(self) -> None:
        self.validator.warn_of_wrong_signs()
        if not self.limits.is_for_debugging:
            for optimization in self.optimizations.values():
                optimization.schedules.warn_if_in_warmup()

    @override
    def best_weights(self) -> Weights | None:
        if self.history.best_weights is not None or self.failure is not None:
            return self.history.best_weights
        with self.averaged():
            return self.engine.copy_of_weights()

    @override
    def get_checkpoint_state(self) -> dict[str, Any]:
        return self._state.of_everything()

    @final
    def _train_epoch(self, epoch: int) -> Metrics:
        progress = self.progress
        if not progress.epoch_is_open and not progress.epoch_steps:
            self._reseed("epoch start")
            self.callbacks.call("on_epoch_start", self)
        progress.epoch_is_open = True
        length = self.steps_in_epoch(epoch) if self.validator.schedule.needs_epoch_length else None
        groups = self.stopwatch.timing("data", self.batch_groups())
        instances_left = 0
        # A process that has run out of data goes on with empty groups until all have.
        for group in chain(groups, repeat([])):
            census = self._control.vote(group)
            if self._ends_with_first_rank and census.idle_ranks:
                instances_left = self._count_what_is_left(chain([group], groups))
                census = census._replace(batches=0)
            is_out_of_data = not census.batches
            if is_out_of_data:
                self._check_length_of_epoch()
            is_over = self._between_steps(is_out_of_data, length)
            if is_over or self._should_stop():
                break
            self._step(group, census)
        additions: Metrics = {"instances_left": instances_left} if self._ends_with_first_rank else {}
        return self._finish_epoch(is_over, additions)

    def _check_length_of_epoch(self) -> None:
        """A stream's length is known only when its first epoch runs out."""
        if not self.progress.epoch_steps:
            raise ConfigurationError(_NO_BATCHES)
        if self.progress.epoch > 0 or self.steps_in_epoch(0) is not None:
            return
        try:
            self._check_warmups_end(self.progress.epoch_steps)
        except ConfigurationError:
            self._save()  # Inside the epoch: no work is lost, and a recovery comes back to this check.
            raise

    def _count_what_is_left(self, groups: Iterable[BatchGroup]) -> int:
        left = _count_instances(chain.from_iterable(groups))
        if left and not self.progress.epoch_steps:
            raise ConfigurationError("A process has no data, so end_epoch_with_first_rank leaves nothing to train on.")
        if left:
            logger.info("The epoch ends with the first process that is done, and leaves out %d instances.", left)
        return left

    def _step(self, group: BatchGroup, census: Census) -> None:
        self._reseed("step")
        if self.callbacks.use("on_batch_start"):
            self.callbacks.call("on_batch_start", self, group)
            self._control.vote()
        is_wanted = not self._control.take("skip_batch")
        updates: list[Update] = []
        self._open_step = _OpenStep(group, census.instances, updates)
        if is_wanted:
            self.train_step(group)
        self.progress.advance(census.batches, census.instances, is_wanted)
        self._close_step()
        if not is_wanted:
            return
        for update in updates:
            update.report_to(self.means)
        if self.moving_average is not None and any(update.applied and not update.is_scratch for update in updates):
            self.moving_average.update()
            self.stopwatch.lap("update")
        self.callbacks.after_step(self, group, updates)

    def _close_step(self) -> None:
        self._open_step = _OpenStep(None, 0, [])
        self._shared_rngs.clear()

    def _between_steps(self, is_out_of_data: bool, steps_in_epoch: int | None) -> bool:
        """Validates, saves or gives way to a signal, as is due. Tells whether the epoch is over."""
        progress = self.progress
        control = self._control
        self._background.raise_if_failed()
        is_over = is_out_of_data or "end_epoch" in control.granted
        is_due = self.validator.schedule.is_due(progress, is_over, steps_in_epoch) or "validate" in control.granted
        is_wanted = is_due or self._should_stop(is_over)
        if is_wanted and progress.validated_step != progress.step and not control.interruption:
            self._validate_and_track(control.was_signalled)
            is_over = is_out_of_data or "end_epoch" in control.granted
        if progress.validated_step == progress.step:
            control.take("validate")
        self._give_way_to_signal()
        if not is_over and not self._should_stop() and self._save_is_due():
            self._save(may_go_on=True)
        return is_over

    def _give_way_to_signal(self) -> None:
        if received := self._control.interruption:
            self._save()
            raise TrainingInterrupted(received, self.progress.step, saved=self.checkpointer is not None)

    def _should_stop(self, epoch_is_over: bool = False) -> bool:
        epochs_done = self.progress.epochs_done(epoch_is_over)
        if self.validator.should_stop_early() and self.limits.allow_early_stop(self.progress, epochs_done):
            return True
        return "stop" in self._control.granted or self.limits.reached(self.progress, epochs_done)

    def _validate_and_track(self, should_abort: Callable[[], bool]) -> None:
        score = None
        self._record_training_metrics()
        if self.validator.loaders:
            self.stopwatch.lap("other")
            self._reseed("validation")
            callbacks_before = deepcopy(self.callbacks.state_dict())
            try:
                score = self._score_and_keep_the_best(should_abort)
            except EvaluationAborted:  # It will be run again after the resume, so it must leave no trace.
                self.callbacks.load_state_dict(callbacks_before)
                self._control.abandon_requests()
                self._control.vote()
                return
            finally:
                self._close_step()  # A variant's `validate` may make updates.
                self.stopwatch.lap("validation")
        self.progress.validated_step = self.progress.step
        for optimization in self.optimizations.values():
            optimization.after_validation(score, has_trained=self.progress.step > 0)
        self._control.vote()

    def _score_and_keep_the_best(self, should_abort: Callable[[], bool]) -> float:
        self.callbacks.call("on_validation_start", self)
        with self.averaged(), self.metrics.preserved(), self.validator.abortable(should_abort):
            self.history.validation = self.validate()
            score = self.validator.add_metrics(self.history.validation)
            if self.validator.is_best(self.history.validation, self.history.best):
                self.history.record_best(self.progress, self.engine.copy_of_weights())
        self.callbacks.call("on_validation_end", self, self.history.validation)
        return score

    def _record_training_metrics(self) -> None:
        if self.history.training_step != self.progress.step:
            with self.metrics.preserved():
                self.metrics.merge_over_ranks()
                self.history.training = plain_numbers(self.means.get_metric() | self.model.get_metrics(reset=True))
            self.history.training_step = self.progress.step

    def _finish_epoch(self, is_whole: bool, additions: Metrics) -> Metrics:
        progress = self.progress
        if is_whole or progress.epoch == 0:
            for optimization in self.optimizations.values():
                optimization.end_epoch()
        report = self._report_epoch(additions)
        self._control.vote()
        self._control.take("end_epoch")
        if self._should_stop(is_whole) and progress.validated_step != progress.step:
            # A callback has only now stopped the run, and its last step is always validated.
            # A signal has to wait, as the epoch is reported and a resume would not come back here.
            self._validate_and_track(lambda: False)
            report = self.history.summarize(progress, report)
        progress.epoch_is_open = False
        if is_whole:
            progress.next_epoch()
            for optimization in self.optimizations.values():
                optimization.next_epoch()
            self.metrics.reset()
        saves_epochs = self.checkpointer is not None and self.checkpointer.save_completed_epochs
        if self._save_is_due() or self._should_stop() or saves_epochs:
            self._save(may_go_on=True)
        return report

    def _report_epoch(self, additions: Metrics) -> Metrics:
        epoch = self.progress.epoch
        self._record_training_metrics()
        report = self.history.summarize(self.progress, additions)
        report["skipped_updates"] = sum(optimization.counts.skipped for optimization in self.optimizations.values())
        self._reseed("epoch end")
        self.callbacks.call("on_epoch", self, report, epoch, is_primary=distributed.is_primary())
        if self.serialization_dir is not None and distributed.is_primary():
            dump_metrics(Path(self.serialization_dir) / f"metrics_epoch_{epoch}.json", report)
        return report

    def _save_is_due(self) -> bool:
        return self._control.take("save") or (self.checkpointer is not None and self.checkpointer.is_due(self.progress))

    def _save(self, may_go_on: bool = False) -> None:
        """With `may_go_on`, it may return before the checkpoint is on disk."""
        if self.checkpointer is None:
            return
        self.stopwatch.lap("other")
        self._background.wait()
        self.progress.mark_saved()
        state = self.get_checkpoint_state()
        copy = None
        if may_go_on and self._can_save_in_background():
            copy = snapshot(state, self.engine.device, unchanging=(self.history.best_weights or {}).values())
        write = partial(self.engine.write_checkpoint, state=copy or state)
        save = partial(self.checkpointer.save, self.progress.step, self.history.best_step, write)
        if copy is None:
            save()
        else:
            self._background.start(save)
        self.stopwatch.lap("checkpoint")

    def _can_save_in_background(self) -> bool:
        """Several processes communicate as they save, and a user's own part may expect to find the checkpoint."""
        parts = [self, self.engine, self.checkpointer, *self.callbacks]
        return not distributed.is_distributed() and all(map(is_built_in, parts))

    def _reseed(self, purpose: str) -> None:
        seed_generators(derive_seed(self.progress.seed, purpose, self.progress.epoch, self.progress.epoch_steps))


def _count_instances(batches: Iterable[TensorDict]) -> int:
    """Over all processes."""
    (total,) = distributed.all_sum([sum(map(get_batch_size, batches))])
    return int(total)
