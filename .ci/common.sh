# shellcheck shell=bash
# What the stages share. Sourcing it moves to the root of the tree.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Libtool compiles each file twice, and the builds have their generated code in common.
PATH=$PWD/build-ci/python/bin:/usr/lib/ccache:$PATH
export C_INCLUDE_PATH=$PWD/build-ci/dlpack/include:$PWD/build-ci/pjrt/tensorflow/include
# Libtool starts in half the time that it takes under bash, and bashisms in configure show.
export CONFIG_SHELL=/bin/sh

# sources PATTERN...
# Lists the project's files, committed or not.
sources() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

# Stages that run side by side may both find it missing.
generate_configure() {
    flock .ci/common.sh sh -c '[ -f configure ] || ./bootstrap'
}

# configure_build NAME [CONFIGURE_OPTION]...
# Configures build-ci/NAME, once. GPU kernels take long, and only the main build has them.
configure_build() {
    local directory=build-ci/$1
    shift
    [[ -f $directory/Makefile ]] && return
    generate_configure
    mkdir -p "$directory"
    (cd "$directory" &&
        ../../configure --quiet --disable-static --without-cuda-arch --without-hip-arch "$@")
}

# make_main [ARGUMENT]...
# Runs make in the main build, which the first stage leaves in build/.
make_main() {
    if [[ ! -f build/Makefile ]]; then
        generate_configure
        mkdir -p build
        (cd build && ../configure --quiet)
    fi
    make -s -C build -j"$(nproc)" "$@"
}

without_progress() {
    sed -E '/^(PASS:|SKIP:|  [A-Z]+ +[^ ]+$|checking )/d'
}

# run_tests DIRECTORY COMMAND...
# Runs a command that runs the tests of a build, shows the failures, and counts the results.
run_tests() {
    local directory=$1 status=0
    shift
    [[ ! -d $directory ]] || find "$directory" -name '*.trs' -delete
    VERBOSE=1 "$@" | without_progress || status=$?
    find "$directory" -name '*.trs' -exec sed -n 's/^:test-result: //p' {} + \
        >>"${WEIR_CI_RESULTS:-/dev/null}"
    return "$status"
}

# list_tests DIRECTORY
list_tests() {
    make -s -C "$1" Makefile >&2 # Remaking a stale one prints.
    # shellcheck disable=SC2016
    make -s -C "$1" --eval 'list: ; @printf "%s\n" $(TESTS)' list
}

# test_sanitized NAME SANITIZERS [PATTERN]
# Leaves out the tests whose paths match the pattern.
test_sanitized() {
    local make=(make -s -C "build-ci/$1" -j"$(nproc)") tests
    configure_build "$1" \
        {C,CXX}FLAGS="-O1 -g1 -fsanitize=$2 -fno-sanitize-recover=all -fno-omit-frame-pointer"
    tests=$(list_tests "build-ci/$1" | grep -vE "${3:-^$}" | xargs)
    # Several goals in one parallel make, from nothing, must be safe too.
    WEIR_TEST_EFFORT=${WEIR_TEST_EFFORT:-15} run_tests "build-ci/$1" \
        "${make[@]}" all python check TESTS="$tests"
}
