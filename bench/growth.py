"""The guestbook with many greetings beside one with few."""

import os
import shutil
import time
from functools import partial
from pathlib import Path

import figures
import load
import servers
from load import Work
from servers import Server

FEW, MANY = 100_000, 10_000_000
GREETINGS_PER_REQUEST = 50_000
# Long enough to take in flushes and merges.
SECONDS = 10
RUNS = 3
# The largest default cache, and half as much again.
PEAK_MIB_MAX = 1536
RESTING_SHARE_OF_CORE = 0.05
WORK = {"a durable write": load.SIGN, "the newest ten": load.NEWEST_TEN, "one write in ten": load.MIXED}


def is_resting(server: Server) -> bool:
    before = server.cpu_seconds()
    time.sleep(1)
    return server.cpu_seconds() - before < RESTING_SHARE_OF_CORE


def fill(data: Path, count: int) -> float:
    """Gives the node's peak memory."""
    with servers.gale_in(data, cores=None) as gale:
        gale.deploy("bench/greetings", "app")
        for _ in range(count // GREETINGS_PER_REQUEST):
            load.get(gale, f"/add/{GREETINGS_PER_REQUEST}")
        gale.deploy("examples/guestbook", "app")
        servers.wait_for(partial(is_resting, gale))
        return gale.peak_mib()


def rate_and_peak_mib(data: Path, work: Work) -> tuple[float, float]:
    """Of a node that has just started, and has caught up with its chores."""
    os.sync()
    with servers.gale_in(data) as gale:
        servers.wait_for(partial(is_resting, gale))
        load.requests_per_second(gale, work, 1)
        return load.requests_per_second(gale, work, SECONDS), gale.peak_mib()


def on_copy(data: Path, work: Work) -> tuple[float, float]:
    """The greetings of earlier runs would make the few many."""
    with servers.data_folder() as name:
        shutil.copytree(data, name, dirs_exist_ok=True)
        return rate_and_peak_mib(Path(name), work)


def growth() -> None:
    with servers.data_folder() as few_name, servers.data_folder() as many_name:
        few, many, peaks, small_peaks = Path(few_name), Path(many_name), list[float](), list[float]()
        fill(few, FEW)
        filling_mib = fill(many, MANY)
        for name, work in WORK.items():
            runs = [(*rate_and_peak_mib(many, work), *on_copy(few, work)) for _ in range(RUNS)]
            rates, mib, small_rates, small_mib = map(list, zip(*runs, strict=True))
            figures.compare(f"{MANY:,} greetings, {name}", rates, f"{FEW:,}", small_rates, figures.Goal(0.7))
            peaks, small_peaks = peaks + mib, small_peaks + small_mib
    figures.compare("The node's peak memory in those runs", peaks, f"{FEW:,}", small_peaks, unit=" MiB")
    figures.state("Its peak while they were stored", [filling_mib], " MiB", figures.at_most(PEAK_MIB_MAX))
