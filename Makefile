PYTHON ?= python3
BIN := .venv/bin
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
READY := .venv/.installed

.PHONY: demo test lint test-outside constraints

demo: $(READY)
	$(BIN)/bert-jax sweep --experiment=demo --workdir=runs/demo

test: $(READY)
	$(BIN)/pytest -q $(PARALLEL) -m 'not outside and not slow'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs the model hub, the real corpora, Chromium and Slurm. On Linux, PyTorch is a download of several GB.
test-outside: $(READY)
	$(BIN)/python -m pip install -q -c constraints.txt torch==2.13.0 transformers==5.27.1
	$(BIN)/pytest -q $(PARALLEL) -m 'outside or slow'

# uv installs in seconds what takes pip minutes.
$(READY): setup.py constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[test,lint]'
	touch $@

constraints:
	$(BIN)/uv pip compile -q setup.py --extra test --extra lint --universal --python-version 3.11 \
		--upgrade --no-annotate --custom-compile-command 'make constraints' -o constraints.txt
