"""Sends requests to the app that a server runs."""

import http.client
import re
import subprocess
import sys

import programs
import servers
from servers import Server

FAILED_RUNS_MAX = 3
WARM_UP_SECONDS = 2
HOST = "app.localhost"


def get(server: Server, path: str) -> bytes:
    connection = http.client.HTTPConnection(server.address)
    connection.request("GET", path, headers={"Host": HOST})
    response = connection.getresponse()
    if response.status != 200:
        raise SystemExit(f"{path} answered {response.status}")
    return response.read()


def requests_per_second(
    server: Server, path: str, seconds: int, options: tuple[str, ...], is_pinned: bool = True
) -> float:
    """A run with any error does not count, and is made again."""
    load = (programs.from_apt("wrk"), "-t1", "-c32", f"-d{seconds}s", "-H", f"Host: {HOST}", *options)
    pinning = ["taskset", "-c", servers.CLIENT_CORE] if is_pinned else []
    for _ in range(FAILED_RUNS_MAX):
        report = subprocess.check_output([*pinning, *load, f"http://{server.address}{path}"], text=True)
        rate = re.search(r"Requests/sec:\s*([\d.]+)", report)
        if rate and float(rate[1]) > 0 and "Non-2xx" not in report and "Socket errors" not in report:
            return float(rate[1])
        print(f"A run failed:\n{report}", file=sys.stderr)
    raise SystemExit("too many runs failed")
