# What `arm` and `windows` share. Each builds a foreign Python in $folder once, installs soop's wheel in it, and runs
# pytest on it from the checkout. WHEEL names a wheel to test in place of a new one.
set -euo pipefail
folder=$(realpath --canonicalize-missing "${1:?Give a folder to work in, and then any arguments for pytest.}")
shift
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
mkdir -p "$folder"

# foreign ARGUMENT ...: that Python, without the settings of the host's. Its kernel cache stays in the folder, so a
# second run compiles only what has changed. Under Wine its standard streams must be pipes.
foreign() {
  env -u PYTHONPATH -u PYTHONDONTWRITEBYTECODE -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE -u SOOP_CACHE_DIR \
    "$folder/python" -u "$@" </dev/null 2>&1 | cat
}

# install_wheel PYTHON_VERSION PLATFORM SITE_PACKAGES
install_wheel() {
  local wheel=${WHEEL:-}
  if [ -z "$wheel" ]; then
    # Kernels that were compiled for the host would be of no use.
    SOOP_PRECOMPILE=none uv build --quiet --wheel --clear --out-dir "$folder/dist"
    wheel=$(echo "$folder"/dist/soop-*.whl)
  fi
  # Unlike pip, uv chooses dependencies by the markers of the platform that it is given.
  uv pip install --quiet --python-version "$1" --python-platform "$2" --only-binary :all: --target "$3" \
    --reinstall-package soop "${wheel}[onnx]" hypothesis polars pytest pytest-xdist
}

# run_tests [PYTEST_ARGUMENT ...]: the paths among the arguments, or else those of order.txt, with a line for each test.
# With no arguments at all, the host's Python then checks the models that the foreign one saves.
run_tests() {
  foreign -m pytest -v -p no:cacheprovider -o "testpaths=$(grep -v '^#' tests/platforms/order.txt | xargs)" "$@"
  if [ $# = 0 ]; then
    foreign -m tests.platforms.exchange save "$folder/models"
    python -m tests.platforms.exchange check "$folder/models"
  fi
}
