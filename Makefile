# Each target sets up .venv first. Pass overrides as: make run ARGS="tree.max_depth=8"
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# CUDA 13 needs driver 580 or later. Empty where no NVIDIA driver answers.
CUDA_EXTRA ?= $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk -F. 'NR == 1 && $$1 ~ /^[0-9]+$$/ { print ($$1 >= 580 ? "cuda13" : "cuda12") }')
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
RUNTIME := $(VENV)/.installed-$(or $(CUDA_EXTRA),cpu)

.PHONY: run test lint

run: $(RUNTIME)
	$(BIN)/python -m pipelines.run +experiment=ltr_ndcg $(ARGS)

test: $(RUNTIME) $(VENV)/.extra-test
	@$(BIN)/python -m compileall -q pipelines rankline stages # for the commands that tests start
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 --dist=loadfile $(ARGS)

lint: $(RUNTIME) $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Rankline needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(RUNTIME): pyproject.toml | $(BIN)/pip
	@echo "Installing Rankline and its dependencies in $(VENV); the first time takes a few minutes."
	$(INSTALL) ".$(if $(CUDA_EXTRA),[$(CUDA_EXTRA)])"
	@touch $@

$(VENV)/.extra-%: pyproject.toml | $(RUNTIME)
	$(INSTALL) ".[$*]"
	@touch $@
