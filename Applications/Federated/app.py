"""The ClientApp and the ServerApp. pyproject.toml and each node's configuration name the model and the data."""

import json
from dataclasses import asdict
from pathlib import Path

from flwr.app import Context

import nntc.flower


def append_to_history(report: nntc.flower.Round, context: Context) -> None:
    with Path(str(context.run_config["history-path"])).open("a") as history:
        print(json.dumps(asdict(report)), file=history)


client = nntc.flower.client_app()
server = nntc.flower.server_app(on_round=append_to_history)
