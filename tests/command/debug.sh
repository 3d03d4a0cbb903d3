#!/bin/sh
# weir run --check and --trace.
# shellcheck source=tests/command/common.sh
. "$WEIR_SOURCE_DIR/tests/command/common.sh"

a_race_fails_the_run_and_is_listed() {
    need_device "$1"
    set -- run "$data/softmax_scan/lowered.hlo" --device "$1" --input "$data/softmax_scan/in0.npy" \
        --bind "$WEIR_BUILD_DIR/tests/command/careless.so" --output-dir out
    exits 1 "$@" --check --trace trace.json
    holds stderr '"careless kernel" writes them on'
    holds stderr 'To fix it, make'
    absent out
    absent trace.json
    WEIR_CHECK=1 exits 1 "$@"
    holds stderr 'race on'
}

bound_compute_has_no_race() {
    need_device "$2"
    for form in lowered optimized; do
        run_case "$1" "$data/$1/$form.hlo" --device "$2" --check \
            --bind "$WEIR_BUILD_DIR/tests/lower/binder.so"
    done
}

a_trace_is_written_with_the_outputs() {
    need_device "$1"
    matches_case two_streams "$data/two_streams/optimized.hlo" --device "$1" --trace trace.json
    holds trace.json '"args":{"name":"main"}'
    holds trace.json '"cat":"copy"'
    rm -r out
    exits 1 run "$data/copy_to_host/lowered.hlo" --input "$data/copy_to_host/in0.npy" \
        --device "$1" --output-dir out --trace missing/trace.json
    holds stderr missing/trace.json
    absent out
}

a_full_trace_costs_no_output() {
    [ "${WEIR_TEST_EFFORT:-100}" -ge 100 ] || skip "a million operations are too much effort"
    case ${WEIR_CC:-} in *-fsanitize*) skip "a million operations take long in a sanitizer" ;; esac
    cat >long.hlo <<'END'
HloModule long
body {
  i = s32[] parameter(0)
  effect = f32[] custom-call(), custom_call_target="f", custom_call_has_side_effect=true
  one = s32[] constant(1)
  ROOT next = s32[] add(i, one)
}
condition {
  i = s32[] parameter(0)
  end = s32[] constant(530000)
  ROOT more = pred[] compare(i, end), direction=LT
}
ENTRY main {
  zero = s32[] constant(0)
  ROOT count = s32[] while(zero), condition=condition, body=body
}
END
    exits 0 run long.hlo --device host --bind "$WEIR_BUILD_DIR/tests/command/careless.so" \
        --output-dir out --trace /dev/null
    holds stderr 'has only the first'
    holds out/out0.npy NUMPY
}

check a_full_trace_costs_no_output
for device in $(devices); do
    check a_race_fails_the_run_and_is_listed "$device"
    check a_trace_is_written_with_the_outputs "$device"
    for name in mlp_scan softmax_scan offloaded_grad; do
        check bound_compute_has_no_race "$name" "$device"
    done
done
finish
