"""Measures task queues and Blobstore. docs/performance.md gives the method."""

import hashlib
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import figures
import load
import servers
from figures import Goal
from servers import Server

APP = "bench/background"
FEW_TASKS, MANY_TASKS = 10_000, 1_000_000
TASKS_PER_REQUEST = 10_000
DRAINS_PER_RUN = 5
POLL_SECONDS = 0.01
BLOB_MIB = 1024
GROWTH_MIB_MAX = 100


def add_tasks(server: Server, count: int) -> None:
    for start in range(0, count, TASKS_PER_REQUEST):
        load.get(server, f"/add/{min(TASKS_PER_REQUEST, count - start) // 100}")


def tasks_done(server: Server) -> int:
    return int(load.get(server, "/done"))


def set_queue(server: Server, action: str) -> None:
    server.admin("/api/v1/apps/app/queues/work", {"action": action})


def drain_rate(server: Server, count: int) -> float:
    """Adds this many to the paused queue, and lets it run until as many have been done."""
    add_tasks(server, count)
    before, began = tasks_done(server), time.monotonic()
    set_queue(server, "resume")
    while (done := tasks_done(server) - before) < count:
        time.sleep(POLL_SECONDS)
    seconds = time.monotonic() - began
    set_queue(server, "pause")
    return done / seconds


def tasks() -> None:
    with servers.gale(APP) as few, servers.gale(APP) as many, servers.gale("examples/guestbook") as guestbook:
        load.requests_per_second(guestbook, load.SIGN, load.WARM_UP_SECONDS)
        for server, waiting in ((few, 0), (many, MANY_TASKS)):
            set_queue(server, "pause")
            add_tasks(server, waiting)
            drain_rate(server, FEW_TASKS)

        def drain(server: Server) -> float:
            with servers.turn_of(server, [few, many, guestbook]):
                return statistics.harmonic_mean([drain_rate(server, FEW_TASKS) for _ in range(DRAINS_PER_RUN)])

        def write() -> float:
            with servers.turn_of(guestbook, [few, many, guestbook]):
                return load.requests_per_second(guestbook, load.SIGN)

        of_few, of_many, writes = figures.in_turns([partial(drain, few), partial(drain, many), write])
        figures.compare(f"Draining a queue of {FEW_TASKS:,}", of_few, "Gale's guestbook writes", writes, Goal(0.5))
        figures.compare(f"The same with {MANY_TASKS:,} waiting", of_many, f"With {FEW_TASKS:,}", of_few, Goal(1))


def curl(server: Server, path: str, *options: str | Path) -> str:
    command = ("curl", "--silent", "--fail", "--noproxy", "*", "-H", f"Host: {load.HOST}", *options)
    return subprocess.check_output([*command, f"http://{server.address}{path}"], text=True)


def mib_per_second(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return BLOB_MIB / (time.monotonic() - began)


def md5_of(file: Path) -> bytes:
    with file.open("rb") as contents:
        return hashlib.file_digest(contents, "md5").digest()


def blobs() -> None:
    with servers.gale(APP, cores=None) as gale, servers.data_folder() as folder:
        original, keys = Path(folder) / "original", list[str]()
        copy = original.with_name("copy")
        with original.open("wb") as file:
            file.writelines(os.urandom(1 << 20) for _ in range(BLOB_MIB))
        expected = md5_of(original)
        load.get(gale, "/upload-url")
        before = gale.reset_peak_mib()

        def upload() -> float:
            url = load.get(gale, "/upload-url").decode()
            return mib_per_second(lambda: keys.append(curl(gale, url, "--form", f"file=@{original}")))

        def to_synced_copy(make: Callable[[], object]) -> float:
            os.sync()
            rate = mib_per_second(lambda: (make(), subprocess.run(["sync", copy], check=True)))
            assert md5_of(copy) == expected
            copy.unlink()
            return rate

        def download() -> float:
            rate = to_synced_copy(partial(curl, gale, f"/blobs/{keys[-1]}", "--output", copy))
            load.get(gale, f"/delete/{keys.pop()}")
            return rate

        cp = partial(subprocess.run, ["cp", "--reflink=never", original, copy], check=True)
        os.sync()
        ins, outs, copies = figures.in_turns([upload, download, partial(to_synced_copy, cp)])
        for name, rates in (("in", ins), ("out", outs)):
            figures.compare(f"A blob of {BLOB_MIB} MiB, {name}", rates, "A synced `cp`", copies, Goal(0.5), " MiB/s")
        figures.state(
            "The node's growth meanwhile", [gale.peak_mib() - before], " MiB", figures.at_most(GROWTH_MIB_MAX)
        )
