"""Trains on a thread of its own, so that the caller's stays free to show progress and to take Ctrl-C."""

import itertools
import queue
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from nntc._errors import Cancelled
from nntc._handle import Handle
from nntc._library import CANCELLED, LAST_VALIDATION, CancelToken, ProgressFunction, check, decode, lib

_REPORT_SECONDS = 0.1
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Progress:
    """How far an epoch has come."""

    __module__ = "nntc"

    epoch: int
    epochs: int
    step: int
    steps: int
    samples: int
    metrics: dict[str, float]

    @property
    def ends_epoch(self) -> bool:
        return self.step == self.steps


def read_metrics(model: object, evaluation: int) -> dict[str, float]:
    infos = itertools.takewhile(bool, (lib.model_metric(model, evaluation, index) for index in itertools.count()))
    return {decode(info.contents.name): info.contents.value for info in infos}


class _Worker:
    def __init__(self, handle: Handle, cancel: threading.Event | None, takes_one_step: bool) -> None:
        self.results: queue.SimpleQueue[Progress | BaseException | None] = queue.SimpleQueue()
        self._handle = handle
        self._cancel = cancel
        self._takes_one_step = takes_one_step
        self._token = CancelToken()
        self._is_stopped = False
        self._steps_left = 0  # In the epoch of the latest report.

    def run(self) -> None:
        try:
            with self._handle.training_lock:
                if not self._is_stopped:
                    self._train_with_token()
            self.results.put(None)
        except BaseException as error:
            self.results.put(error)

    def stop(self) -> None:
        self._is_stopped = True
        lib.cancel(self._token)
        with self._handle.training_lock:
            pass

    def _train_with_token(self) -> None:
        check(lib.model_set_cancel_token(self._handle.model, self._token))
        try:
            self._train()
        finally:
            lib.model_set_cancel_token(self._handle.model, None)

    def _train(self) -> None:
        """Reports only some steps, among them each epoch's last. A report waits for the GIL, which can take far longer
        than a small model's step."""
        model, on_step = self._handle.model, ProgressFunction(self._on_step)
        stride = 1
        while True:
            start = time.monotonic()
            unreported = min(stride, self._steps_left) - 1
            if unreported > 0:
                self._take_steps(unreported, ProgressFunction())
            self._take_steps(1, on_step)
            if self._takes_one_step or lib.model_run_info(model).contents.is_finished:
                return
            if time.monotonic() - start > _REPORT_SECONDS:
                stride = max(stride // 2, 1)
            elif unreported + 1 == stride:
                stride *= 2

    def _take_steps(self, count: int, on_step: object) -> None:
        if self._cancel and self._cancel.is_set():
            lib.cancel(self._token)
        status = lib.model_train_steps(self._handle.model, count, on_step, None)
        if status == CANCELLED:
            raise Cancelled(decode(lib.last_error()))
        check(status)

    def _on_step(self, _: object, pointer: Any) -> bool:
        now = pointer.contents
        validation = read_metrics(self._handle.model, LAST_VALIDATION) if now.validation else {}
        metrics = {"loss": now.loss} | {f"val_{name}": value for name, value in validation.items()}
        self._steps_left = now.epoch_steps - now.epoch_step
        self.results.put(Progress(now.epoch, now.epochs, now.epoch_step, now.epoch_steps, now.samples, metrics))
        return True


def train(
    handle: Handle,
    on_report: Callable[[Progress], None],
    on_step: Callable[[Progress], object] | None,
    cancel: threading.Event | None,
) -> None:
    """Continues the run to its end. It pauses for on_step, which may so call the model."""
    if not on_step:
        _follow(_Worker(handle, cancel, takes_one_step=False), handle, on_report)
        return
    while True:
        reports: list[Progress] = []
        _follow(_Worker(handle, cancel, takes_one_step=True), handle, reports.append)
        was_last = lib.model_run_info(handle.model).contents.is_finished
        for report in reports:
            on_report(report)
            with handle.lend():
                on_step(report)
        if was_last:
            return


def _follow(worker: _Worker, handle: Handle, on_report: Callable[[Progress], None]) -> None:
    """Runs the worker. Any exception, such as KeyboardInterrupt, first stops it between two steps."""
    try:
        threading.Thread(target=worker.run, name="nntc training", daemon=True).start()
        while isinstance(result := wait_for(worker.results), Progress):
            handle.give_warnings()
            on_report(result)
    except BaseException:
        worker.stop()
        raise
    if result:
        raise result


def wait_for(results: queue.SimpleQueue[_Result]) -> _Result:
    """Wakes now and then, since a signal that another thread has received does not end the wait."""
    while True:
        try:
            return results.get(timeout=_REPORT_SECONDS)
        except queue.Empty:  # noqa: PERF203
            continue
