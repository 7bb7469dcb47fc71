"""MapReduce beside coreutils, its gain from backup tasks, and what a job costs an app's requests."""

import filecmp
import itertools
import json
import os
import random
import statistics
import string
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import figures
import programs
import servers
from cluster import etcd_members, gale_nodes
from load import WARM_UP_SECONDS, requests_per_second
from servers import Server

SMALL_MIB, LARGE_MIB = 100, 1024
NODE_MIB_MAX = 512
# The peer takes minutes for each.
LARGE_RUNS = 3
WORDS, PHRASES, WORDS_PER_PHRASE, PHRASES_PER_LINE = 200_000, 1_000_000, 3, 4
COUNT_WORDS = "tr -s '[:space:]' '\\n' | sort | uniq -c"
RIVALS_OF_SLOW_NODE = 2


def write_text(path: Path, mib: int) -> None:
    """Words by Zipf's law. Lines are made of ready phrases, since choosing each word would take minutes."""
    chance = random.Random(1)
    words = ["".join(chance.choices(string.ascii_letters, k=chance.randint(2, 9))) for _ in range(WORDS)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, WORDS + 1)))

    def grouped(parts: list[str], size: int) -> list[str]:
        return list(map(" ".join, zip(*[iter(parts)] * size, strict=True)))

    phrases = grouped(chance.choices(words, cum_weights=weights, k=PHRASES * WORDS_PER_PHRASE), WORDS_PER_PHRASE)
    with path.open("w") as file:
        while file.tell() < mib << 20:
            file.write(
                "\n".join(grouped(chance.choices(phrases, k=10_000 * PHRASES_PER_LINE), PHRASES_PER_LINE)) + "\n"
            )


def gale_job(server: Server, *arguments: str | Path) -> str:
    command = (programs.gale(), "job", *arguments, "--app", "app", "--server", server.admin_address)
    outcome = subprocess.run(command, env={"GALE_TOKEN": server.token}, capture_output=True, text=True, check=False)
    if outcome.returncode != 0:
        raise SystemExit(outcome.stderr)
    return outcome.stdout


def last_jobs(server: Server, count: int) -> Any:
    return json.loads(gale_job(server, "list", "--json", "--limit", str(count)))


def seconds_inside(job: Any) -> float:
    return (datetime.fromisoformat(job["ended"]) - datetime.fromisoformat(job["started"])).total_seconds()


def seconds_in_gale(server: Server, name: str, text: Path) -> float:
    os.sync()
    began = time.monotonic()
    gale_job(server, "run", name, "--input", text, "--output", text.with_suffix(".ours"))
    return time.monotonic() - began


def seconds_in_shell(pipeline: str, text: Path) -> float:
    os.sync()
    began = time.monotonic()
    with text.open() as source, text.with_suffix(".theirs").open("w") as result:
        environment = os.environ | {"LC_ALL": "C", "TMPDIR": str(text.parent)}
        subprocess.run(pipeline, shell=True, stdin=source, stdout=result, env=environment, check=True)
    return time.monotonic() - began


def are_same_counts(text: Path) -> bool:
    theirs = [line.split()[::-1] for line in text.with_suffix(".theirs").read_text().splitlines()]
    return [line.split("\t") for line in text.with_suffix(".ours").read_text().splitlines()] == theirs


def beside_coreutils(name: str, small: Path, large: Path, goal: float) -> None:
    with servers.gale("examples/search", cores=None) as server:
        seconds_in_gale(server, name, large)
        pipeline = COUNT_WORDS if name == "wordcount" else f"sort -S {server.peak_mib():.0f}M"
        measurements = [partial(seconds_in_gale, server, name, text) for text in (small, large)]
        of_small, ours, theirs = figures.in_turns(
            [*measurements, partial(seconds_in_shell, pipeline, large)], LARGE_RUNS
        )
        alone = statistics.median(map(seconds_inside, last_jobs(server, 2 * LARGE_RUNS)[::2]))
        peak_mib = server.peak_mib()
    if name == "wordcount":
        assert are_same_counts(large)
    else:
        assert filecmp.cmp(large.with_suffix(".ours"), large.with_suffix(".theirs"), shallow=False)
    rates, their_rates = ([LARGE_MIB / seconds for seconds in runs] for runs in (ours, theirs))
    figures.compare(f"`{name}` of {LARGE_MIB} MiB", rates, f"`{pipeline}`", their_rates, figures.Goal(goal), " MiB/s")
    small_rates = [SMALL_MIB / seconds for seconds in of_small]
    figures.compare("The same", rates, f"Of {SMALL_MIB} MiB", small_rates, unit=" MiB/s")
    figures.state("The job itself, without its upload and output", [LARGE_MIB / alone], " MiB/s")
    figures.state("The node's peak memory meanwhile", [peak_mib], " MiB", figures.at_most(NODE_MIB_MAX))


@contextmanager
def kept_busy(core: str) -> Iterator[None]:
    spin = ("taskset", "-c", core, "sh", "-c", "while :; do :; done")
    rivals = [subprocess.Popen(spin) for _ in range(RIVALS_OF_SLOW_NODE)]
    try:
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def backup_tasks(text: Path) -> None:
    cores = [servers.SERVER_CORE, servers.SERVER_CORE, servers.CLIENT_CORE]
    with servers.data_folder() as name, etcd_members(Path(name)) as etcd, gale_nodes(Path(name), etcd, cores) as nodes:
        server = nodes[0].server()
        server.deploy("examples/search", "app")

        def seconds(*flags: str) -> float:
            gale_job(server, "run", "wordcount", "--input", text, "--output", os.devnull, *flags)
            return seconds_inside(last_jobs(server, 1)[0])

        # Until every node has compiled the app.
        seconds("--no-backup-tasks")
        with kept_busy(servers.CLIENT_CORE):
            with_backups, without = figures.in_turns([seconds, partial(seconds, "--no-backup-tasks")])
    figures.compare("`wordcount` on three nodes, one of them slow", with_backups, "No backup tasks", without, unit=" s")


def requests_beside_a_job(text: Path) -> None:
    with servers.gale("examples/search") as server:
        measure = partial(requests_per_second, server)

        def beside_a_job() -> float:
            job = gale_job(server, "run", "sort", "--input", text, "--detach").strip()
            rate = measure(seconds=figures.SECONDS)
            # This fails if the job ended before the run did.
            gale_job(server, "cancel", job)
            return rate

        measure(seconds=WARM_UP_SECONDS)
        beside, alone = figures.in_turns([beside_a_job, partial(measure, seconds=figures.SECONDS)])
    figures.compare("Requests beside a `sort` on the same core", beside, "With no job", alone)


def jobs() -> None:
    with servers.data_folder() as name:
        small, large = Path(name) / "small.txt", Path(name) / "large.txt"
        write_text(small, SMALL_MIB)
        write_text(large, LARGE_MIB)
        beside_coreutils("wordcount", small, large, 3)
        beside_coreutils("sort", small, large, 0.5)
        backup_tasks(small)
        requests_beside_a_job(large)
