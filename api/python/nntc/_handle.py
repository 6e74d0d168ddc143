"""Owns a model of the library: its lifetime, the turns that threads take at it, and its warnings."""

import ctypes
import inspect
import threading
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager

from nntc._errors import Error, ModelWarning
from nntc._library import LogFunction, check, decode, lib

# It runs no Python code. If it did, Ctrl-C could be raised inside it, and ctypes would discard that.
_append_to_list = LogFunction(list.append)


def _destroy(model: ctypes.c_void_p, context: ctypes.c_void_p, *borrowed: object) -> None:
    """Takes what the library has borrowed as arguments, so that it lives this long."""
    lib.model_destroy(model)
    lib.context_destroy(context)


def _warn(message: str) -> None:
    """Attributes the warning to the caller's line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("nntc", "contextlib"):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, ModelWarning, stacklevel=level)


class Handle:
    def __init__(self) -> None:
        self.model = ctypes.c_void_p()
        self.samples: dict[int, list[object]] = {}  # What holds the inputs and labels of each split.
        self.training_lock = threading.Lock()  # A worker thread holds it, and may outlast an interrupted call.
        self._lock = threading.RLock()
        self._is_busy = False
        self._messages: list[bytes] = []

        context = ctypes.c_void_p()
        check(lib.context_create(None, context))
        self._destroy = weakref.finalize(self, _destroy, self.model, context, self.samples, self._messages)
        self._destroy.atexit = False  # At exit, another thread may still be using the model.
        check(lib.context_set_log(context, _append_to_list, self._messages))
        check(lib.model_create(context, self.model))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            if self._is_busy:
                raise Error("the model is in the middle of a call on this thread")
            try:
                self._is_busy = True
                with self.training_lock:
                    pass
                yield
            finally:
                self._is_busy = False

    @contextmanager
    def use(self) -> Iterator[ctypes.c_void_p]:
        """Waits until no other thread uses the model, and afterwards gives the library's warnings."""
        with self._turn():
            if not self._destroy.alive:
                raise Error("the model is closed")
            try:
                yield self.model
            finally:
                self.give_warnings()

    @contextmanager
    def use_with(self, other: "Handle") -> Iterator[None]:
        """Uses both. It holds neither while it waits, since the thread that has one may need the other to finish."""
        awaited, tried = other, self
        while True:
            with awaited._lock:
                if tried._lock.acquire(blocking=False):
                    try:
                        with self.use(), other.use():
                            yield
                    finally:
                        tried._lock.release()
                    return
            awaited, tried = tried, awaited

    @contextmanager
    def lend(self) -> Iterator[None]:
        """Lets the application's code call the model in the middle of this thread's turn, while nothing else does."""
        try:
            self._is_busy = False
            yield
        finally:
            self._is_busy = True
        if not self._destroy.alive:
            raise Error("the model is closed")

    def give_warnings(self) -> None:
        while self._messages:
            _warn(decode(self._messages.pop(0)))

    def close(self) -> None:
        with self._turn():
            self._destroy()
            self.samples.clear()
