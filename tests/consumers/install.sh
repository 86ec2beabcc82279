#!/usr/bin/env bash
# Usage: install.sh PYTHON ROUTE...
# Installs the project by each route (wheel, sdist, git) into a new environment of PYTHON outside the
# checkout, without extras, and runs the main job there. The wheel is built from the sdist.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
python=$1
shift
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
cd "$temporary_directory"

"$python" -m venv build-env
build-env/bin/pip install --quiet build

for route in "$@"; do
  case $route in
    wheel) build-env/bin/python -m build --outdir wheel "$root" && source=$(echo wheel/*.whl) ;;
    sdist) build-env/bin/python -m build --sdist --outdir sdist "$root" && source=$(echo sdist/*.tar.gz) ;;
    git) source="git+file://$root@$(git -C "$root" rev-parse HEAD)" ;;
    *) echo "unknown route '$route': it must be wheel, sdist or git" >&2 && exit 2 ;;
  esac
  "$python" -m venv "$route-env"
  "$route-env/bin/pip" install --quiet --no-cache-dir "${source:?the $route did not build}"
  "$route-env/bin/python" "$root/tests/consumers/main_job.py"
  echo "$route: installed on $("$python" -V), and ran the main job"
  unset source
done
