# Every cargo command here is `--release --workspace`, so that wasmtime is compiled only once.
CARGO ?= cargo
SCOPE := --release --workspace --locked $(CARGO_FLAGS)

.PHONY: run build dist test test-system test-install chaos simulate fuzz lint bench soak

# Serves the guestbook, standup and search. Their ports are counted from PORT.
PORT ?= 8000
run: build
	@exec scripts/run-examples $(PORT)

build:
	$(CARGO) build $(SCOPE) --bin gale

# The release archive for this machine, in dist/.
dist: build
	@scripts/dist

test:
	@scripts/guest-cargo >/dev/null
	GALE=$$(scripts/target-folder)/release/gale GALE_CARGO=$$(scripts/guest-cargo) GALE_TARGET=wasm32-unknown-unknown \
		$(CARGO) test $(SCOPE) --no-fail-fast
	@echo "Not run: cli/tests/system, which needs etcd, MinIO, Chromium, Python, Node.js, a mount and network namespaces, or takes minutes. \`make test-system\` runs it."

test-system:
	@scripts/guest-cargo >/dev/null
	scripts/test-system $(CARGO) test $(SCOPE) --test system

# Installs Gale both ways into empty home folders, and takes an app in each language from `gale new` to stored data.
test-install: dist
	scripts/test-install

# A long run of faults, and then the proof that its checker can fail. SEED repeats a run's faults.
FAULTS ?= 100
SEED ?= $(shell date +%s)
chaos:
	GALE_CHAOS_FAULTS=$(FAULTS) GALE_CHAOS_SEED=$(SEED) \
		scripts/test-system $(CARGO) test $(SCOPE) --test system -- --nocapture chaos::no_fault
	scripts/test-system $(CARGO) test $(SCOPE) --test system --features gale-cli/unfenced -- --nocapture chaos::only_fencing
	@# So that the binary without fencing is not left where it could be used.
	$(MAKE) build

# More seeds than `make test` runs.
SEEDS ?= 0..2000
simulate:
	GALE_SEEDS=$(SEEDS) $(CARGO) test $(SCOPE) --test seeds -- --nocapture

# Each fuzz target, or those in ONLY, runs for FUZZ_SECONDS.
FUZZ_SECONDS ?= 60
fuzz:
	CARGO=$(CARGO) scripts/fuzz $(FUZZ_SECONDS) $(ONLY)

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy $(SCOPE) --all-targets --features gale-fuzz/libfuzzer -- -D warnings
	@# --all-targets leaves out a test that is not run by default.
	$(CARGO) clippy $(SCOPE) --test system -- -D warnings
	scripts/lint-python
	scripts/lint-js

# ONLY names some of them, as in ONLY="hello guestbook". docs/performance.md has the names.
bench: build
	python3 bench/run.py $(ONLY)

MINUTES ?= 30
soak: build
	python3 bench/soak.py $(MINUTES)
