"""Converts between a model's tensors and Flower's records.

Strategies and mods work on records of float arrays. Only between the client's last mod and the server's grid does a
record hold an update instead.
"""

import numpy as np
from flwr.app import Array, ArrayRecord, RecordDict

from nntc._errors import Error
from nntc._model import Model
from nntc._weights import non_negative_weights

SAMPLES_KEY = "num-examples"
_UPDATE = "nntc.update"


def pack(update: bytes) -> ArrayRecord:
    return ArrayRecord({_UPDATE: Array(dtype="uint8", shape=(len(update),), stype=_UPDATE, data=update)})


def unpack(record: ArrayRecord) -> bytes:
    if list(record) != [_UPDATE]:
        raise Error("it holds no update; use nntc.flower.client_app together with server_app or UpdateGrid")
    update: bytes = record[_UPDATE].data
    return update


def only_arrays(content: RecordDict) -> tuple[str, ArrayRecord]:
    """Returns the key and the value of a message's one ArrayRecord."""
    if len(content.array_records) != 1:
        raise Error(f"a message must hold one ArrayRecord, not {len(content.array_records)}")
    ((key, record),) = content.array_records.items()
    return key, record


def replace(content: RecordDict, key: str, record: ArrayRecord) -> RecordDict:
    """Returns a copy, since strategies give all their messages the same content."""
    return RecordDict({**content, key: record})


def read_arrays(model: Model) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in model.weights(trained_only=True).items()})


def write_arrays(model: Model, record: ArrayRecord) -> None:
    """Noise or a server's optimizer can take a running variance below zero. Such an element keeps its value."""
    arrays = {name: array.numpy() for name, array in record.items()}
    with model._handle.use() as handle:
        variances = non_negative_weights(handle)
    for name in variances.keys() & arrays.keys():
        arrays[name] = np.where(arrays[name] < 0, variances[name], arrays[name])
    model.set_weights(arrays)
