"""The ServerApp: it runs a strategy over the clients, and evaluates and saves the model after each round."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg, Strategy

from nntc import _library as c
from nntc._errors import Error
from nntc._files import FilePath
from nntc._model import Model
from nntc._tensors import Arrays
from nntc.flower._grid import Exchange, UpdateGrid
from nntc.flower._options import ModelSource, option

_log = logging.getLogger("flwr")


@dataclass(frozen=True)
class Round:
    """The result of one round."""

    number: int  # From 1.
    exchange: Exchange
    metrics: dict[str, float]  # On the server's own data, if it has any.


def server_app(
    model: FilePath | None = None,
    *,
    save_path: FilePath | None = None,
    weights: FilePath | Sequence[FilePath] = (),
    partial: bool = False,
    strategy: Strategy | None = None,
    rounds: int = 3,
    min_clients: int = 2,
    timeout: float = 3600,
    test_data: Callable[[Context], tuple[Arrays, Arrays]] | None = None,
    max_norm_ratio: float = 100,
    on_round: Callable[[Round, Context], None] | None = None,
    **keywords: Any,
) -> ServerApp:
    """Returns a ServerApp that trains the model with `strategy`, by default FedAvg over all clients.

    It starts from `weights`, if the model file has none, once `min_clients` are connected, and waits for replies for
    `timeout` seconds. After each round it saves the tensors that train to `save_path`, and evaluates on `test_data`, or
    else [test_set] or [valid_set]. Further keywords are those of nntc.Model.
    """
    source = ModelSource(model, weights, partial, keywords)
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        path = option(context, "save-path", save_path)
        if path is None:
            raise Error("the result would be lost; pass save_path, or set save-path in the run's configuration")
        with source.open(context) as opened:
            opened._save(path, None, c.SAVE_TRAINED_ONLY | c.SAVE_DRY_RUN)
            updates = UpdateGrid(grid, opened, max_norm_ratio=max_norm_ratio)
            progress = _Progress(opened, updates, path, test_data(context) if test_data else None)

            def end_round(number: int, arrays: ArrayRecord) -> MetricRecord | None:
                report = progress.end_round(number, arrays)
                if on_round and number:
                    on_round(report, context)
                return MetricRecord(dict(report.metrics)) if report.metrics else None

            _wait_for_clients(grid, option(context, "min-clients", min_clients))
            (strategy or FedAvg(fraction_evaluate=0, min_train_nodes=1, min_available_nodes=1)).start(
                updates,
                updates.initial_arrays(),
                num_rounds=option(context, "rounds", rounds),
                timeout=option(context, "timeout", timeout),
                evaluate_fn=end_round,
            )
            if not progress.has_trained:
                raise Error("no client sent an update that could be used, so nothing was saved")

    return app


def _wait_for_clients(grid: Grid, count: int) -> None:
    """Only the first round waits, so that a client which leaves does not stop the run."""
    while (connected := len(list(grid.get_node_ids()))) < count:
        _log.info("Waiting for %d clients; %d are connected", count, connected)
        time.sleep(1)


@dataclass
class _Progress:
    model: Model
    grid: UpdateGrid
    save_path: FilePath
    test_data: tuple[Arrays, Arrays] | None
    has_trained: bool = False

    def end_round(self, number: int, arrays: ArrayRecord) -> Round:
        exchange, self.grid.exchange = self.grid.exchange, Exchange()
        self.grid.adopt(arrays)
        if exchange.updates:
            self.model.save(self.save_path, trained_only=True)
            self.has_trained = True
        can_evaluate = self.test_data is not None or self.model._has_test_data()
        return Round(number, exchange, self.model.evaluate(*(self.test_data or ())) if can_evaluate else {})
