"""Sends requests to the apps that a server runs."""

import http.client
import itertools
import json
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import figures
import programs
import servers
from servers import Server

FAILED_RUNS_MAX = 3
WARM_UP_SECONDS = 2
CONNECTIONS = 32
# Of the rate that was asked for.
HELD_SHARE_MIN = 0.95
FORM = "Content-Type: application/x-www-form-urlencoded"
HOST = "app.localhost"
RUN_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Work:
    """One request, made again and again."""

    path: str = "/"
    host: str = HOST
    # With this it is a POST.
    form: str = ""
    # For wrk, in place of the rest.
    script: str = ""
    needs_greetings: bool = False


HOME = Work()
SIGN = Work("/sign", form="text=" + "x" * 100)
NEWEST_TEN = Work("/greetings", needs_greetings=True)
MIXED = Work(script="mixed.lua", needs_greetings=True)


def get(server: Server, path: str, host: str = HOST) -> bytes:
    connection = http.client.HTTPConnection(server.address)
    connection.request("GET", path, headers={"Host": host})
    response = connection.getresponse()
    if response.status != 200:
        raise SystemExit(f"{path} answered {response.status}")
    return response.read()


def wrk(server: Server, work: Work, seconds: int, connections: int = CONNECTIONS) -> list[str]:
    command = [programs.from_apt("wrk"), "-t1", f"-c{connections}", f"-d{seconds}s", "-H", f"Host: {work.host}"]
    script = "post.lua" if work.form else work.script
    command += ["-s", str(Path(__file__).with_name(script))] if script else []
    return [*command, f"http://{server.address}{work.path}", *(["--", work.form] if work.form else [])]


def requests_per_second(
    server: Server, work: Work = HOME, seconds: int = figures.SECONDS, *, is_pinned: bool = True
) -> float:
    """A run with any error does not count, and is made again."""
    pinning = ["taskset", "-c", servers.CLIENT_CORE] if is_pinned else []
    for _ in range(FAILED_RUNS_MAX):
        report = subprocess.check_output([*pinning, *wrk(server, work, seconds)], text=True)
        rate = re.search(r"Requests/sec:\s*([\d.]+)", report)
        if rate and float(rate[1]) > 0 and "Non-2xx" not in report and "Socket errors" not in report:
            return float(rate[1])
        print(f"A run failed:\n{report}", file=sys.stderr)
    raise SystemExit("too many runs failed")


def at_fresh_app(server: Server, work: Work) -> Work:
    """Run after run would use up one app's allowance of request lines, and then cost less."""
    if not server.deploy_as:
        return work
    app = f"run{next(RUN_NUMBERS)}"
    server.deploy_as(app)
    moved = replace(work, host=f"{app}.localhost")
    if work.needs_greetings:
        requests_per_second(server, replace(SIGN, host=moved.host), seconds=1)
    # Its peers are warm already.
    requests_per_second(server, moved, seconds=1)
    return moved


def p99_milliseconds(server: Server, work: Work, rate: float) -> float:
    """Each request counts from when it was due, so a server that stalls cannot hide those that it held up."""
    command = ["taskset", "-c", servers.CLIENT_CORE, str(programs.oha()), "--no-tui", "--output-format", "json"]
    command += ["-c", str(CONNECTIONS), "-q", f"{rate:.0f}", "-n", f"{rate * figures.SECONDS:.0f}"]
    command += ["--latency-correction", "--disable-compression", "--redirect", "0", "--host", work.host]
    command += ["-m", "POST", "-H", FORM, "-d", work.form] if work.form else []
    for _ in range(FAILED_RUNS_MAX):
        report = json.loads(subprocess.check_output([*command, f"http://{server.address}{work.path}"]))
        if not report["errorDistribution"] and all(int(status) < 400 for status in report["statusCodeDistribution"]):
            if (held := report["summary"]["requestsPerSec"]) < HELD_SHARE_MIN * rate:
                print(f"A run held {held:,.0f} of {rate:,.0f} requests a second", file=sys.stderr)
            return 1000 * float(report["latencyPercentiles"]["p99"])
        print(f"A run failed:\n{report}", file=sys.stderr)
    raise SystemExit("too many runs failed")


def rates_in_turns(systems: list[Server], work: Work = HOME, *, is_pinned: bool = True) -> list[list[float]]:
    """Each is suspended outside its turns, so that it pays for its own background work."""

    def measure(server: Server, seconds: int = figures.SECONDS) -> float:
        with servers.turn_of(server, systems):
            return requests_per_second(server, at_fresh_app(server, work), seconds, is_pinned=is_pinned)

    for server in systems:
        measure(server, WARM_UP_SECONDS)
    return figures.in_turns([partial(measure, server) for server in systems])
