"""Requests to apps: beside `wasmtime serve`, workerd and bare hyper, beside a busy neighbour, and on two cores."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import figures
import load
import programs
import servers
from figures import Goal, at_most
from load import Work
from servers import Server

GREETING = b"Hello, world\n"
SHARE_OF_TOP_RATE = 0.8
SPINNING_REQUESTS = 64
# More than any run has time for.
ENDLESS_ROUNDS = 1 << 62
BURN_SECONDS = 0.01
TRIAL_ROUNDS = 200_000_000
WITH_REUSE = ("--max-instance-reuse-count", "1000000", "-O", "pooling-allocator=y")
TUNED = ("-O", "pooling-memory-keep-resident=2097152,pooling-table-keep-resident=524288,pooling-pagemap-scan=auto")


def contest(name: str, work: Work, gale: Server, peers: dict[str, tuple[Server, float]]) -> None:
    """Reports the rate beside that of each peer, with its goal, and then the tail at most of that peer's rate."""
    systems = [gale, *(peer for peer, _ in peers.values())]
    ours, *others = load.rates_in_turns(systems, work)

    def tail(server: Server, rate: float) -> float:
        with servers.turn_of(server, systems):
            return load.p99_milliseconds(server, load.at_fresh_app(server, work), rate)

    for (peer_name, (peer, goal)), theirs in zip(peers.items(), others, strict=True):
        figures.compare(name, ours, peer_name, theirs, Goal(goal))
        rate = SHARE_OF_TOP_RATE * statistics.median(theirs)
        # There is no tail at a rate that Gale is not meant to reach.
        if goal >= 1:
            our_tails, their_tails = figures.in_turns([partial(tail, server, rate) for server in (gale, peer)])
            figures.compare(f"p99 at {figures.rounded(rate)}/s", our_tails, "The same", their_tails, at_most(1), " ms")


def hello() -> None:
    with (
        servers.gale("examples/hello") as gale,
        servers.wasmtime_serve(*WITH_REUSE) as wasmtime,
        servers.workerd("hello") as workerd,
        servers.hyper() as hyper,
    ):
        assert all(load.get(server, "/") == GREETING for server in (gale, wasmtime, workerd, hyper))
        peers = {"`wasmtime serve` with reuse": (wasmtime, 2), "workerd": (workerd, 3), "Bare hyper": (hyper, 0.5)}
        contest("Hello", load.HOME, gale, peers)


def plain() -> None:
    with servers.gale(None) as gale, servers.wasmtime_serve() as usual, servers.wasmtime_serve(*TUNED) as tuned:
        gale.deploy_as = partial(gale.deploy_component, component=programs.component("wasi-hello").read_bytes())
        gale.deploy_as("app")
        assert all(load.get(server, "/") == GREETING for server in (gale, usual, tuned))
        peers = {"`wasmtime serve`": (usual, 1.3), "`wasmtime serve`, tuned": (tuned, 1)}
        contest("A plain component, fresh each time", load.HOME, gale, peers)


def guestbook() -> None:
    with servers.gale("examples/guestbook") as gale, servers.workerd("guestbook") as peer:
        contest("Guestbook, a durable write", load.SIGN, gale, {"workerd": (peer, 5)})
        load.requests_per_second(gale, load.SIGN, seconds=1)
        assert all(len(json.loads(load.get(server, "/greetings"))["greetings"]) == 10 for server in (gale, peer))
        contest("Guestbook, the newest ten", load.NEWEST_TEN, gale, {"workerd": (peer, 4)})
        ours, theirs = load.rates_in_turns([gale, peer], load.MIXED)
        figures.compare("Guestbook, one write in ten requests", ours, "workerd", theirs)


def running_requests(server: Server, app: str) -> int:
    return sum(int(instance["running"]) for instance in json.loads(server.admin(f"/api/v1/apps/{app}/instances")))


@contextmanager
def spinning(server: Server) -> Iterator[None]:
    """Until the client leaves, which ends its requests."""
    work = Work(f"/{ENDLESS_ROUNDS}", host="spinner.localhost")
    command = load.wrk(server, work, 10 * figures.SECONDS, SPINNING_REQUESTS)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
        try:
            servers.wait_until(client, lambda: running_requests(server, "spinner") == SPINNING_REQUESTS)
            yield
            assert running_requests(server, "spinner") == SPINNING_REQUESTS
        finally:
            client.kill()
    servers.wait_for(lambda: running_requests(server, "spinner") == 0)


def neighbour() -> None:
    with servers.gale("examples/hello") as gale:
        gale.deploy("bench/burner", "spinner")

        def alone() -> float:
            return load.requests_per_second(gale, load.at_fresh_app(gale, load.HOME))

        def beside_spinner() -> float:
            work = load.at_fresh_app(gale, load.HOME)
            with spinning(gale):
                return load.requests_per_second(gale, work)

        load.requests_per_second(gale, seconds=load.WARM_UP_SECONDS)
        beside, quiet = figures.in_turns([beside_spinner, alone])
    figures.compare(
        f"Hello beside an app that spins on {SPINNING_REQUESTS} requests", beside, "Alone", quiet, Goal(0.4)
    )


def burning_work(server: Server) -> Work:
    """What takes `bench/burner` its time on this machine."""

    def seconds_for_trial() -> float:
        began = time.monotonic()
        load.get(server, f"/{TRIAL_ROUNDS}")
        return time.monotonic() - began

    return Work(f"/{round(TRIAL_ROUNDS * BURN_SECONDS / min(seconds_for_trial() for _ in range(3)))}")


def cores() -> None:
    both = f"{servers.SERVER_CORE},{servers.CLIENT_CORE}"
    with servers.gale("bench/burner", cores=both) as on_two, servers.gale("bench/burner") as on_one:
        two, one = load.rates_in_turns([on_two, on_one], burning_work(on_one), is_pinned=False)
    figures.compare("10 ms of computing a request, on two cores", two, "On one", one, Goal(1.8))
