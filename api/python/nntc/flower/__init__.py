"""Federated learning on Flower, for any model file. It needs the package's extra `flower`."""

from nntc.flower._client import client_app
from nntc.flower._grid import Exchange, UpdateGrid
from nntc.flower._server import Round, server_app

__all__ = ["Exchange", "Round", "UpdateGrid", "client_app", "server_app"]
