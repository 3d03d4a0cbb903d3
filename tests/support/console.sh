#!/bin/sh
# What `make check` shows of the tests that it skips.
# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

# show LINE...: as if the driver of one test program had printed them.
show() {
    sh "$WEIR_SOURCE_DIR/tests/support/skip-once" . printf '%s\n' "$@"
}

each_reason_is_shown_once_and_every_failure() {
    first='SKIP: a.test 1 - f on cuda # SKIP there is no cuda: no driver'
    other='SKIP: b.py - torch/nn is not installed'
    failure='FAIL: a.test 3 - g on cuda'
    {
        show "$first" 'SKIP: a.test 2 - g on cuda # SKIP there is no cuda' "$failure"
        show "$other" "$first" 'SKIP: c.py 1 - h # SKIP torch/nn is not installed' "$failure"
    } >shown
    printf '%s\n' "$first" "$failure" "$other" "$failure" | diff - shown
}

an_absent_device_is_skipped_unless_it_is_required() {
    (WEIR_TEST_REQUIRE='' need_device absent:0)
    [ $? -eq 77 ] || fail "it was not skipped"
    (WEIR_TEST_REQUIRE=absent need_device absent:0)
    [ $? -eq 1 ] || fail "it did not fail"
}

check each_reason_is_shown_once_and_every_failure
check an_absent_device_is_skipped_unless_it_is_required
finish
