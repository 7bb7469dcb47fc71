"""Starts each system on one core, on loopback, with its data on the disk of the target folder."""

import getpass
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import programs

SERVER_CORE, CLIENT_CORE = map(str, sorted(os.sched_getaffinity(0))[:2])
START_SECONDS_MAX = 60


@dataclass
class Server:
    address: str
    pid: int
    admin_address: str = ""
    token: str = ""

    def admin(self, path: str, message: object = None) -> bytes:
        """With no message it is a GET."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        body = None if message is None else json.dumps(message).encode()
        request = urllib.request.Request(f"http://{self.admin_address}{path}", body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return bytes(response.read())

    def status_mib(self, field: str) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024

    def peak_mib(self) -> float:
        return self.status_mib("VmHWM")

    def reset_peak_mib(self) -> float:
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        return self.peak_mib()

    def resident_mib(self) -> float:
        """With any children, since a script may stand before the program."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        return self.status_mib("VmRSS") + sum(Server(self.address, int(child)).resident_mib() for child in children)


def give_turn(systems: list[Server], server: Server) -> None:
    """Suspends the other systems, whose collecting and compacting would take from the same core."""
    for system in systems:
        os.killpg(system.pid, signal.SIGCONT if system is server else signal.SIGSTOP)


def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running(
    address: str,
    *command: str | Path,
    is_ready: Callable[[], bool] = lambda: True,
    is_pinned: bool = True,
    is_quiet: bool = False,
) -> Iterator[Server]:
    process = subprocess.Popen(
        ["taskset", "-c", SERVER_CORE, *command] if is_pinned else command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL if is_quiet else None,
        process_group=0,
    )
    try:
        wait_until(process, lambda: is_listening(address) and is_ready())
        yield Server(address, process.pid)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def is_listening(address: str) -> bool:
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def wait_until(process: subprocess.Popen[bytes], condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + START_SECONDS_MAX
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"{process.args!r} did not start")
        time.sleep(0.002)


def data_folder() -> tempfile.TemporaryDirectory[str]:
    # Not /tmp, which may be in memory, where a sync costs nothing.
    return tempfile.TemporaryDirectory(dir=programs.target_folder())


@contextmanager
def gale(app: str | None, is_pinned: bool = True, config: str = "") -> Iterator[Server]:
    address, admin = free_address(), free_address()
    with data_folder() as data:
        token_file, config_file = Path(data) / "admin-token", Path(data) / "gale.toml"
        config_file.write_text(config)
        command = (programs.gale(), "serve", "--data", data, "--listen", address, "--admin-listen", admin)
        settings = ("--api-listen", "0", "--config", config_file)
        with running(address, *command, *settings, is_ready=token_file.exists, is_pinned=is_pinned) as server:
            server.admin_address, server.token = admin, token_file.read_text().strip()
            if app:
                environment = programs.guest_environment() | {
                    "GALE_SERVER": admin,
                    "GALE_TOKEN": server.token,
                }
                deploy = (programs.gale(), "deploy", programs.ROOT / app, "--app", "app")
                outcome = subprocess.run(deploy, env=environment, capture_output=True, text=True, check=False)
                if outcome.returncode != 0:
                    raise SystemExit(outcome.stderr)
            yield server


@contextmanager
def gale_memcache() -> Iterator[Server]:
    address = free_address()
    command = (programs.gale(), "emulator", "--listen", "0", "--memcache-listen", address)
    with running(address, *command, is_quiet=True) as server:
        yield server


@contextmanager
def memcached() -> Iterator[Server]:
    address = free_address()
    host, port = address.split(":")
    # It refuses to run as root unless it is given a user.
    settings = ("--threads", "1", "--memory-limit", "1024", "--user", getpass.getuser())
    with running(address, programs.from_apt("memcached"), "--listen", host, "--port", port, *settings) as server:
        yield server


@contextmanager
def wasmtime_serve() -> Iterator[Server]:
    address = free_address()
    settings = ("--max-instance-reuse-count", "1000000", "-O", "pooling-allocator=y")
    with running(address, programs.wasmtime(), "serve", "--addr", address, *settings, programs.wasi_hello()) as server:
        yield server


@contextmanager
def workerd() -> Iterator[Server]:
    address = free_address()
    with data_folder() as data:
        settings = (f"--socket-addr=http={address}", f"--directory-path=data={data}")
        with running(
            address, programs.workerd(), "serve", programs.ROOT / "bench/workerd/config.capnp", *settings
        ) as server:
            yield server
