"""The ClientApp: each round it takes the server's weights, trains on its own data, and replies with a delta."""

import logging
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

from flwr.app import Context, Message, MetricRecord, RecordDict
from flwr.app import Error as ReplyError
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable, Mod
from flwr.common.constant import ErrorCode

from nntc._errors import Error
from nntc._files import FilePath
from nntc._model import Model
from nntc._tensors import Arrays
from nntc.flower._options import ModelSource, option
from nntc.flower._records import SAMPLES_KEY, only_arrays, pack, read_arrays, replace, unpack, write_arrays

DataLoader = Callable[[Context], tuple[Arrays, Arrays]]

_RESIDUAL_KEY = "nntc.residual"
_log = logging.getLogger("flwr")

# Flower's mods stand between the code that opens the model and the handler that uses it.
_open_model: ContextVar[Model] = ContextVar("model")


class _MismatchError(Exception):
    """The client and the server disagree about the model. The message says nothing of the client's data."""


def client_app(
    model: FilePath | None = None,
    *,
    weights: FilePath | Sequence[FilePath] = (),
    partial: bool = False,
    train_data: DataLoader | None = None,
    test_data: DataLoader | None = None,
    update_dtype: str | None = None,
    mods: Sequence[Mod] = (),
    **keywords: Any,
) -> ClientApp:
    """Returns a ClientApp that trains the model for [Model] epochs in each round.

    `weights` and `partial` go to Model.load, for a base that the model file lacks. The loaders return inputs and
    labels; without them the client uses [train_set], and [test_set] or [valid_set]. `mods` run around training, and
    the delta is quantized to `update_dtype` after them. Further keywords are those of nntc.Model.
    """
    client = _Client(ModelSource(model, weights, partial, keywords), train_data, test_data, update_dtype)
    app = ClientApp()
    app.train(mods=[client.receive_weights, client.send_delta, *mods])(client.train)
    app.evaluate(mods=[client.receive_weights])(client.evaluate)
    return app


@dataclass(frozen=True)
class _Client:
    source: ModelSource
    train_data: DataLoader | None
    test_data: DataLoader | None
    update_dtype: str | None

    def receive_weights(self, message: Message, context: Context, call_next: ClientAppCallable) -> Message:
        """Flower would send an exception's text to the server, and that may quote the data. It stays in the log."""
        try:
            with self.source.open(context, **_keys_for_strategy(message)) as model:
                _open_model.set(model)
                message.content = _apply_weights(model, message.content)
                return call_next(message, context)
        except Exception as error:
            _log.exception("The client failed")
            reason = str(error) if isinstance(error, _MismatchError) else "the client failed; its log has the cause"
            return Message(ReplyError(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, reason), reply_to=message)

    def send_delta(self, message: Message, context: Context, call_next: ClientAppCallable) -> Message:
        """Each message may run in a new process, so the rounding error is kept in the node's state."""
        reply = call_next(message, context)
        if reply.has_error():
            return reply
        model = _open_model.get()
        key, arrays = only_arrays(reply.content)
        write_arrays(model, arrays)
        if _RESIDUAL_KEY in context.state:
            model.apply_updates(unpack(context.state.array_records[_RESIDUAL_KEY]), kind="residual")
        dtype = option(context, "update-dtype", self.update_dtype)
        (metrics,) = reply.content.metric_records.values()
        try:
            delta = model.take_update(dtype=dtype, samples=cast(int, metrics[SAMPLES_KEY]))
        except Error as error:
            raise _MismatchError(error) from error
        context.state.pop(_RESIDUAL_KEY, None)
        if dtype not in (None, "fp32"):
            context.state[_RESIDUAL_KEY] = pack(model.take_update(kind="residual"))
        reply.content = replace(reply.content, key, pack(delta))
        return reply

    def train(self, message: Message, context: Context) -> Message:
        model = _open_model.get()
        history = model.fit(*(self.train_data(context) if self.train_data else ()), verbose=False)
        metrics = MetricRecord({SAMPLES_KEY: model.round_samples // len(history), "train_loss": history[-1]["loss"]})
        key, _ = only_arrays(message.content)
        return Message(RecordDict({key: read_arrays(model), "metrics": metrics}), reply_to=message)

    def evaluate(self, message: Message, context: Context) -> Message:
        samples, metrics = _open_model.get()._evaluate(*(self.test_data(context) if self.test_data else (None, None)))
        return Message(RecordDict({"metrics": MetricRecord({SAMPLES_KEY: samples, **metrics})}), reply_to=message)


def _keys_for_strategy(message: Message) -> dict[str, Any]:
    """FedProx's proximal term pulls the weights toward those that the round began with."""
    for config in message.content.config_records.values():
        if "proximal-mu" in config:
            return {"pull_to_base": config["proximal-mu"]}
    return {}


def _apply_weights(model: Model, content: RecordDict) -> RecordDict:
    """Returns the content with float arrays in place of the update, as mods expect it."""
    try:
        key, record = only_arrays(content)
        model.apply_updates(unpack(record), kind="weights")
    except Error as error:
        raise _MismatchError(error) from error
    return replace(content, key, read_arrays(model))
