"""Measures `gale emulator`, alone and beside Google's two. Run it through scripts/on-loopback."""

import http.client
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import figures
import programs
import servers
from servers import Server

FEW, MANY = 10_000, 1_000_000
# Long enough for Java to have compiled its hot paths.
WARM_UP_SECONDS = 20
RATES = {"gets": "get", "queries": "query", "puts": "put"}
GALE = "Gale"

# Gives the command that serves at a port, and may prepare a folder for it first.
Launch = Callable[[str, str], list[str | Path]]


def gale_command(port: str, _folder: str) -> list[str | Path]:
    return [programs.gale(), "emulator", "--listen", port]


def firestore_command(program: Path, port: str, _folder: str) -> list[str | Path]:
    return [program, "start", "--host=127.0.0.1", f"--port={port}", "--database-mode=datastore-mode"]


def datastore_command(program: Path, port: str, folder: str) -> list[str | Path]:
    project = Path(folder) / "project"
    subprocess.run([program, "create", "--project_id=bench", project], capture_output=True, check=True)
    settings = ("--store_on_disk=false", "--firestore_in_datastore_mode")
    return [program, "start", "--host=127.0.0.1", f"--port={port}", *settings, project]


def googles_emulators() -> dict[str, Launch]:
    commands = {"Firestore": firestore_command, "Datastore": datastore_command}
    found = {name: programs.google_emulator(name.lower()) for name in commands}
    return {f"The {name} emulator": partial(commands[name], program) for name, program in found.items() if program}


def answers(address: str) -> bool:
    """Makes the simplest real call: a lookup of Item(1), in protobuf."""
    key = b"\x0a\x07\x12\x05bench\x12\x08\x0a\x04Item\x10\x01"
    connection = http.client.HTTPConnection(address)
    headers = {"Content-Type": "application/x-protobuf"}
    connection.request("POST", "/v1/projects/bench:lookup", bytes([0x1A, len(key)]) + key, headers)
    return connection.getresponse().status == http.client.OK


@contextmanager
def started(launch: Launch, *, cores: str | None = servers.SERVER_CORE) -> Iterator[tuple[Server, float]]:
    """Also gives the seconds from the launch to the first answer."""
    address = servers.free_address()
    with servers.data_folder() as folder:
        command = launch(address.split(":")[1], folder)
        began = time.monotonic()
        is_ready = partial(answers, address)
        with servers.running(address, *command, is_ready=is_ready, cores=cores, is_quiet=True) as server:
            yield server, time.monotonic() - began


def load(server: Server, work: str, entities: int, *, seconds: int = figures.SECONDS, callers: int = 32) -> float:
    settings = (f"--entities={entities}", f"--seconds={seconds}", f"--callers={callers}")
    command = ("taskset", "-c", servers.CLIENT_CORE, programs.own("datastore-load"), server.address, work, *settings)
    return float(programs.output_of(*command) or 0)


@contextmanager
def filled(launch: Launch, entities: int) -> Iterator[Server]:
    with started(launch) as (server, _):
        load(server, "fill", entities)
        yield server


def load_alone(systems: list[Server], server: Server, work: str, *, seconds: int = figures.SECONDS) -> float:
    with servers.turn_of(server, systems):
        return load(server, work, FEW, seconds=seconds)


def scale() -> None:
    with filled(gale_command, MANY) as large, filled(gale_command, FEW) as small:
        systems = ((large, MANY), (small, FEW))
        for server, entities in systems:
            load(server, "query", entities, seconds=WARM_UP_SECONDS)
        rates = figures.in_turns([partial(load, server, "query", entities, callers=1) for server, entities in systems])
    many, few = ([1e6 / rate for rate in runs] for runs in rates)
    figures.compare(f"One query over {MANY:,} entities", many, f"Over {FEW:,}", few, figures.at_most(1.5), " µs")


def rates(launches: dict[str, Launch]) -> None:
    with ExitStack() as stack:
        systems = [stack.enter_context(filled(launch, FEW)) for launch in launches.values()]
        for name, work in RATES.items():
            for server in systems:
                load_alone(systems, server, work, seconds=WARM_UP_SECONDS)
            turns = [partial(load_alone, systems, server, work) for server in systems]
            runs = dict(zip(launches, figures.in_turns(turns)))
            ours = runs.pop(GALE)
            faster = max(runs, key=lambda peer: statistics.median(runs[peer]))
            figures.compare(f"The emulator, {name}", ours, faster, runs[faster], figures.Goal(3))


def start(launches: dict[str, Launch]) -> None:
    milliseconds: dict[str, list[float]] = {name: [] for name in launches}
    mib: dict[str, list[float]] = {name: [] for name in launches}
    for _ in range(figures.RUNS):
        for name, launch in launches.items():
            with started(launch, cores=None) as (server, seconds):
                milliseconds[name].append(seconds * 1000)
                mib[name].append(server.resident_mib())
    for work, unit, runs, goal in (("first answer", " ms", milliseconds, 0.05), ("memory then", " MiB", mib, 0.25)):
        medians = {name: statistics.median(runs[name]) for name in runs}
        best = min(set(runs) - {GALE}, key=medians.__getitem__)
        figures.compare(f"The emulator, {work}", runs[GALE], best, runs[best], figures.at_most(goal), unit)


if __name__ == "__main__":
    scale()
    if peers := googles_emulators():
        start({GALE: gale_command} | peers)
        rates({GALE: gale_command} | peers)
    else:
        for row in ("first answer", "memory then", *RATES):
            figures.print_row(f"The emulator, {row}", "", "Google's emulators or Java are not installed", "", "")
