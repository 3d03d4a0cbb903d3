# shellcheck shell=sh
# Running the command, for its tests.
# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

data=$WEIR_SOURCE_DIR/tests/data

# exits STATUS ARGUMENT...: runs weir, and leaves what it printed in ./stdout and ./stderr.
exits() {
    expected=$1
    shift
    "$weir" "$@" >stdout 2>stderr
    status=$?
    [ "$status" -eq "$expected" ] || fail "weir $*: status $status, not $expected: $(cat stderr)"
}

# run_case NAME PROGRAM [OPTION]...: runs it on the inputs in tests/data/NAME, into ./out.
run_case() {
    folder=$data/$1
    shift
    for input in "$folder"/in*.npy; do
        set -- "$@" --input "$input"
    done
    exits 0 run "$@" --output-dir out
}

# matches_case NAME PROGRAM [OPTION]...: the same, and compares with JAX's outputs.
matches_case() {
    rm -rf out
    run_case "$@"
    for output in "$folder"/out*.npy out/*; do
        same "out/${output##*/}" "$folder/${output##*/}"
    done
}
