#!/usr/bin/env bash
# Usage: test_wheel.sh UV PYTHON_VERSION
# Installs the wheel outside the checkout, and matches a synthetic scan with the default pipeline.
set -euo pipefail
uv=$1
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT

"$uv" build --quiet --wheel --out-dir "$work_directory"
cd "$work_directory"
"$uv" venv --quiet --python "$2" environment
"$uv" pip install --quiet --python environment/bin/python ./*.whl

export FEXFRAME_CACHE="$work_directory/cache"
environment/bin/python - <<'PYTHON'
import fexframe

(record,) = fexframe.create("dataset", "people", subjects=1, expressions=[]).records()
fexframe.write_mesh("scan.ply", record.scan.mesh())
PYTHON
environment/bin/fexframe match scan.ply -o matched
grep --quiet '^scan,ok,' matched/matches.csv
echo "The wheel matches a scan on $(environment/bin/python --version)."
