"""Apps across nodes: a new scheduler, a second node's worth, the cost of forwarding, and a simulated fleet."""

import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import figures
import programs
import servers
from cluster import POLL_SECONDS, Node, etcd_members, gale_nodes
from load import WARM_UP_SECONDS, get, requests_per_second
from servers import Server

NEW_SCHEDULER_SECONDS_MAX = 5
BURN_SECONDS = 0.01
TRIAL_ROUNDS = 200_000_000
ONE_INSTANCE = "automatic_scaling: {min_instances: 1, max_instances: 1}\n"


def compare(work: str, path: str, ours: Server, peer: Server, peer_name: str, goal: float) -> None:
    measure = partial(requests_per_second, path=path, options=(), is_pinned=False)
    for server in (ours, peer):
        measure(server, seconds=2 * WARM_UP_SECONDS)
    rates = figures.in_turns([partial(measure, server, seconds=figures.SECONDS) for server in (ours, peer)])
    figures.report_rates(work, rates[0], peer_name, rates[1], goal)


def seconds_to_burn(server: Server, rounds: int) -> float:
    began = time.monotonic()
    get(server, f"/{rounds}")
    return time.monotonic() - began


def on_two_nodes(nodes: list[Node]) -> None:
    nodes[0].deploy(programs.ROOT / "bench/burner", "app")
    with servers.gale("bench/burner") as alone:
        rounds = round(TRIAL_ROUNDS * BURN_SECONDS / min(seconds_to_burn(alone, TRIAL_ROUNDS) for _ in range(3)))
        compare("10 ms a request, on two nodes", f"/{rounds}", nodes[0].server(), alone, "on one", 1.8)


def forwarded(folder: Path, nodes: list[Node]) -> None:
    with servers.gale("examples/hello"):
        shutil.copy(programs.guest_module("hello"), folder)
    (folder / "hello.yaml").write_text(f"runtime: wasm\nentrypoint: hello.wasm\nskip_files: ['.*']\n{ONE_INSTANCE}")
    nodes[0].deploy(folder / "hello.yaml", "app")
    place = next(one["node"] for one in nodes[0].call("/api/v1/apps/app/instances") if one["requests"] == 0)
    host, front = sorted(nodes, key=lambda node: node.name != place)
    compare("hello, forwarded", "/", front.server(), host.server(), "served where it arrives", 0.35)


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
        goal = f"goal {NEW_SCHEDULER_SECONDS_MAX}: {figures.verdict(max(times) <= NEW_SCHEDULER_SECONDS_MAX)}"
        print(f"a new scheduler {', '.join(f'{seconds:.1f}' for seconds in times)} s after each kill -9 ({goal})")


def placement() -> None:
    programs.output_of("cargo", "build", "-q", "--release", "--workspace", "--bin", "placement")
    subprocess.run(["taskset", "-c", servers.SERVER_CORE, programs.target_folder() / "release/placement"], check=True)
