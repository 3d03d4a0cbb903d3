#!/bin/sh
# Runs the examples for `make check`. Each checks its own results, and fails if they are wrong.

# shellcheck source=tests/command/common.sh
. "$WEIR_SOURCE_DIR/tests/command/common.sh"

example() {
    "$WEIR_BUILD_DIR/examples/$1"
}

demo() {
    need_device "$1"
    "$WEIR_BUILD_DIR/examples/demo" "$WEIR_SOURCE_DIR/examples/scattered_rows.hlo" "$1"
}

for device in $(devices); do
    check demo "$device"
done
check example weight_streaming
finish
