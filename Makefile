# The first use makes .venv with the Python of .python-version, and the first fit installs Stan.
# PYTHON=... names an interpreter. Without it, scripts/create_venv.sh finds or downloads one.
VENV ?= .venv
BIN := $(VENV)/bin
OUT ?= results
DIST ?= dist
CREATE_VENV := PYTHON="$(PYTHON)" sh scripts/create_venv.sh

TRUEMAN_URL ?= https://raw.githubusercontent.com/bentrueman/bentrueman.github.io/646b3a8e05a9e06808ac80e086f521d44f96603c/_posts/2023-06-20-a-bayesian-approach-to-predicting-disinfection-byproduct-formation-using-regularizing-priors/data-clean/dataset-plant.csv
TRUEMAN_SHA256 ?= 83177ade98cab660692dc221c757087cd8df682645cd1418660bd39b7e02bbad
ifdef DBP_CV_REFERENCE_DATA
TRUEMAN_CSV ?= $(DBP_CV_REFERENCE_DATA)/trueman/dataset-plant.csv
else
TRUEMAN_CSV ?= downloads/dataset-plant.csv
endif

.PHONY: run test test-unit lint mypy-linux mypy-win32 wheel trueman trueman-data bench corners parafac calibration accuracy noise service timings example-data clean

run: $(VENV)/installed
	$(BIN)/dbp-cv run --config configs/example.toml --out "$(OUT)/example"

test: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile $(TESTS)

test-unit: $(VENV)/installed-dev
	$(BIN)/python -m pytest -n 2 --dist loadfile tests/unit

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(MAKE) --no-print-directory -j2 mypy-linux mypy-win32
	$(BIN)/lint-imports

# Each has its own cache, since they run side by side and would invalidate a shared one.
mypy-linux mypy-win32: mypy-%:
	$(BIN)/mypy --platform $* --cache-dir .mypy_cache/$*

wheel: $(VENV)/installed-dev
	HATCH_BUILD_HOOKS_ENABLE=true $(BIN)/python -m hatchling build --target wheel --directory "$(DIST)"

trueman: $(VENV)/installed trueman-data
	$(BIN)/dbp-cv run "$(TRUEMAN_CSV)" --config configs/trueman-2023.toml --out "$(OUT)/trueman"

trueman-data: $(VENV)/installed
	$(BIN)/python benchmarks/download.py "$(TRUEMAN_URL)" $(TRUEMAN_SHA256) "$(TRUEMAN_CSV)"

bench: $(VENV)/installed trueman-data $(VENV)-peers/installed
	$(BIN)/python -m benchmarks.speed "$(TRUEMAN_CSV)" $(VENV)-peers/bin/python
	$(BIN)/python -m benchmarks.forms "$(TRUEMAN_CSV)"

parafac: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.parafac "$(DBP_CV_REFERENCE_DATA)"

corners: $(VENV)/installed
	$(BIN)/python -m benchmarks.corners "$(DBP_CV_REFERENCE_DATA)"

calibration: $(VENV)/installed
	$(BIN)/python -m benchmarks.calibration

accuracy: $(VENV)/installed
	$(BIN)/python -m benchmarks.accuracy "$(DBP_CV_REFERENCE_DATA)" "$(OUT)/accuracy"

noise: $(VENV)/installed
	$(BIN)/python -m benchmarks.noise

service: $(VENV)/installed
	$(BIN)/python -m benchmarks.service "$(DBP_CV_REFERENCE_DATA)"
	$(BIN)/python -m benchmarks.updating "$(DBP_CV_REFERENCE_DATA)"

timings: $(VENV)/installed
	$(BIN)/python -m benchmarks.timings
	$(BIN)/python benchmarks/reading.py
	$(BIN)/python -m benchmarks.lab_sheet

example-data: $(VENV)/installed
	$(BIN)/dbp-cv simulate --excitations 22 --emissions 41 --out data/simulated.csv

clean:
	rm -rf "$(VENV)" "$(VENV)-peers" .venv-python dist

$(VENV)/installed: pyproject.toml .python-version
	@$(CREATE_VENV) $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# The peers have an environment of their own, so that they never touch dbp-cv's imports.
$(VENV)-peers/installed: pyproject.toml .python-version
	@$(CREATE_VENV) $(VENV)-peers
	$(VENV)-peers/bin/python -m pip install --quiet --upgrade nutpie pymc
	touch $@
