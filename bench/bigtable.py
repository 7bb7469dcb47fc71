"""The six measurements of the Bigtable paper, beside RocksDB's `db_bench`, and the memory that they take."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import figures
import programs

MIB = 1 << 20
CACHE_MIB = 64
VALUE_BYTES = 1000
# RocksDB's default.
BLOCK_BYTES = 4096
OWN_DEFAULT_BLOCK_BYTES = 16384
LARGE_ROWS = 10 * CACHE_MIB * MIB // VALUE_BYTES
SMALL_ROWS = CACHE_MIB * MIB // VALUE_BYTES // 2
# Few enough that hardly any finds its block in the page cache.
COLD_READS = 3000
# By the number of writers.
WRITES = {1: 8000, 32: 96_000}
SECONDS = 3
GOAL = figures.Goal(1)
# What a node's memtables hold before writers to apps' tables wait.
WRITE_BUFFERS_MIB = 128


class Gale:
    def __init__(self, folder: Path, rows: int, *options: str, block_bytes: int = BLOCK_BYTES) -> None:
        self.folder = folder
        sizes = (f"--rows={rows}", f"--cache-bytes={CACHE_MIB * MIB}", f"--block-bytes={block_bytes}")
        self.command = (str(programs.own("bigtable-load")), str(folder), *sizes, *options)
        self.peak_mib = 0.0

    def rate(self, *work: str) -> float:
        """That of the last piece of work."""
        with subprocess.Popen([*self.command, f"--seconds={SECONDS}", *work], stdout=subprocess.PIPE) as process:
            assert process.stdout
            rates = process.stdout.read().split()
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise SystemExit(f"A run failed: {work}")
        self.peak_mib = max(self.peak_mib, usage.ru_maxrss / 1024)
        return float(rates[-1])


class RocksDb:
    def __init__(self, folder: Path, rows: int) -> None:
        self.folder = folder
        self.command = (
            *(programs.from_apt("db_bench", "rocksdb-tools"), f"--db={folder}", f"--num={rows}"),
            *(f"--value_size={VALUE_BYTES}", f"--cache_size={CACHE_MIB * MIB}", f"--block_size={BLOCK_BYTES}"),
            *("--compression_type=lz4", "--bloom_bits=10"),
        )

    def rate(self, benchmarks: str, *options: str) -> float:
        """That of the last benchmark."""
        keeps = () if benchmarks.startswith("fill") else ("--use_existing_db",)
        command = (*self.command, f"--benchmarks={benchmarks}", *keeps, *options)
        report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        if any(found != asked for found, asked in re.findall(r"\((\d+) of (\d+) found\)", report)):
            raise SystemExit(f"A run failed:\n{report}")
        return float(re.findall(r"(\d+) ops/sec", report)[-1])


def compare(work: str, ours: Callable[[], float], theirs: Callable[[], float]) -> None:
    rates = figures.in_turns([ours, theirs])
    figures.compare(f"Bigtable, {work}", rates[0], "RocksDB", rates[1], GOAL)


def afresh(folder: Path, measure: Callable[[], float]) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    return measure()


def uncached(folder: Path, measure: Callable[[], float]) -> float:
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return measure()


def writes(gale: Gale, peer: RocksDb) -> None:
    for order, theirs in (("random", "fillrandom"), ("sequential", "fillseq")):
        for writers, count in WRITES.items():
            ours = partial(gale.rate, f"{order}-writes", f"--clients={writers}", f"--count={count}")
            synced = partial(peer.rate, theirs, "--sync", f"--threads={writers}", f"--writes={count // writers}")
            work = f"{order} writes, {writers} at a time"
            compare(work, partial(afresh, gale.folder, ours), partial(afresh, peer.folder, synced))


def warm_random_reads(source: str, gale: Gale, peer: RocksDb) -> None:
    theirs = partial(peer.rate, "readseq,readrandom", f"--duration={SECONDS}")
    compare(f"random reads from {source}", partial(gale.rate, "scan", "random-reads"), theirs)


def reads(gale: Gale, peer: RocksDb) -> None:
    afresh(gale.folder, partial(gale.rate, "fill"))
    peer.rate("fillseq,compact")
    compare(
        "random reads from disk",
        partial(uncached, gale.folder, partial(gale.rate, "random-reads", f"--count={COLD_READS}")),
        partial(uncached, peer.folder, partial(peer.rate, "readrandom", f"--reads={COLD_READS}")),
    )
    compare("scans", partial(gale.rate, "scan", "scan"), partial(peer.rate, "readseq,readseq"))
    warm_random_reads("the page cache", gale, peer)
    # Its only benchmark that gets keys one by one and in order. The cache is too small to hold a row.
    in_order = ("readseq,readtorowcache", "--use_existing_keys", "--row_cache_size=1")
    compare("sequential reads", partial(gale.rate, "scan", "sequential-reads"), partial(peer.rate, *in_order))


def reads_of_default_blocks(gale: Gale, peer: RocksDb) -> None:
    """What a table gets whose owner has not chosen its blocks for random reads."""
    gale.rate("fill")
    warm_random_reads("the page cache, default blocks", gale, peer)


def reads_from_memory(gale: Gale, peer: RocksDb) -> None:
    gale.rate("fill")
    peer.rate("fillseq,compact")
    warm_random_reads("memory", gale, peer)


def bigtable() -> None:
    with tempfile.TemporaryDirectory(dir=programs.target_folder()) as name:
        folder = Path(name)
        gale, peer = Gale(folder / "gale", LARGE_ROWS), RocksDb(folder / "rocksdb", LARGE_ROWS)
        writes(gale, peer)
        reads(gale, peer)
        reads_of_default_blocks(Gale(folder / "gale-default", LARGE_ROWS, block_bytes=OWN_DEFAULT_BLOCK_BYTES), peer)
        small = Gale(folder / "gale-small", SMALL_ROWS, "--in-memory"), RocksDb(folder / "rocksdb-small", SMALL_ROWS)
        reads_from_memory(*small)
    budget = figures.at_most(CACHE_MIB + WRITE_BUFFERS_MIB)
    figures.state(f"Bigtable, peak memory with {10 * CACHE_MIB} MiB of data", [gale.peak_mib], " MiB", budget)
