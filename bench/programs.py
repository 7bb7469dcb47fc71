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
DEPLOY_SETTINGS = {"CARGO_PROFILE_RELEASE_LTO": "true", "CARGO_PROFILE_RELEASE_CODEGEN_UNITS": "1"}
WASMTIME_VERSION = "48.0.8"
WASMTIME_FEATURES = "serve,run,cranelift,pooling-allocator,parallel-compilation,component-model-async,clap/default"
OHA_VERSION = "1.16.0"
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


def gale() -> Path:
    return target_folder() / "release/gale"


@cache
def own(name: str) -> Path:
    """One of this folder's programs."""
    output_of("cargo", "build", "-q", "--release", "--workspace", "--locked", "--bin", name)
    return target_folder() / "release" / name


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


def from_cargo(program: str, package: str, version: str, *options: str) -> Path:
    root = CACHE / f"{program}-{version}"
    if not (root / "bin" / program).exists():
        output_of("cargo", "install", f"{package}@{version}", "--locked", "--root", root, *options)
    return root / "bin" / program


def wasmtime() -> Path:
    features = ("--no-default-features", "--features", WASMTIME_FEATURES)
    return from_cargo("wasmtime", "wasmtime-cli", WASMTIME_VERSION, *features)


def oha() -> Path:
    return from_cargo("oha", "oha", OHA_VERSION)


@cache
def component(package: str) -> Path:
    """One of the workspace's guests, as `gale deploy` would upload it."""
    environment = guest_environment() | DEPLOY_SETTINGS
    cargo = environment["GALE_CARGO"]
    output_of(cargo, "build", "-q", "--release", "--target", GUEST_TARGET, "--package", package, env=environment)
    module = target_folder() / f"tmp/guests/{GUEST_TARGET}/release/{package.replace('-', '_')}.wasm"
    path = module.with_suffix(".component.wasm")
    path.write_bytes(subprocess.check_output(own("componentize"), input=module.read_bytes()))
    return path


def workerd() -> Path:
    root = CACHE / f"workerd-{WORKERD_VERSION}"
    # The program itself, without the Node.js script that npm puts before it.
    pattern = "node_modules/@cloudflare/workerd-*/bin/workerd"
    if not any(root.glob(pattern)):
        output_of(from_apt("npm"), "install", "--no-audit", "--no-fund", "--prefix", root, f"workerd@{WORKERD_VERSION}")
    return next(root.glob(pattern))
