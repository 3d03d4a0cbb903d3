#!/bin/sh
# Takes every figure of the manual from one build, on the machine's first GPU.
#
#   tools/bench/all.sh BUILD FOLDER
#
# BUILD has had `make` and `make python`. FOLDER gets a file for each part. PYTHON names the
# interpreter that has the frameworks. FOLDER needs 20 GB free, for checkpoints.
# A part that fails does not stop the others.
set -u
if [ $# -ne 2 ]; then
    echo "usage: $0 BUILD FOLDER" >&2
    exit 2
fi
here=$(dirname "$0")
build=$1
folder=$2
python=${PYTHON:-python3}
status=0
export PYTHONPATH="$build/bindings/python/site${PYTHONPATH:+:$PYTHONPATH}"

# take FILE COMMAND...
take() {
    file=$folder/$1
    shift
    echo "$file"
    "$@" >"$file" || status=1
}

mkdir -p "$folder" || exit
example=$build/examples/load_safetensors
[ -x "$example" ] || example= # It needs jansson.
take bench.json "$build/tools/weir" bench --json
take checkpoints.txt "$python" "$here/checkpoints.py" --folder "$folder" --example "$example"
take frameworks.txt "$python" "$here/frameworks.py" "$folder/bench.json"
take streaming.txt "$build/examples/weight_streaming"
take python.txt "$python" "$here/package.py"
take calls.txt "$python" "$here/calls.py"
take models.txt "$python" "$here/models.py" --json "$folder/models.json"
take speed.svg "$python" "$here/chart.py" "$folder/models.json"
take links.txt "$python" "$here/links.py"
take jax.txt "$python" "$here/jax_loops.py"

# These need no GPU.
take host.json "$build/tools/weir" bench --json --device host layout
take host.txt "$python" "$here/frameworks.py" "$folder/host.json"
take programs.txt "$python" "$here/programs.py"
exit "$status"
