#!/bin/sh
# Runs the programs that test a device on the stand-in drivers, posing as new and old releases.
tests=${WEIR_BUILD_DIR:-.}/tests
count=0
filter=
unset WEIR_TEST_PJRT_PLUGIN # Such a plugin needs the real driver.

# check BACKEND VERSION PROGRAM...
check() {
    backend=$1
    version=$2
    shift 2
    for program; do
        [ -x "$program" ] || continue
        count=$((count + 1))
        title="${program#"$tests"/} on $backend $version"
        if output=$(LD_LIBRARY_PATH=$tests/drivers/stand_in${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
            WEIR_STAND_IN_VERSION=$version WEIR_TEST_DEVICES=$backend WEIR_TEST_REQUIRE=$backend \
            WEIR_TEST_FILTER=${WEIR_TEST_FILTER:-$filter} \
            WEIR_TEST_EFFORT=$((${WEIR_TEST_EFFORT:-100} / 10)) "$program" 2>&1); then
            echo "ok $count - $title"
        else
            echo "not ok $count - $title"
            printf '%s\n' "$output" | sed '/^ok /d; s/^/# /'
        fi
    done
}

# check_layers BACKEND VERSION LEAST_EFFORT
# They take long, so a build that is tested with less effort leaves them out.
check_layers() {
    [ "${WEIR_TEST_EFFORT:-100}" -ge "$3" ] || return 0
    for layer in core dlpack debug pjrt jax ipc; do
        check "$1" "$2" "$tests/$layer"/*.test
    done
    # In these layers, a test that is not given a device never meets the driver.
    filter=" on $1"
    for layer in copy file prefetch prepare lower; do
        check "$1" "$2" "$tests/$layer"/*.test
    done
    filter=
}

set --
for program in capture events launch mappings native; do
    set -- "$@" "$tests/drivers/$program.test"
done
if [ -f "$tests/drivers/stand_in/libcuda.so.1" ]; then
    check cuda 13000 "$@"
    check_layers cuda 13000 10
    check cuda 13000 "$tests/link/transfers.test"
    check cuda 12080 "$@"
    check cuda 12000 "$@"
fi
if [ -f "$tests/drivers/stand_in/libamdhip64.so.7" ]; then
    check hip 70200000 "$@"
    check_layers hip 70200000 100
    check hip 60300000 "$@"
    check_layers hip 60300000 15
    check hip 71500000 "$@" "$tests/link/transfers.test"
    check hip 50200000 "$@" "$tests/ipc/sharing.test"
fi
echo "1..$count"
