PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

SIMULATOR := ibsim-utils infiniband-diags libopensm9 libosmcomp5 libosmvendor5 libwrap0
CROSS_COMPILER := $(if $(filter aarch64,$(shell uname -m)),gcc-x86-64-linux-gnu libc6-dev-amd64-cross,gcc-aarch64-linux-gnu libc6-dev-arm64-cross)
SEED ?= 1
CASES ?= 300
REPORT ?= acceptance.md
BENCHMARKS := startup passive history explain report validate fabric check playbook mesh scale controller

.PHONY: demo test test-all fault-campaign acceptance bench lint unit captures dist docs setup
# `setup` installs python3-venv, so it must end before anything makes the venv.
.NOTPARALLEL:

demo: setup
	scripts/demo

test: setup lint
	scripts/install-debian-packages createrepo-c dnf gcc groff-base libc6-dev man-db
	"$(BIN)/pytest" -m "not slow" --durations=10

test-all: setup lint
	scripts/install-debian-packages chromium cmake createrepo-c cython3 dnf gcc gpg gpg-agent groff-base libc6-dev \
		libnl-3-dev libnl-route-3-dev libudev-dev make man-db pkg-config python3-dev $(CROSS_COMPILER) $(SIMULATOR)
	"$(BIN)/pytest" -p support.resume --durations=10

# It goes on where a run with the same seed and the same verifier stopped.
fault-campaign: setup
	PYTHONPATH=tests "$(BIN)/python" -m campaign --seed "$(SEED)" --cases $(CASES) $(if $(RELEASE),--release $(RELEASE))

acceptance: .venv/ready
	@PYTHONPATH=tests "$(BIN)/python" -m acceptance --inventory "$(INVENTORY)" --output "$(REPORT)" \
		$(if $(filter yes,$(DISPOSABLE)),--disposable)

bench: setup
	scripts/install-debian-packages time $(SIMULATOR)
	for name in $(BENCHMARKS); do PYTHONPATH=tests "$(BIN)/python" benchmarks/$$name.py || exit; done

unit: .venv/ready
	"$(BIN)/pytest" -p support.missing_programs -n auto -q -rfEs -m "not slow and not integration" tests/unit tests/fabric

captures: .venv/ready
	"$(BIN)/python" scripts/fetch_captures.py

lint: .venv/ready
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" verify/rdmakit lab/rdmalab hatch_build.py scripts/*.py benchmarks
	cd .venv && MYPYPATH=collections "$(BIN)/mypy" --config-file ../pyproject.toml --explicit-package-bases \
		collections/ansible_collections/rdmakit/stack/plugins
	"$(BIN)/ansible-lint" </dev/null

dist: .venv/ready
	"$(BIN)/python" scripts/dist.py dist

docs: .venv/ready
	"$(BIN)/python" scripts/reference.py

setup:
	scripts/install-debian-packages
	$(MAKE) --no-print-directory .venv/ready

# The collection is linked, not copied, so that playbooks always run the roles in this checkout.
.venv/ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON.")'
	test -x .venv/bin/pip || $(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --editable '.[dev]'
	mkdir -p .venv/collections/ansible_collections/rdmakit
	ln -sfn ../../../.. .venv/collections/ansible_collections/rdmakit/stack
	echo "$(CURDIR)/.venv/collections" >"$$(.venv/bin/python -c 'import site; print(site.getsitepackages()[0])')/rdmakit-collection.pth"
	touch $@
