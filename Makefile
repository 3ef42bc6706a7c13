.PHONY: demo prepare-tests test check-types run-tests setup setup-core setup-workspace clean

CACHES = cache-navigator cache-simulator
# Modules are compiled to bytecode on their first import, even where that is turned off.
VENV_PYTHON = env -u PYTHONDONTWRITEBYTECODE .venv/bin/python

demo: setup-core
	@$(MAKE) --no-print-directory --jobs 2 $(CACHES)
	@$(VENV_PYTHON) scripts/demo.py

# Otherwise each of pytest's workers would compile the same kernels.
prepare-tests: setup-core
	@$(MAKE) --no-print-directory --jobs 3 setup-workspace $(CACHES)

# The import comes first because the ROS tests skip themselves where ROS is missing.
test: prepare-tests
	. ./env.sh && python -c 'import rclpy, eqa_interfaces.action'
	. ./env.sh && ruff check && ruff format --check
	. ./env.sh && lint-imports
	$(MAKE) --jobs 2 check-types run-tests

check-types:
	. ./env.sh && mypy

run-tests:
	. ./env.sh && OMP_WAIT_POLICY=PASSIVE $(VENV_PYTHON) -m pytest --numprocesses 2 --dist loadfile

setup:
	@scripts/setup.sh

setup-core setup-workspace: setup-%:
	@scripts/setup.sh $*

cache-%:
	@$(VENV_PYTHON) scripts/fill_caches.py $*

clean:
	rm -rf .venv build install log
