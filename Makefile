# Each target sets up all that it needs in .venv. docs/how-to-run.md has the commands for Windows.
PYTHON ?= python3
COLAB_PYTHON ?= python3.13
BIN := .venv/bin
# How many tests or notebooks run at a time. A notebook's cells must share one process.
JOBS ?= 2
PYTEST := pytest -q -n $(JOBS)
NBVAL := --dist loadfile --nbval-lax --nbval-current-env --nbval-cell-timeout=900 chapters exercises
BUILD := $(BIN)/jupyter-book build . --warningiserror --keep-going
# The arrays are small. More threads gain nothing, and stall each other on a busy machine.
export OMP_NUM_THREADS ?= 1

.PHONY: book test quick lint browser test-colab test-seeds gpu release picture url pins clean

# Execute the notebooks that have not run on this version of the package, and build _build/html.
book: .venv/installed
	$(BUILD)

# Everything. The build reuses the outputs of nbval's run.
test: lint browser
	$(BIN)/$(PYTEST) -m "not browser"
	$(BIN)/$(PYTEST) --keep-outputs $(NBVAL)
	$(BUILD)
	$(BIN)/$(PYTEST) -m browser

# No notebooks, no long training and no browser.
quick: lint
	$(BIN)/$(PYTEST) -m "not slow and not browser"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

browser: .venv/installed
	$(BIN)/python tests/chromium.py

# On Colab's Python and package versions: the tests, and each notebook as a student would run it.
test-colab: .venv-colab/installed
	.venv-colab/bin/$(PYTEST) -m "not browser and not gradescope"
	.venv-colab/bin/python tests/rehearsal.py --from-git --twice

# The chapters' claims, under other luck.
test-seeds: .venv/installed
	$(BIN)/python tests/rehearsal.py chapters/*.ipynb --shift $(or $(SHIFT),1)

# On a machine with a GPU. It installs nothing, and needs only torch, NumPy, Gymnasium and pytest.
gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'torch finds no CUDA device'"
	$(PYTHON) -m pytest -q tests/gpu
	$(PYTHON) -m benchmarks dqn-gpu

# Write the student notebooks from exercises/masters.
release: .venv/installed
	$(BIN)/rlcourse release

# Redraw the picture of the welcome page and the README.
picture: .venv/installed
	$(BIN)/python docs/_ext/route.py

url: .venv/installed
	$(BIN)/python docs/_ext/repository.py $(URL) $(if $(BRANCH),--branch $(BRANCH))

# Pin what .venv now holds. A build tag such as +cpu is dropped, so any build of that version fits.
pins:
	echo "# The versions that the book is built and tested with. Written by \`make pins\`." > constraints.txt
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' >> constraints.txt

clean:
	rm -rf _build

# The last step lets matplotlib index its fonts now, and not in the middle of a chapter.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	$(BIN)/python -c "import matplotlib.font_manager"
	touch $@

.venv-colab/installed: pyproject.toml constraints-colab.txt
	$(COLAB_PYTHON) -m venv .venv-colab
	.venv-colab/bin/python -m pip install -q -c constraints-colab.txt -e ".[test]"
	touch $@
