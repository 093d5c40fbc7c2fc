# A node and the tests need root, so those steps go through sudo for anyone else.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
PREFIX ?= /usr/local

BUILD_PACKAGES := gcc libc6-dev ca-certificates
NODE_PACKAGES := containerd runc iproute2 iptables busybox-static curl
TEST_PACKAGES := $(NODE_PACKAGES) docker-registry apache2-utils procps git openssh-client dropbear-bin openssl nftables

export MOORAGE_CACHE_DIR ?= /var/cache/moorage
export MOORAGE_TEST_TOOLS := $(TARGET)/test-tools
AS_ROOT := $(if $(SUDO),sudo --preserve-env)
CARGO_AS_ROOT := cargo $(if $(SUDO),--config 'target."cfg(unix)".runner = "$(AS_ROOT)"')

.PHONY: run second-cluster stop install test bench lint build

## Boots an appliance in the background, and installs the `hello` add-on on it.
run: build
	@scripts/packages $(NODE_PACKAGES)
	$(SUDO) install $(TARGET)/debug/moorage $(PREFIX)/bin/moorage
	@$(AS_ROOT) scripts/trial run $(PREFIX)/bin/moorage

## Boots a second cluster in a sandbox on this machine, to enrol as a workload cluster.
second-cluster:
	@$(AS_ROOT) scripts/trial second-cluster $(PREFIX)/bin/moorage

## Stops both. `moorage reset` then removes the appliance.
stop:
	@$(AS_ROOT) scripts/trial stop $(PREFIX)/bin/moorage

## Installs an optimised build.
install:
	@scripts/packages $(BUILD_PACKAGES)
	cargo build --locked --release
	$(SUDO) install $(TARGET)/release/moorage $(PREFIX)/bin/moorage

## ONLY=name runs the tests whose names hold that.
test: build $(MOORAGE_TEST_TOOLS)/helm3
	@scripts/packages $(TEST_PACKAGES)
	$(AS_ROOT) $(TARGET)/debug/moorage fetch --engine upstream
	$(CARGO_AS_ROOT) test --locked --no-fail-fast --lib --test it -- --test-threads 3 \
		$(if $(MOORAGE_TEST_DATA),--include-ignored) $(ONLY)

bench: build $(MOORAGE_TEST_TOOLS)/helm3
	@scripts/packages $(TEST_PACKAGES)
	$(AS_ROOT) $(TARGET)/debug/moorage fetch --engine upstream
	$(CARGO_AS_ROOT) bench --locked --bench targets -- $(ONLY)

lint:
	@scripts/packages $(BUILD_PACKAGES)
	cargo fmt --check
	cargo clippy --locked --all-targets -- --deny warnings
	cargo check --locked

build:
	@scripts/packages $(BUILD_PACKAGES)
	cargo build --locked

$(MOORAGE_TEST_TOOLS)/helm3: | build
	cargo run --locked --example fetch-test-tools $(MOORAGE_TEST_TOOLS)
