#!/bin/sh
# Builds the CUDA program in docs/kernels.md, and runs it where there is a card.
# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

it_builds() {
    [ -n "${WEIR_NVCC-}" ] || skip "there is no nvcc"
    case ${WEIR_CC-} in *-fsanitize* | *-flto*) skip "nvcc cannot link such objects" ;; esac
    $WEIR_NVCC -I"$WEIR_SOURCE_DIR/include" "$WEIR_BUILD_DIR/tests/docs/kernels.cu" \
        "$WEIR_BUILD_DIR/.libs/libinternal.a" -o "$scratch/add"
}

it_adds() {
    [ -x "$scratch/add" ] || skip "it is not built"
    need_device cuda:0
    "$scratch/add" >output || fail "$(cat output)"
    echo 7 | diff - output
}

check it_builds
check it_adds
finish
