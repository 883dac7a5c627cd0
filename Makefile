PYTHON ?= python3
BIN := .venv/bin
# The commit of 0.1.0, which the benchmarks run beside today's code.
RELEASE := 82ba3e0a9fa7d91756661ab557d41c287e312c9d
PACKAGES := agent authoring bridges cli env_server gateway grader images interop reports runner tasks

.PHONY: install extras demo test lint bench fuzz peers constraints

install: .venv/.dependencies

extras: .venv/.extras

demo: install
	@$(BIN)/mcpyard demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: install extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@# mypy and import-linter can't follow `package-dir`, so they get a copy that is laid out as the wheel is.
	@rm -rf build/lint && mkdir -p build/lint && cp -Rp core build/lint/mcpyard && cp -Rp $(PACKAGES) build/lint/mcpyard
	MYPYPATH=build/lint $(BIN)/mypy
	PYTHONPATH=build/lint $(BIN)/lint-imports

# Only the group `release` needs git's history, so the others also run in a source archive.
BENCH_GROUPS = $(or $(filter-out -%,$(ARGS)),release)
BENCH_PEERS = agentenv seahaven benchmarks $(filter release,$(BENCH_GROUPS))

bench: install extras $(BENCH_PEERS:%=.peers/%/.installed)
	$(BIN)/python benchmarks/run.py $(ARGS)

.peers/release/.installed: | .venv/.dependencies
	@test -e .git || { echo "This folder is no git clone, so it lacks the release, commit $(RELEASE)." \
	    "Clone the repository, or name other groups, as in: make bench ARGS=calls" >&2; exit 1; }
	@git cat-file -e $(RELEASE)^{commit} 2>/dev/null || { echo "This clone lacks the release, commit $(RELEASE)." \
	    "If the clone is shallow, run: git fetch --unshallow. Or name other groups, as in: make bench ARGS=calls" >&2; exit 1; }
	rm -rf $(@D)
	$(PYTHON) -m venv --without-pip $(@D)
	git archive --prefix source/ --output $(@D)/source.tar $(RELEASE)
	tar -xf $(@D)/source.tar -C $(@D)
	$(BIN)/uv pip install --quiet --no-config --compile-bytecode --python $(@D)/bin/python $(@D)/source -c $(@D)/source/constraints.txt
	rm -r $(@D)/source $(@D)/source.tar
	@touch $@

fuzz: install extras
	$(BIN)/pip install --quiet atheris
	$(BIN)/python tests/helpers/fuzz.py $(ARGS)

# Other projects' software that tests run against, each in a virtual environment of its own.
# To move one on, edit its file, empty its constraints and run `make constraints`.
# A first line of `# python: 3.12` asks conda-forge for that Python, which needs micromamba.
# A line of `# pip: NAME` has pip install that first. Unlike uv, it heeds PIP_FIND_LINKS, which may hold a CPU build.
# A line of `# no-deps` installs only the packages that the file names.
peers: $(patsubst tests/peers/%.txt,.peers/%/.installed,$(wildcard tests/peers/*.txt))

.peers/%/.installed: tests/peers/%.txt tests/peers/constraints/%.txt | .venv/.dependencies
	rm -rf $(@D)
	version=$$(sed -n '1s/^# python: //p' $<); \
	if [ -n "$$version" ]; then micromamba create -qy -p $(CURDIR)/$(@D) -c conda-forge python=$$version; \
	else $(PYTHON) -m venv --without-pip $(@D); fi
	sed -n 's/^# pip: //p' $< | xargs -r $(BIN)/pip --python $(@D)/bin/python install --quiet --no-deps --no-compile
	$(BIN)/uv pip install --quiet --no-config --compile-bytecode --python $(@D)/bin/python -r $< -c $(word 2,$^) \
	    $$(grep -qx '# no-deps' $< && echo --no-deps)
	@touch $@

constraints: install extras peers
	{ echo '# The versions that the tests run on. Renew with `make constraints`.'; $(BIN)/pip freeze --exclude-editable; } > constraints.txt
	for peer in $(notdir $(basename $(wildcard tests/peers/*.txt))); do \
	    $(BIN)/uv pip freeze --quiet --python .peers/$$peer/bin/python | grep == | sed 's/+cpu$$//' > tests/peers/constraints/$$peer.txt; done

.venv/.dependencies: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "mcpyard needs Python 3.11 or later. Try: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt --upgrade setuptools
	$(BIN)/pip install --quiet -c constraints.txt --no-build-isolation -e '.[test,lint]'
	@# An editable install has no bytecode, and a sandbox can't write any.
	$(BIN)/python -m compileall -q -j 0 core $(PACKAGES)
	@touch $@

.venv/.extras: .venv/.dependencies
	$(BIN)/pip install --quiet -c constraints.txt --no-build-isolation -e '.[ray,vercel,bench,browser]'
	@touch $@
