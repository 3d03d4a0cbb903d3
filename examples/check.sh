#!/bin/sh
# Runs the examples for `make check`. Each checks its own results, and fails if they are wrong.

# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

example() {
    "$WEIR_BUILD_DIR/examples/$1"
}

# on_device NAME DEVICE [FILE]: FILE is in examples/.
on_device() {
    need_device "$2"
    "$WEIR_BUILD_DIR/examples/$1" ${3:+"$WEIR_SOURCE_DIR/examples/$3"} "$2"
}

pipeline() {
    need_device "$1"
    case $1 in
    host)
        WEIR_CHECK=1 "$WEIR_BUILD_DIR/examples/pipeline"
        return
        ;;
    cuda:*) module=$WEIR_BUILD_DIR/examples/add_to_words.fatbin ;;
    *) module=$WEIR_BUILD_DIR/examples/add_to_words.hsaco ;;
    esac
    [ -f "$module" ] || skip "there is no compiler for its kernel"
    WEIR_CHECK=1 "$WEIR_BUILD_DIR/examples/pipeline" "$1" "$module"
}

# The header has 128 bytes.
a_rank_loads_its_columns() {
    need_device "$1"
    [ -x "$WEIR_BUILD_DIR/examples/load_safetensors" ] || skip "Jansson is not installed"
    matrix='"w":{"dtype":"F16","shape":[2,4],"data_offsets":[3,19]}'
    vector='"b":{"dtype":"U8","shape":[3],"data_offsets":[0,3]}'
    printf '\200\0\0\0\0\0\0\0%-128sabcdefghijklmnopqrs' "{$matrix,$vector}" >tiny.safetensors
    "$WEIR_BUILD_DIR/examples/load_safetensors" tiny.safetensors "$1" 0 2 >loaded || return
    holds loaded "2 tensors, 11 bytes"
}

the_own_backend_runs_an_example() {
    WEIR_BACKENDS=$WEIR_BUILD_DIR/examples/own_backend.so "$WEIR_BUILD_DIR/examples/ring_buffer" own
}

the_trace_has_each_layer() {
    "$WEIR_BUILD_DIR/examples/trace_overlap" trace.json || return
    [ "$(grep -c '"cat":"copy"' trace.json)" -eq 8 ] || fail "$(cat trace.json)"
}

for device in $(devices); do
    check on_device demo "$device" scattered_rows.hlo
    check on_device load_weights "$device" scattered_rows.hlo
    check a_rank_loads_its_columns "$device"
    check pipeline "$device"
    for name in time_copy prefetch_layers ring_buffer find_race all_reduce; do
        check on_device "$name" "$device"
    done
done
check the_trace_has_each_layer
check the_own_backend_runs_an_example
check example weight_streaming
finish
