"""What idle apps cost a node, and what the first request to one costs its client."""

import json
import socket
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import figures
import load
import programs
import servers
from figures import at_most
from servers import Server

IDLE_MIB_MAX = 60
WOKEN_APPS = 10
WARM_REQUESTS = 200
# Long enough for what one app's start sets off to be over before the next.
QUIET_SECONDS = 0.3
CROWD = 10_000
CHECKED_OF_CROWD = 100
DEPLOYS_AT_ONCE = 3
# By then a node has done the chores of its start.
SETTLE_SECONDS = 20
WATCH_SECONDS, WATCHES = 10, 3
# No more than an empty node, but for the noise.
CPU_OVER_EMPTY_MAX = 1.1


def idle() -> None:
    with servers.gale(None) as empty, servers.gale("examples/guestbook") as gale, servers.workerd("guestbook") as peer:
        for server in (gale, peer):
            json.loads(load.get(server, "/greetings"))
        figures.state("Memory with no app", [empty.resident_mib()], " MiB")
        figures.state("Memory with the guestbook loaded", [gale.resident_mib()], " MiB", at_most(IDLE_MIB_MAX))
        figures.compare("The same", [gale.resident_mib()], "workerd", [peer.resident_mib()], unit=" MiB")


def greeting_of(number: int) -> bytes:
    return b"Hello, %05d\n" % number


def deploy_variants(data: Path, guest: str, count: int) -> None:
    """Each has a greeting of its own, so no two share their code."""
    original = programs.component(guest).read_bytes()
    assert original.count(b"Hello, world\n") == 1
    with servers.gale_in(data, cores=None) as gale, ThreadPoolExecutor(DEPLOYS_AT_ONCE) as pool:

        def deploy(number: int) -> None:
            gale.deploy_component(f"app{number}", original.replace(b"Hello, world\n", greeting_of(number)))

        list(pool.map(deploy, range(count)))


def microseconds_for_request(connection: socket.socket, number: int) -> float:
    """On a bare socket, since a slow client would flatter the first request."""
    request, greeting = b"GET / HTTP/1.1\r\nHost: app%d.localhost\r\n\r\n" % number, greeting_of(number)
    began = time.perf_counter()
    connection.send(request)
    response = connection.recv(4096)
    seconds = time.perf_counter() - began
    assert response.endswith(greeting), response
    return 1e6 * seconds


def first_and_warm(data: Path) -> tuple[float, float, float]:
    """After a restart every app is idle. The first of them shows only that the node is ready."""
    firsts, warms, lone = [], [], []
    with servers.gale_in(data) as gale, servers.on_client_core(), servers.connection_to(gale) as connection:
        for number in range(WOKEN_APPS + 1):
            time.sleep(QUIET_SECONDS)
            firsts.append(microseconds_for_request(connection, number))
            warms += [microseconds_for_request(connection, number) for _ in range(WARM_REQUESTS)]
            time.sleep(QUIET_SECONDS)
            lone.append(microseconds_for_request(connection, number))
    return statistics.median(firsts[1:]), statistics.median(warms), statistics.median(lone)


def waking() -> None:
    with servers.data_folder() as name:
        deploy_variants(Path(name), "hello", WOKEN_APPS + 1)
        runs = [first_and_warm(Path(name)) for _ in range(figures.RUNS)]
    firsts, warms, lone = map(list, zip(*runs, strict=True))
    figures.compare("The first request to an idle app", firsts, "A warm one, among many", warms, at_most(20), " µs")
    figures.compare("The same", firsts, "A warm one, after the same pause", lone, unit=" µs")


def seconds_to_restart(data: Path) -> float:
    began = time.monotonic()
    with servers.gale_in(data):
        return time.monotonic() - began


def milliseconds_of_cpu(nodes: tuple[Server, Server], seconds: int) -> list[float]:
    before = [node.cpu_seconds() for node in nodes]
    time.sleep(seconds)
    return [1000 * (node.cpu_seconds() - was) for node, was in zip(nodes, before, strict=True)]


def crowd() -> None:
    with servers.data_folder() as full_name, servers.data_folder() as empty_name:
        full, empty = Path(full_name), Path(empty_name)
        deploy_variants(full, "tiny", CROWD)
        deploy_variants(empty, "tiny", 0)
        restarts, empty_restarts = figures.in_turns([partial(seconds_to_restart, data) for data in (full, empty)])
        with servers.gale_in(empty) as empty_node, servers.gale_in(full) as full_node:
            nodes = full_node, empty_node
            chores, empty_chores = milliseconds_of_cpu(nodes, SETTLE_SECONDS)
            watches = [milliseconds_of_cpu(nodes, WATCH_SECONDS) for _ in range(WATCHES)]
            busy, empty_busy = ([used / WATCH_SECONDS for used in each] for each in zip(*watches, strict=True))
            kib_each = 1024 * (nodes[0].resident_mib() - nodes[1].resident_mib()) / CROWD
            for number in range(0, CROWD, CROWD // CHECKED_OF_CROWD):
                assert load.get(nodes[0], "/", f"app{number}.localhost") == greeting_of(number)
    figures.state(f"{CROWD:,} idle apps, the memory of each", [kib_each], " KiB", at_most(20))
    figures.compare("Their node's CPU", busy, "An empty node", empty_busy, at_most(CPU_OVER_EMPTY_MAX), " ms/s")
    figures.compare("Its chores at the start, and each hour", [chores], "An empty node", [empty_chores], unit=" ms")
    allowed = [2 * seconds + 1 for seconds in empty_restarts]
    figures.compare("Their node's restart", restarts, "Twice an empty node's, and 1 s", allowed, at_most(1), " s")
