# Each target installs what it needs in .venv, with the Python version of .python-version.
PYTHON ?= python$(shell cat .python-version)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
CXX_SOURCES = $(shell find cpp src tests examples -name '*.[ch]pp')
WERROR ?= OFF
INSTALL = $(BIN)/pip install --quiet

.PHONY: build demo test test-cpp test-threads test-odr test-consumers test-install docs lint \
  format bench figures clean

.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -V || { echo "$(PYTHON) is required: install it, for example with" \
	  "'uv python install $$(cat .python-version)', or run make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv --clear --upgrade-deps .venv

# Each stamp file records that a dependency group, or the dependencies of all extras, are installed.
.venv/%.group: pyproject.toml .venv/pyvenv.cfg
	$(INSTALL) $(if $(filter unresolved,$*),--no-deps) --group $*
	@touch $@

.venv/extras: pyproject.toml .venv/build.group
	$(INSTALL) --no-build-isolation --only-deps ".[all,mpi]"
	@touch $@

build: .venv/build.group
	$(INSTALL) --no-build-isolation --editable . \
	  -Cbuild-dir=build/python -Ccmake.define.SCHATTEN_WERROR=$(WERROR)

demo: .venv/demo.group build
	$(BIN)/python examples/demo.py

test: .venv/extras .venv/test.group build .venv/unresolved.group
	$(BIN)/pytest -q

# Under AddressSanitizer and UBSan, with all assertions on. Requires the system's LAPACK and Eigen.
# The sanitisers make GCC report values as uninitialised that are not.
SANITISED = -DCMAKE_CXX_FLAGS="-fsanitize=address,undefined,float-cast-overflow \
  -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -Og -g1 -Wno-maybe-uninitialized"
test-cpp: .venv/build.group
	cmake -S . -B build/cpp -G Ninja -DCMAKE_BUILD_TYPE=None $(SANITISED) \
	  -DSCHATTEN_TESTS=ON -DSCHATTEN_WERROR=$(WERROR)
	cmake --build build/cpp
	ctest --test-dir build/cpp --output-on-failure

# The thread pool under ThreadSanitizer. setarch disables the address randomisation that it rejects.
test-threads: .venv/build.group
	cmake -S . -B build/threads -G Ninja -DCMAKE_BUILD_TYPE=None -DSCHATTEN_TESTS=ON \
	  -DCMAKE_CXX_FLAGS="-fsanitize=thread -O1 -g1" -DSCHATTEN_WERROR=$(WERROR)
	cmake --build build/threads --target test_thread_pool
	setarch -R ctest --test-dir build/threads -R thread_pool --output-on-failure --no-tests=error

# Link-time optimisation compares the classes of all files, and fails if two share a name.
test-odr: .venv/build.group
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps --wheel-dir build/odr . \
	  -Cbuild-dir=build/odr -Ccmake.build-type=None -Ccmake.define.CMAKE_CXX_FLAGS="-flto -Werror=odr"

# Builds and runs a C++ package that finds the installed library, and one that includes its sources.
test-consumers: .venv/build.group
	cmake -S . -B build/release
	cmake --build build/release --parallel 2
	cmake --install build/release --prefix build/prefix
	cmake -S tests/consumers/cpp -B build/found -G Ninja -DCMAKE_PREFIX_PATH=$(CURDIR)/build/prefix
	cmake --build build/found
	build/found/consumer
	cmake -S tests/consumers/cpp -B build/vendored -G Ninja -DSCHATTEN_SOURCE=$(CURDIR)
	cmake --build build/vendored
	build/vendored/consumer

# Each route compiles the core once more. All of them: ROUTES="wheel sdist git".
ROUTES ?= wheel
INSTALL_PYTHON ?= $(PYTHON)
test-install:
	tests/consumers/install.sh $(INSTALL_PYTHON) $(ROUTES)

# The manual as a site, in site/. A broken link or docstring fails it.
docs: .venv/docs.group
	$(BIN)/mkdocs build

lint: .venv/extras .venv/lint.group
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=python $(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(CXX_SOURCES)

format: .venv/lint.group
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format --quiet .
	@$(BIN)/clang-format -i $(CXX_SOURCES)

bench: .venv/extras .venv/bench.group build .venv/unresolved.group
	$(BIN)/asv machine --yes
	$(BIN)/asv run --python=same $(ASV_FLAGS)

figures: .venv/extras .venv/demo.group build
	$(BIN)/python examples/paper_figures.py docs/images
	$(BIN)/python examples/completion_thresholds.py docs/images
	mkdir -p build/tutorial
	cd build/tutorial && sed -n '/^```python/,/^```/{/^```/!p;}' ../../docs/tutorial.md | python -
	mv build/tutorial/*.png docs/images

clean:
	rm -rf build site .venv .asv
