PREFIX ?= /usr/local
# PostgreSQL 17, 18, fio and Kubernetes, from conda-forge. The server's user must be able to reach this directory.
export SEQSCAN_TOOLS ?= $(if $(filter 0,$(shell id -u)),/opt/seqscan-tools,$(HOME)/.cache/seqscan-tools)
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release/seqscan

.PHONY: build run check test lint tools bench fuzz schema install dist image check-install

build:
	cargo build --release --locked

run: build
	$(RELEASE) bench

# For the edit loop: the tests that need no root, no tools and no quiet machine.
check:
	cargo fmt --check
	cargo test --locked --lib -- --test-threads 4
	cargo test --locked --test cli -- --test-threads 4 architecture:: checkup::older_records:: compare:: model_disk::timing:: purchase:: records:: reports:: support:: usage:: watch::history:: wording::

test: lint
	cargo test --locked --lib -- --test-threads 2
	scripts/test-cli

lint: tools
	cargo fmt --check
	cargo check --locked
	cargo clippy --locked --all-targets --all-features -- -D warnings
	scripts/lint

tools:
	scripts/install-tools

bench: tools
	cargo bench --locked --bench peers -- $(ONLY)

fuzz: tools
	scripts/fuzz $(ONLY)

schema:
	cargo run --locked -- support-files target/share
	cp target/share/doc/seqscan/record.schema.json docs/

# Under sudo there is often no cargo: run `make` first, and this installs what it built.
install: $(if $(shell command -v cargo),build)
	scripts/stage "$(RELEASE)" "$(DESTDIR)$(PREFIX)"

dist:
	scripts/dist

image: dist
	scripts/image $(IMAGE)

check-install: tools dist
	scripts/check-install
	cargo test --locked --test image
