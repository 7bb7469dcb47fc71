"""Apps across nodes: a new scheduler, a second node's worth, the cost of forwarding, and a simulated fleet."""

import shutil
import time
from functools import partial
from pathlib import Path

import figures
import programs
import servers
from cluster import POLL_SECONDS, Node, etcd_members, gale_nodes
from load import HOME, WARM_UP_SECONDS, Work, requests_per_second
from servers import Server
from web import burning_work

NEW_SCHEDULER_SECONDS_MAX = 5
ONE_INSTANCE = "automatic_scaling: {min_instances: 1, max_instances: 1}\n"


def compare(name: str, work: Work, ours: Server, peer: Server, peer_name: str, goal: float) -> None:
    measure = partial(requests_per_second, work=work, is_pinned=False)
    for server in (ours, peer):
        measure(server, seconds=2 * WARM_UP_SECONDS)
    rates = figures.in_turns([partial(measure, server, seconds=figures.SECONDS) for server in (ours, peer)])
    figures.compare(name, rates[0], peer_name, rates[1], figures.Goal(goal))


def on_two_nodes(nodes: list[Node]) -> None:
    nodes[0].server().deploy("bench/burner", "app")
    with servers.gale("bench/burner") as alone:
        compare(
            "10 ms of computing a request, on two nodes", burning_work(alone), nodes[0].server(), alone, "On one", 1.8
        )


def forwarded(folder: Path, nodes: list[Node]) -> None:
    shutil.copy(programs.component("hello"), folder / "hello.wasm")
    (folder / "hello.yaml").write_text(f"runtime: wasm\nentrypoint: hello.wasm\nskip_files: ['.*']\n{ONE_INSTANCE}")
    nodes[0].server().deploy(folder / "hello.yaml", "app")
    place = next(one["node"] for one in nodes[0].call("/api/v1/apps/app/instances") if one["requests"] == 0)
    host, front = sorted(nodes, key=lambda node: node.name != place)
    compare("Hello, forwarded to another node", HOME, front.server(), host.server(), "Served where it arrives", 0.35)


def seconds_to_new_scheduler(nodes: list[Node]) -> float:
    old = nodes[0].call("/api/v1/cluster")["scheduler"]
    victim, witness, _ = sorted(nodes, key=lambda node: node.name != old)
    began = time.monotonic()
    victim.kill()
    while witness.call("/api/v1/cluster")["scheduler"] in (old, None):
        time.sleep(POLL_SECONDS)
    seconds = time.monotonic() - began
    victim.start()
    victim.until_whole()
    return seconds


def scaling() -> None:
    with (
        servers.data_folder() as name,
        etcd_members(Path(name)) as etcd,
        gale_nodes(Path(name), etcd, [servers.SERVER_CORE, servers.CLIENT_CORE]) as nodes,
    ):
        on_two_nodes(nodes)
        forwarded(Path(name) / "bench", nodes)
    with servers.data_folder() as name, etcd_members(Path(name)) as etcd, gale_nodes(Path(name), etcd) as nodes:
        times = [seconds_to_new_scheduler(nodes) for _ in range(figures.RUNS)]
        figures.state(
            "A new scheduler after the leader's `kill -9`", times, " s", figures.at_most(NEW_SCHEDULER_SECONDS_MAX)
        )


def placement() -> None:
    for line in programs.output_of("taskset", "-c", servers.SERVER_CORE, programs.own("placement")).splitlines():
        name, unit, *values = line.split("\t")
        figures.state(f"1,000 simulated nodes, {name}", list(map(float, values)), unit)
