"""Runs a Flower SuperLink and SuperNodes on this machine's loopback interface, and stops all of their processes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import psutil

HOST = "127.0.0.1"
START_SECONDS = 120
SIGNAL_SECONDS = 10

Config = Mapping[str, str | int | float | Path]


class FederationError(Exception):
    pass


class Federation:
    """Keeps Flower's settings and each process's log in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._port = _free_port()
        connection = f'[superlink.loopback]\naddress = "{HOST}:{self._port}"\ninsecure = true\n'
        (folder / "config.toml").write_text(f'[superlink]\ndefault = "loopback"\n{connection}')
        # A proxy would take the traffic off this machine.
        self._environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self._environment |= {
            "FLWR_HOME": str(folder),
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
        }

    def __enter__(self) -> "Federation":
        return self

    def __exit__(self, *exception: object) -> None:
        for name in list(self.processes):
            self.kill(name)

    def start_superlink(self) -> None:
        address = ["--host", HOST, "--port", str(self._port)]
        self._start(
            "superlink", "flower-superlink", "--insecure", "--disable-runtime-dependency-installation", *address
        )
        deadline = time.monotonic() + START_SECONDS
        while not _is_listening(self._port):
            if self.processes["superlink"].poll() is not None or time.monotonic() > deadline:
                raise self.failure("superlink", "the SuperLink did not start")
            time.sleep(0.1)

    def start_supernode(self, name: str, config: Config) -> None:
        address = ["--superlink", f"{HOST}:{self._port}", "--host", HOST, "--port", str(_free_port())]
        self._start(name, "flower-supernode", "--insecure", *address, "--node-config", self._write_config(name, config))

    def run(self, app: Path, config: Config) -> Iterator[None]:
        """Submits the app, and yields now and then until its run is over."""
        self._start("run", "flwr", "run", str(app), "loopback", "--stream", "-c", self._write_config("run", config))
        while self.processes["run"].poll() is None:
            if self.processes["superlink"].poll() is not None:
                raise self.failure("superlink", "the SuperLink stopped")
            yield
            time.sleep(0.2)
        yield

    def kill(self, name: str) -> None:
        """Stops each process before listing its children, so that it cannot start one that would be missed."""
        process = self.processes.pop(name)
        family = [psutil.Process(process.pid)] if process.poll() is None else []
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.suspend()
                _wait_until_halted(member, psutil.STATUS_STOPPED)
                family.extend(member.children())
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
                _wait_until_halted(member, psutil.STATUS_DEAD)
        process.wait()

    def failure(self, name: str, what: str) -> FederationError:
        lines = (self.folder / f"{name}.log").read_text(errors="replace").splitlines()
        return FederationError("\n".join([f"{what}; its log ends with:", *lines[-30:]]))

    def _start(self, name: str, *command: str) -> None:
        """Its own session keeps Ctrl-C from it, so that its children can still be found afterwards."""
        with (self.folder / f"{name}.log").open("wb") as log:
            self.processes[name] = subprocess.Popen(
                command, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )

    def _write_config(self, name: str, config: Config) -> str:
        path = self.folder / f"{name}.toml"
        lines = (f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}\n" for key, value in config.items())
        path.write_text("".join(lines), encoding="utf-8")
        return str(path)


def _wait_until_halted(process: psutil.Process, status: str) -> None:
    """A signal takes effect only once its process runs again. One that has ended may stay a zombie."""
    deadline = time.monotonic() + SIGNAL_SECONDS
    while process.status() not in (status, psutil.STATUS_ZOMBIE) and time.monotonic() < deadline:
        time.sleep(0.01)


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return int(server.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
