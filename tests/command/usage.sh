#!/bin/sh
# The command's arguments, and what info, streams and explain print.
# shellcheck source=tests/command/common.sh
. "$WEIR_SOURCE_DIR/tests/command/common.sh"

every_command_has_help() {
    exits 0 --version
    grep -qx 'weir [0-9]*\.[0-9]*\.[0-9]*' stdout || fail "version: $(cat stdout)"
    exits 0 --help
    holds stdout '  streams '
    commands=$(sed -n 's/^  \([a-z][a-z]*\) .*/\1/p' stdout)
    for command in $commands; do
        exits 0 "$command" --help
        holds stdout "Usage: weir $command"
    done
}

# misused TEXT ARGUMENT...
misused() {
    text=$1
    shift
    exits 2 "$@"
    holds stderr "$text"
    [ ! -s stdout ] || fail "weir $* printed $(cat stdout)"
}

wrong_usage_is_status_2() {
    misused 'Usage: weir'
    misused "unknown command 'ru'" ru
    misused "unknown option '--jso'" info --jso
    misused "unexpected argument 'host'" info host
    misused '--json takes no value' info --json=yes
    misused 'MODULE.hlo is missing' streams --json
    misused "MODULE.hlo is given twice: 'a' and 'b'" streams a b
    misused '--streams needs a value' streams a --streams
    misused '--output-dir is missing' run a
    misused '--input needs a value' run a --input --output-dir out
    misused 'only one file can come from standard input' run - --input - --output-dir out
    misused '--trace needs a file' run a --output-dir out --trace -
    for number in 0 -1 2x ' 2' 99999999999999999999; do
        misused "must be a number from 1 to 2147483647, not '$number'" streams a --streams "$number"
    done
}

names_stay_text() {
    exits 1 streams -- "$(printf -- '-%%n\033[2J\377')"
    holds stderr 'weir: cannot read -%n\x1b[2J\xff: No such file'
}

info_lists_every_backend() {
    exits 0 info
    grep -qx host stdout || fail "no host in $(cat stdout)"
    exits 0 info --json
    holds stdout '{"name": "host", "available": true, "devices": ['
    holds stdout '{"name": "cuda", '
    if grep '"available": false' stdout | grep -v '"reason": "[^"]'; then
        fail 'a missing backend has no reason'
    fi
}

write_module() {
    cat >m.hlo <<'END'
HloModule m
%fused { %x = f32[] parameter(0) }
%callee { %y = f32[] parameter(0) }
ENTRY %main {
  %p = f32[] parameter(0)
  %a = ((f32[]), f32[]) fusion-start(%p), kind=kLoop, calls=%fused
  %b = ((f32[]), f32[]) call-start(%p), to_apply=%callee
}
END
}

streams_prints_json() {
    write_module
    exits 0 streams --json --streams=1 - <m.hlo
    tr -d ' \n' <stdout >actual
    printf %s '{"callee":{"y":{"stream":1}},"main":{"p":{"stream":0},' \
        '"a":{"source":0,"destination":1},"b":{"source":0,"destination":1}}}' >expected
    same actual expected
}

streams_prints_text() {
    write_module
    exits 0 streams m.hlo
    holds stdout '  2        y (parameter)'
    holds stdout '  0 -> 2   b (async-start)'
}

streams_numbers_every_program() {
    for module in "$data"/*/*.hlo; do
        exits 0 streams "$module" --json
        holds stdout '{"stream": 0}'
    done
}

explain_names_the_device_that_it_chose() {
    exits 0 explain "$data/reverse_rows/lowered.hlo"
    holds stderr 'weir: using device '
    holds stdout '1 launch'
    exits 0 explain "$data/reverse_rows/lowered.hlo" --device host --dot
    [ ! -s stderr ] || fail "it said $(cat stderr)"
    holds stdout digraph
    exits 1 explain "$data/reverse_rows/lowered.hlo" --device abacus
    holds stderr abacus
}

what_computes_asks_for_a_binder() {
    exits 1 explain "$data/mlp_scan/lowered.hlo"
    holds stderr 'name one with --bind'
}

lost_output_is_a_failure() {
    write_module
    "$weir" streams m.hlo >&- 2>stderr && fail 'a closed standard output passed'
    holds stderr 'cannot write to standard output'
    [ -w /dev/full ] || skip 'there is no /dev/full'
    "$weir" run --help >/dev/full 2>stderr && fail 'a full disk passed'
    holds stderr 'No space left'
}

check every_command_has_help
check wrong_usage_is_status_2
check names_stay_text
check info_lists_every_backend
check streams_prints_json
check streams_prints_text
check streams_numbers_every_program
check explain_names_the_device_that_it_chose
check what_computes_asks_for_a_binder
check lost_output_is_a_failure
finish
