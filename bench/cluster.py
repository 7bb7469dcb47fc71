"""Three nodes and three etcd members: a commit beside an etcd put, and what follows a node's kill."""

import json
import secrets
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import figures
import programs
import servers
from servers import DIRECT, WAIT_SECONDS_MAX

NODES = range(3)
ENTITIES = 10_000
SECONDS_PER_NODE = 2
POLL_SECONDS = 0.01
PAUSE_SECONDS_MAX = 5
SITE = "runtime: wasm\nhandlers:\n- url: /\n  static_files: index.html\n  upload: index.html\n"


@dataclass
class Node:
    data: Path
    name: str
    apps: str
    admin: str
    api: str
    command: list[str]
    process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        servers.wait_until(self.process, lambda: servers.is_listening(self.admin))

    def kill(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()

    def token(self) -> str:
        DIRECT.open(f"http://{self.admin}/healthz", timeout=WAIT_SECONDS_MAX).close()
        return (self.data / "admin-token").read_text()

    def call(self, path: str, message: object = None) -> Any:
        return json.loads(self.server().admin(path, message))

    def server(self) -> servers.Server:
        return servers.Server(self.apps, self.process.pid if self.process else 0, self.admin, self.token().strip())

    def write(self) -> None:
        """Tries until a write is acknowledged."""
        upsert = {"upsert": {"key": {"path": [{"kind": "Probe", "name": secrets.token_hex()}]}}}
        deadline = time.monotonic() + WAIT_SECONDS_MAX
        while time.monotonic() < deadline:
            with suppress(OSError):
                self.call("/v1/projects/bench:commit", {"mode": "NON_TRANSACTIONAL", "mutations": [upsert]})
                return
        raise SystemExit("Writes did not resume")

    def until_whole(self, count: int = len(NODES)) -> None:
        deadline = time.monotonic() + WAIT_SECONDS_MAX
        while time.monotonic() < deadline:
            status = self.call("/api/v1/cluster")
            states = [node["state"] for node in status["nodes"]]
            if (count < len(NODES) or status["under_replicated_chunks"] == 0) and states == ["serving"] * count:
                return
            time.sleep(POLL_SECONDS)
        raise SystemExit("The chunks did not return to full replication")


@contextmanager
def etcd_members(folder: Path, *flags: str) -> Iterator[list[servers.Server]]:
    etcd = programs.from_apt("etcd", "etcd-server")
    clients, peers = ([servers.free_address() for _ in NODES] for _ in range(2))
    members = ",".join(f"m{member}=http://{peers[member]}" for member in NODES)
    with ExitStack() as stack:
        started = []
        for member in NODES:
            client, peer = f"http://{clients[member]}", f"http://{peers[member]}"
            command = [etcd, "--name", f"m{member}", "--data-dir", str(folder / f"etcd{member}")]
            command += ["--listen-client-urls", client, "--advertise-client-urls", client, "--initial-cluster", members]
            command += ["--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, *flags]
            started.append(stack.enter_context(servers.running(clients[member], *command, cores=None, is_quiet=True)))
        yield started


@contextmanager
def gale_nodes(
    folder: Path, etcd: list[servers.Server], cores: Sequence[str | None] = (None,) * len(NODES)
) -> Iterator[list[Node]]:
    """One node for each of `cores`, pinned to it."""
    (folder / "key").write_text(secrets.token_hex())
    members = ",".join(member.address for member in etcd)
    with ExitStack() as stack:
        nodes = []
        for number, core in enumerate(cores):
            data, (name, apps, admin, api) = folder / f"node{number}", (servers.free_address() for _ in range(4))
            command = ["taskset", "-c", core] if core else []
            command += [str(programs.gale()), "serve", "--data", str(data), "--etcd", members, "--listen", apps]
            command += ["--admin-listen", admin, "--api-listen", api, "--node-listen", name]
            nodes.append(Node(data, name, apps, admin, api, [*command, "--cluster-key", str(folder / "key")]))
            stack.callback(nodes[-1].kill)
            nodes[-1].start()
        (folder / "bench").mkdir()
        (folder / "bench/app.yaml").write_text(SITE)
        (folder / "bench/index.html").write_text("")
        nodes[0].server().deploy(folder / "bench", "bench")
        nodes[0].until_whole(len(nodes))
        yield nodes


def microseconds_per_call(addresses: list[str], work: str, *options: str) -> float:
    """The mean over a client at each address, since only one node coordinates and only one member leads."""
    sizes = ("--entities", str(ENTITIES), "--callers", "1", "--seconds", str(SECONDS_PER_NODE))
    client = programs.own("datastore-load")
    rates = [programs.output_of(client, address, work, *sizes, *options) for address in addresses]
    return statistics.mean(1e6 / float(rate) for rate in rates)


def kill_and_restart(victim: Node, others: list[Node]) -> tuple[float, float]:
    """The seconds until both others take writes, and from the restart until every chunk has three copies."""
    began = time.monotonic()
    victim.kill()
    with ThreadPoolExecutor() as pool:
        list(pool.map(Node.write, others))
    pause = time.monotonic() - began
    while len(others[0].call("/api/v1/cluster")["nodes"]) == len(NODES):
        time.sleep(POLL_SECONDS)
    subprocess.run(["rm", "-r", victim.data], check=True)
    began = time.monotonic()
    victim.start()
    others[0].until_whole()
    return pause, time.monotonic() - began


def cluster() -> None:
    with servers.data_folder() as name, etcd_members(Path(name)) as etcd, gale_nodes(Path(name), etcd) as nodes:
        token = ("--token", nodes[0].token())
        programs.output_of(programs.own("datastore-load"), nodes[0].api, "fill", "--entities", str(ENTITIES), *token)
        commits, puts = figures.in_turns(
            [
                partial(microseconds_per_call, [node.api for node in nodes], "put", *token),
                partial(microseconds_per_call, [member.address for member in etcd], "etcd-put"),
            ]
        )
        figures.compare("A cluster, one client's commit", commits, "An etcd put", puts, figures.at_most(1.5), " µs")

        kills = [kill_and_restart(node, [other for other in nodes if other is not node]) for node in 2 * nodes]
        pauses, repairs = map(list, zip(*kills, strict=True))
        figures.state("The pause in writes after a node's `kill -9`", pauses, " s", figures.at_most(PAUSE_SECONDS_MAX))
        stored_mib = nodes[0].call("/api/v1/cluster")["nodes"][0]["used_bytes"] >> 20
        figures.state(f"Until an empty node has its copies of {stored_mib} MiB", repairs, " s")
