"""Measures Gale beside its peers. docs/performance.md gives the method."""

import json
import re
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import figures
import programs
import servers
from bigtable import bigtable
from cluster import cluster
from jobs import jobs
from load import WARM_UP_SECONDS, get, requests_per_second
from scaling import placement, scaling
from servers import Server
from tasks_and_blobs import blobs, tasks
from telemetry import telemetry

IDLE_MIB_MAX = 60


def compare(
    work: str, gale: Server, peer: Server, peer_name: str, path: str, goal: float | None, *options: str
) -> None:
    for server in (gale, peer):
        requests_per_second(server, path, WARM_UP_SECONDS, options)
    measurements = [partial(requests_per_second, server, path, figures.SECONDS, options) for server in (gale, peer)]
    ours, theirs = figures.in_turns(measurements)
    figures.report_rates(work, ours, peer_name, theirs, goal)


def hello() -> None:
    with servers.gale("examples/hello") as gale, servers.wasmtime_serve() as peer:
        assert get(gale, "/") == get(peer, "/") == b"Hello, world\n"
        compare("hello", gale, peer, "wasmtime serve with reuse", "/", 1.5)


def guestbook() -> None:
    with servers.gale("examples/guestbook") as gale, servers.workerd() as peer:
        compare("guestbook writes", gale, peer, "workerd", "/sign", 2, "-s", str(programs.ROOT / "bench/sign.lua"))
        assert all(len(json.loads(get(server, "/greetings"))["greetings"]) == 10 for server in (gale, peer))
        compare("guestbook reads", gale, peer, "workerd", "/greetings", 2)
        compare("guestbook mixed", gale, peer, "workerd", "/", None, "-s", str(programs.ROOT / "bench/mixed.lua"))


def idle() -> None:
    with servers.gale(None) as empty, servers.gale("examples/guestbook") as gale, servers.workerd() as peer:
        for server in (gale, peer):
            json.loads(get(server, "/greetings"))
        ours, theirs = gale.resident_mib(), peer.resident_mib()
        print(
            f"idle: Gale {empty.resident_mib():.0f} MiB empty and {ours:.0f} MiB with the guestbook loaded,",
            f"workerd {theirs:.0f} MiB: {ours / theirs:.2f} times",
            f"(goal {IDLE_MIB_MAX} MiB: {figures.verdict(ours < IDLE_MIB_MAX)})",
        )


def cache_operations_per_second(server: Server, seconds: int) -> float:
    load = (programs.from_apt("memcaslap", "libmemcached-tools"), "-T1", "-c32", "-X100", f"-t{seconds}s")
    report = subprocess.check_output(["taskset", "-c", servers.CLIENT_CORE, *load, "-s", server.address], text=True)
    rate = re.search(r"TPS: (\d+)", report)
    # Misses cost less than hits, and a refusal less than either.
    if not rate or "get_misses: 0\n" not in report or "cmd_get: 0\n" in report or "ERROR" in report:
        raise SystemExit(f"A run failed:\n{report}")
    return float(rate[1])


def memcache() -> None:
    with servers.gale_memcache() as gale, servers.memcached() as peer:
        for server in (gale, peer):
            cache_operations_per_second(server, WARM_UP_SECONDS)
        measurements = [partial(cache_operations_per_second, server, figures.SECONDS) for server in (gale, peer)]
        ours, theirs = figures.in_turns(measurements)
        figures.report_rates("memcaslap", ours, "memcached", theirs, 0.8)
    with servers.gale("bench/cache-get") as gale, servers.gale("examples/hello") as peer:
        assert get(gale, "/") == get(peer, "/")
        compare("a request with one cache get", gale, peer, "hello", "/", 0.8)


def datastore() -> None:
    programs.output_of("cargo", "build", "-q", "--release", "--workspace", "--bin", "datastore-load")
    subprocess.run(["scripts/on-loopback", sys.executable, "bench/datastore.py"], cwd=programs.ROOT, check=True)


BENCHMARKS: dict[str, Callable[[], None]] = {
    each.__name__: each
    for each in (
        *(hello, telemetry, guestbook, idle, memcache, tasks, blobs),
        *(cluster, scaling, placement, jobs, datastore, bigtable),
    )
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(BENCHMARKS)
    if not set(chosen) <= set(BENCHMARKS):
        raise SystemExit(f"ONLY must be one of: {', '.join(BENCHMARKS)}")
    for name in chosen:
        BENCHMARKS[name]()
