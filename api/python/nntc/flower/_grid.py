"""The server's side of the exchange: a strategy's arrays go out as an update, and only sound deltas come back."""

import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Message, MessageType, RecordDict
from flwr.app import Error as ReplyError
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from nntc._errors import Error
from nntc._federated import UpdateInfo
from nntc._model import Model
from nntc.flower._records import SAMPLES_KEY, only_arrays, pack, read_arrays, replace, unpack, write_arrays


@dataclass
class Exchange:
    """What has passed between the server and its clients. The bytes are those of the updates."""

    clients: int = 0  # That were asked to train.
    updates: int = 0  # That were accepted.
    bytes_sent: int = 0
    bytes_received: int = 0
    errors: dict[int, str] = field(default_factory=dict)  # By node. One that never replied has none.


@dataclass(frozen=True)
class _Request:
    message: Message
    weights: bytes

    @property
    def is_training(self) -> bool:
        return bool(self.message.metadata.message_type.partition(".")[0] == MessageType.TRAIN)


class UpdateGrid(Grid):
    """Wraps a ServerApp's grid, so that any strategy can train `model` with the clients of `client_app`.

    The strategy sees float arrays by name, and an error in place of each reply that is refused. A delta is also
    refused if its norm is more than `max_norm_ratio` times the median, after allowing for more samples.
    """

    def __init__(self, grid: Grid, model: Model, *, max_norm_ratio: float = 100) -> None:
        self.exchange = Exchange()
        self._grid = grid
        self._model = model
        self._max_norm_ratio = max_norm_ratio
        self._pending: dict[str, _Request] = {}  # By message id.

    def initial_arrays(self) -> ArrayRecord:
        """Returns the model's tensors that train, for a strategy's `start`."""
        return read_arrays(self._model)

    def adopt(self, arrays: ArrayRecord) -> None:
        """Gives a strategy's arrays to the model, which until then may hold those of any client."""
        write_arrays(self._model, arrays)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        messages = list(messages)
        requests = self._pack(messages)
        replies = list(self._grid.send_and_receive(messages, timeout=timeout))
        return self._unpack(replies, _by_id(requests))

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        messages = list(messages)
        requests = self._pack(messages)
        ids = list(self._grid.push_messages(messages))
        self._pending.update(_by_id(requests))
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return self._unpack(list(self._grid.pull_messages(message_ids)), self._pending)

    def set_run(self, run: Any) -> None:
        self._grid.set_run(run)

    @property
    def run(self) -> Any:
        return self._grid.run

    def create_message(self, *arguments: Any, **keywords: Any) -> Message:
        return self._grid.create_message(*arguments, **keywords)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._grid.get_node_ids())

    def get_nodes(self) -> Iterable[Any]:
        return list(self._grid.get_nodes())

    def _pack(self, messages: list[Message]) -> list[_Request]:
        """Messages without arrays, such as queries, pass as they are."""
        requests: list[_Request] = []
        packed_arrays, weights = None, b""
        for message in messages:
            if not message.content.array_records:
                continue
            key, arrays = only_arrays(message.content)
            if arrays is not packed_arrays:
                self.adopt(arrays)
                packed_arrays, weights = arrays, self._model.take_update(kind="weights")
            message.content = replace(message.content, key, pack(weights))
            requests.append(_Request(message, weights))
            self.exchange.clients += requests[-1].is_training
            self.exchange.bytes_sent += len(weights)
        return requests

    def _unpack(self, replies: list[Message], requests: dict[str, _Request]) -> list[Message]:
        answered = [requests.pop(reply.metadata.reply_to_message_id, None) for reply in replies]
        errors: dict[int, str] = {}  # By index.
        deltas: dict[int, UpdateInfo] = {}
        layouts: dict[int, tuple[Any, ...]] = {}
        for index, (reply, request) in enumerate(zip(replies, answered, strict=True)):
            if request is None:
                continue
            try:
                if reply.has_error():
                    raise Error(reply.error.reason)
                layout = _check_metrics(reply.content)
                if request.is_training:
                    deltas[index] = self._unpack_delta(reply, request)
                layouts[index] = (layout, tuple(reply.content.array_records))
            except Error as error:
                errors[index] = str(error)
        errors |= _find_odd_layouts(layouts) | _find_outliers(deltas, self._max_norm_ratio)

        self.exchange.updates += len(deltas.keys() - errors.keys())
        for index, request in enumerate(answered):
            if request is None or index not in errors:
                continue
            self.exchange.errors[request.message.metadata.dst_node_id] = errors[index]
            if not replies[index].has_error():
                replies[index] = Message(ReplyError(ErrorCode.UNKNOWN, errors[index]), reply_to=request.message)
        return replies

    def _unpack_delta(self, reply: Message, request: _Request) -> UpdateInfo:
        key, record = only_arrays(reply.content)
        delta = unpack(record)
        self.exchange.bytes_received += len(delta)
        self._model.apply_updates(request.weights, kind="weights")
        info = self._model.check_update(delta)
        (metrics,) = reply.content.metric_records.values()
        if metrics[SAMPLES_KEY] != info.samples:
            raise Error(f"its {SAMPLES_KEY} is not the count of samples in its update")
        self._model.apply_updates(delta)
        reply.content = replace(reply.content, key, read_arrays(self._model))
        return info


def _by_id(requests: list[_Request]) -> dict[str, _Request]:
    """A message has its id once it has been pushed."""
    return {request.message.metadata.message_id: request for request in requests}


def _check_metrics(content: RecordDict) -> tuple[Any, ...]:
    """Returns the names and shapes of a reply's metrics."""
    if len(content.metric_records) != 1:
        raise Error(f"a reply must hold one MetricRecord, not {len(content.metric_records)}")
    ((key, metrics),) = content.metric_records.items()
    samples = metrics.get(SAMPLES_KEY)
    if not isinstance(samples, int) or samples <= 0:
        raise Error(f"its {SAMPLES_KEY} is not a count above 0")
    for name, value in metrics.items():
        if not np.isfinite(value).all():
            raise Error(f"its metric '{name:.80}' is not finite")
    return key, *sorted((name, np.shape(value)) for name, value in metrics.items())


def _find_odd_layouts(layouts: dict[int, tuple[Any, ...]]) -> dict[int, str]:
    """Flower's strategies stop the run if replies differ in their keys."""
    usual = [layout for layout, _ in Counter(layouts.values()).most_common(1)]
    return {index: "its keys differ from the other replies'" for index, each in layouts.items() if each not in usual}


def _find_outliers(deltas: dict[int, UpdateInfo], max_ratio: float) -> dict[int, str]:
    """A client that has diverged sends finite values, but enough to spoil any average."""
    norm = statistics.median_low([info.norm for info in deltas.values() if info.norm] or [0])
    samples = statistics.median_low([info.samples for info in deltas.values()] or [1])
    return {
        index: f"its update has a norm of {info.norm:.3g}, where the median is {norm:.3g}"
        for index, info in deltas.items()
        if info.norm > max_ratio * norm * max(1, info.samples / samples)
    }
