"""The memcached protocol beside memcached, and what a cache get costs a request."""

import re
import subprocess
from functools import partial

import figures
import load
import programs
import servers
from figures import Goal
from servers import Server


def operations_per_second(server: Server, seconds: int) -> float:
    command = (programs.from_apt("memcaslap", "libmemcached-tools"), "-T1", "-c32", "-X100", f"-t{seconds}s")
    report = subprocess.check_output(["taskset", "-c", servers.CLIENT_CORE, *command, "-s", server.address], text=True)
    rate = re.search(r"TPS: (\d+)", report)
    # Misses cost less than hits, and a refusal less than either.
    if not rate or "get_misses: 0\n" not in report or "cmd_get: 0\n" in report or "ERROR" in report:
        raise SystemExit(f"A run failed:\n{report}")
    return float(rate[1])


def memcache() -> None:
    with servers.gale_memcache() as gale, servers.memcached() as peer:
        for server in (gale, peer):
            operations_per_second(server, load.WARM_UP_SECONDS)
        measurements = [partial(operations_per_second, server, figures.SECONDS) for server in (gale, peer)]
        ours, theirs = figures.in_turns(measurements)
        figures.compare("The memcached protocol", ours, "memcached", theirs, Goal(1))
    with servers.gale("bench/cache-get") as gale, servers.gale("examples/hello") as peer:
        assert load.get(gale, "/") == load.get(peer, "/")
        ours, theirs = load.rates_in_turns([gale, peer])
        figures.compare("A request with one cache get", ours, "Gale's hello", theirs, Goal(0.8))
