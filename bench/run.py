"""Measures Gale beside its peers, and prints one table. docs/performance.md gives the method."""

import subprocess
import sys
from collections.abc import Callable

import figures
import programs
from bigtable import bigtable
from cluster import cluster
from growth import growth
from idle import crowd, idle, waking
from jobs import jobs
from memcache import memcache
from scaling import placement, scaling
from tasks_and_blobs import blobs, tasks
from telemetry import telemetry
from web import cores, guestbook, hello, neighbour, plain


def datastore() -> None:
    subprocess.run(["scripts/on-loopback", sys.executable, "bench/datastore.py"], cwd=programs.ROOT, check=True)


BENCHMARKS: dict[str, Callable[[], None]] = {
    each.__name__: each
    for each in (
        *(hello, plain, guestbook, bigtable, memcache, waking, crowd, neighbour, growth, cores),
        *(telemetry, idle, datastore, tasks, blobs, cluster, scaling, placement, jobs),
    )
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(BENCHMARKS)
    if not set(chosen) <= set(BENCHMARKS):
        raise SystemExit(f"ONLY takes any of: {' '.join(BENCHMARKS)}")
    figures.print_head()
    for name in chosen:
        BENCHMARKS[name]()
