"""Finds or installs the programs that the benchmarks run. Peers are kept in a cache."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
CACHE = Path(os.environ.get("GALE_CACHE", USER_CACHE / "gale"))
GUEST_TARGET = "wasm32-unknown-unknown"
WASMTIME_VERSION = "48.0.8"
WASMTIME_FEATURES = "serve,run,cranelift,pooling-allocator,parallel-compilation,component-model-async,clap/default"
WORKERD_VERSION = "1.20261211.1"


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.check_output(command, cwd=ROOT, env=env, text=True).strip()


@cache
def target_folder() -> Path:
    return Path(output_of("scripts/target-folder"))


@cache
def guest_environment() -> dict[str, str]:
    return os.environ | {
        "GALE_CARGO": output_of("scripts/guest-cargo"),
        "GALE_TARGET": GUEST_TARGET,
        "CARGO_TARGET_DIR": str(target_folder() / "tmp/guests"),
    }


def guest_module(name: str) -> Path:
    """What `gale deploy` has built."""
    return target_folder() / f"tmp/guests/{GUEST_TARGET}/release/{name}.wasm"


def gale() -> Path:
    return target_folder() / "release/gale"


def datastore_load() -> Path:
    return target_folder() / "release/datastore-load"


def google_emulator(name: str) -> Path | None:
    """One that came with the Cloud SDK."""
    gcloud = shutil.which("gcloud")
    if not gcloud or not shutil.which("java"):
        return None
    program = Path(gcloud).resolve().parents[1] / f"platform/cloud-{name}-emulator/cloud_{name}_emulator"
    return program if program.exists() else None


@cache
def from_apt(program: str, package: str | None = None) -> str:
    output_of("scripts/apt-install", program, package or program)
    return program


def wasmtime() -> Path:
    root = CACHE / f"wasmtime-{WASMTIME_VERSION}"
    if not (root / "bin/wasmtime").exists():
        output_of(
            *("cargo", "install", f"wasmtime-cli@{WASMTIME_VERSION}", "--locked", "--root", root),
            *("--no-default-features", "--features", WASMTIME_FEATURES),
        )
    return root / "bin/wasmtime"


def wasi_hello() -> Path:
    environment = guest_environment()
    output_of(
        environment["GALE_CARGO"], "build", "-q", "--release", "--target", GUEST_TARGET, "-pwasi-hello", env=environment
    )
    output_of("cargo", "build", "-q", "--release", "--workspace", "--bin", "componentize")
    module = Path(environment["CARGO_TARGET_DIR"]) / GUEST_TARGET / "release/wasi_hello.wasm"
    component = module.with_suffix(".component.wasm")
    component.write_bytes(subprocess.check_output(target_folder() / "release/componentize", input=module.read_bytes()))
    return component


def workerd() -> Path:
    root = CACHE / f"workerd-{WORKERD_VERSION}"
    # The program itself, without the Node.js script that npm puts before it.
    pattern = "node_modules/@cloudflare/workerd-*/bin/workerd"
    if not any(root.glob(pattern)):
        output_of("npm", "install", "--no-audit", "--no-fund", "--prefix", root, f"workerd@{WORKERD_VERSION}")
    return next(root.glob(pattern))
