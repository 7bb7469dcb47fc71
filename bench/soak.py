"""A steady, mixed load on three nodes. Memory, open files, disk and etcd's size must level off."""

import http.client
import itertools
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event

import programs
import servers
from cluster import Node, etcd_members, gale_nodes

CLIENTS = 6
REQUESTS_PER_SECOND = 60
SAMPLE_EVERY_SECONDS = 10
# The oldest of ten versions begin to go in the first third.
DEPLOY_EVERY_SAMPLES = 5
ROWS = 10
MINUTES_MIN = 2
# So that a run sees it several times. The manual's etcd keeps an hour.
ETCD_KEEPS = "5m"
GROWTH_MAX = 1.15

Gauges = dict[str, Callable[[], float]]


def get(node: Node, path: str) -> str:
    """Gives `OK`, or what went wrong."""
    connection = http.client.HTTPConnection(node.apps, timeout=servers.WAIT_SECONDS_MAX)
    try:
        connection.request("GET", path, headers={"Host": f"app.localhost:{node.apps.split(':')[1]}"})
        response = connection.getresponse()
        return "OK" if response.status == 200 else f"{response.status} {response.read()[:200]!r}"
    except (OSError, http.client.HTTPException) as error:
        return repr(error)
    finally:
        connection.close()


def keep_asking(nodes: list[Node], client: int, began: float, ended: Event) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for number in itertools.count(client, CLIENTS):
        if ended.wait(began + number / REQUESTS_PER_SECOND - time.monotonic()):
            break
        outcome = get(nodes[number // CLIENTS % len(nodes)], f"/work/{number}")
        outcomes[outcome] += 1
        if outcome != "OK":
            print(f"Request {number}: {outcome}", file=sys.stderr)
    return outcomes


def mib_under(folder: Path) -> float:
    size_bytes = 0
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            size_bytes += file.stat().st_blocks * 512
    return size_bytes / 2**20


def gauges(nodes: list[Node], etcd: list[servers.Server], folder: Path) -> Gauges:
    """Each is the greatest among the nodes, or the members."""
    processes = [node.server() for node in nodes]
    return {
        "Memory, MiB": lambda: max(each.status_mib("RssAnon") for each in processes),
        "Open files": lambda: max(len(list(Path(f"/proc/{each.pid}/fd").iterdir())) for each in processes),
        "Chunks, MiB": lambda: max(mib_under(node.data / "storage/chunks") for node in nodes),
        "etcd's database, MiB": lambda: max(mib_under(each) for each in folder.glob("etcd*/member/snap")),
        "etcd's memory, MiB": lambda: max(each.status_mib("RssAnon") for each in etcd),
    }


def sample(read: Gauges, nodes: list[Node], folder: Path, began: float, seconds: float) -> dict[str, list[float]]:
    samples: dict[str, list[float]] = {name: [] for name in read}
    for count in range(1, int(seconds / SAMPLE_EVERY_SECONDS) + 1):
        time.sleep(max(0, began + count * SAMPLE_EVERY_SECONDS - time.monotonic()))
        for name, gauge in read.items():
            samples[name].append(gauge())
        print(count * SAMPLE_EVERY_SECONDS, *(f"{each[-1]:.1f}" for each in samples.values()), file=sys.stderr)
        if count % DEPLOY_EVERY_SAMPLES == 0:
            nodes[count // DEPLOY_EVERY_SAMPLES % len(nodes)].server().deploy(folder / "app", "app")
    return samples


def peaks(samples: list[float], parts: int) -> list[float]:
    return [max(samples[part * len(samples) // parts : (part + 1) * len(samples) // parts]) for part in range(parts)]


def deploy_mixture(node: Node, folder: Path) -> None:
    folder.mkdir()
    shutil.copy(programs.component("mixture"), folder / "app.wasm")
    shutil.copy(programs.ROOT / "bench/mixture/queue.yaml", folder)
    (folder / "app.yaml").write_text("runtime: wasm\nentrypoint: app.wasm\n")
    node.server().deploy(folder, "app")
    if (outcome := get(node, "/start")) != "OK":
        raise SystemExit(f"The app did not start: {outcome}")


def unfinished_work(node: Node) -> list[str]:
    jobs = Counter(job["state"] for job in node.call("/api/v1/apps/app/jobs?limit=100"))
    tasks = sum(queue["waiting"] for queue in node.call("/api/v1/apps/app/queues"))
    print(f"Jobs: {dict(jobs)}. Tasks that wait: {tasks}")
    checks = {"a job failed": jobs["failed"] or not jobs["done"], "tasks piled up": tasks > REQUESTS_PER_SECOND}
    return [fault for fault, is_found in checks.items() if is_found]


def soak(minutes: int) -> None:
    with servers.data_folder() as name:
        folder = Path(name)
        with etcd_members(folder, "--auto-compaction-retention", ETCD_KEEPS) as etcd, gale_nodes(folder, etcd) as nodes:
            deploy_mixture(nodes[0], folder / "app")
            began, seconds, ended = time.monotonic(), 60 * minutes, Event()
            with ThreadPoolExecutor(CLIENTS) as pool:
                clients = [pool.submit(keep_asking, nodes, client, began, ended) for client in range(CLIENTS)]
                try:
                    samples = sample(gauges(nodes, etcd, folder), nodes, folder, began, seconds)
                finally:
                    ended.set()
            outcomes = sum((client.result() for client in clients), Counter[str]())
            print("| The most by minute |", " | ".join(f"{minutes * (row + 1) / ROWS:g}" for row in range(ROWS)), "|")
            print("|---" * (ROWS + 1) + "|")
            for gauge, figures in samples.items():
                print(f"| {gauge} |", " | ".join(f"{peak:.1f}" for peak in peaks(figures, ROWS)), "|")
            print("Requests:", dict(outcomes))
            faults = unfinished_work(nodes[0])
    thirds = {gauge: peaks(figures, 3) for gauge, figures in samples.items()}
    faults += [f"{gauge} still grew" for gauge, (_, middle, last) in thirds.items() if last > GROWTH_MAX * middle]
    if set(outcomes) != {"OK"} or outcomes["OK"] < 0.99 * seconds * REQUESTS_PER_SECOND:
        faults.append("requests failed or fell behind")
    if faults:
        raise SystemExit("; ".join(faults))


if __name__ == "__main__":
    if int(sys.argv[1]) < MINUTES_MIN:
        raise SystemExit(f"A run takes at least {MINUTES_MIN} minutes")
    soak(int(sys.argv[1]))
