#!/bin/sh
# Both forms of each program in tests/data that only moves data give JAX's files, byte for byte,
# from their text and from their saved plans, and have no race.
# shellcheck source=tests/command/common.sh
. "$WEIR_SOURCE_DIR/tests/command/common.sh"

gives_jaxs_outputs() {
    need_device "$3"
    matches_case "$1" "$data/$1/$2.hlo" --device "$3"
    exits 0 compile "$data/$1/$2.hlo" -o plan
    matches_case "$1" plan --device "$3" --check
}

for device in $(devices); do
    for path in "$data"/*/; do
        name=$(basename "$path")
        case $name in mlp_scan | softmax_scan | offloaded_grad) continue ;; esac
        check gives_jaxs_outputs "$name" lowered "$device"
        check gives_jaxs_outputs "$name" optimized "$device"
    done
done
finish
