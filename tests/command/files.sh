#!/bin/sh
# Programs as people save them give the same result, and a run that fails leaves nothing behind.
# shellcheck source=tests/command/common.sh
. "$WEIR_SOURCE_DIR/tests/command/common.sh"

sample=$data/ring_buffer/optimized.hlo

ordinary_files_give_the_same_result() {
    { printf '\357\273\277// note\r\n' && awk '{ printf "%s\r\n", $0 }' "$sample"; } >windows.txt
    printf %s "$(tr ' ' '\t' <"$sample" | tr -d %)" >'tabs, and no newline.weir'
    for program in windows.txt ./*.weir; do
        matches_case ring_buffer "$program" --device host
    done
    matches_case ring_buffer - --device=host <"$sample"
}

# refused TEXT: standard input is the program.
refused() {
    cat >m.hlo
    exits 1 run m.hlo --device host --output-dir out
    holds stderr "$1"
    absent out
}

bad_programs_get_their_line_and_cause() {
    printf '' | refused 'm.hlo:1: this file is empty' &&
        sed 20q "$sample" | refused 'm.hlo:20: ' &&
        echo 'module @jit_f {' | refused 'StableHLO' &&
        printf 'e {\n c = f32[999] constant({...}) }' | refused 'm.hlo:2: c: the constant' &&
        printf 'e { a = s32[4] iota(), iota_dimension=0\n s = s32[5] slice(a), slice={[0:5]} }' |
        refused 'm.hlo:2: s: ' &&
        printf 'e { a = f32[4] parameter(0)\n t = f32[4] tanh(a) }' | refused 'm.hlo:2: t: ' ||
        exit
    exits 1 run . --output-dir out
    holds stderr 'cannot read .: Is a directory'
    exits 1 run /dev/zero --output-dir out
    holds stderr 'binary data'
}

a_saved_plan_is_known_by_its_content() {
    exits 0 compile "$sample" -o plan.hlo
    [ ! -s stderr ] || fail "it said $(cat stderr)"
    exits 0 compile - -o - <"$sample"
    same stdout plan.hlo
    matches_case ring_buffer - --device host <plan.hlo
    rm -r out
    exits 1 streams plan.hlo
    holds stderr 'plan.hlo is a saved plan, not HLO text'
    dd if=plan.hlo bs=100 count=1 2>/dev/null | refused 'm.hlo: ' &&
        tr 'w' 'v' <plan.hlo | refused 'its first bytes are damaged' &&
        tr 'g' 'f' <plan.hlo | refused checksum
}

a_failed_compile_keeps_the_old_plan() {
    echo old | tee old >plan
    exits 1 compile old -o plan
    echo "e { c = s64[300] constant({$(awk 'BEGIN { while (++i <= 300) print i * i * i }')}) }" >m.hlo
    (ulimit -f 1 && exits 1 compile m.hlo -o plan) || exit
    holds stderr 'cannot write plan: File too large'
    same plan old
    [ "$(echo plan*)" = plan ] || fail "it left $(echo plan*)"
}

a_missing_binder_is_named() {
    exits 1 run "$sample" --bind none.so --output-dir out
    holds stderr 'cannot load the binder: '
    holds stderr ./none.so
}

# Its first result is small, and its second has 4 MB.
write_module() {
    echo 'e { a = f32[] constant(1) b = f32[1000000] broadcast(a), dimensions={} r = tuple(a, b) }' >m.hlo
}

fails_on_a_small_disk() {
    (ulimit -f 64 && exits 1 run m.hlo --device host --output-dir "$1") || exit
    holds stderr "cannot write $1/out1.npy: File too large"
}

a_failed_write_leaves_nothing_new() {
    write_module
    fails_on_a_small_disk new/out
    absent new
}

a_failed_write_keeps_old_files() {
    write_module
    mkdir out
    echo old | tee old >out/out0.npy
    fails_on_a_small_disk out
    mkdir out/out1.npy
    exits 1 run m.hlo --device host --output-dir out
    holds stderr 'out1.npy: Is a directory'
    same out/out0.npy old
    [ "$(echo out/*)" = 'out/out0.npy out/out1.npy' ] || fail "it left $(echo out/*)"
    exits 1 run m.hlo --device host --output-dir old/out
    holds stderr 'cannot create the directory old/out: Not a directory'
}

links_are_written_through() {
    write_module
    mkdir out
    echo old >target
    ln -s ../target out/out0.npy
    exits 0 run m.hlo --device host --output-dir out/
    holds target NUMPY
    [ -w /dev/full ] || skip 'there is no /dev/full'
    ln -sf /dev/full out/out1.npy
    exits 1 run m.hlo --device host --output-dir out
    holds stderr 'No space left'
}

# The second result goes to a pipe, which holds the command while its first file is pending. The
# signal is TERM because a shell has its background jobs ignore INT.
a_signal_while_writing_leaves_nothing() {
    write_module
    mkdir out
    mkfifo out/out1.npy
    "$weir" run m.hlo --device host --output-dir out &
    exec 3<>out/out1.npy
    timeout 60 dd bs=1 count=1 <&3 >/dev/null || fail 'it never wrote to the pipe'
    exec 4<out/out1.npy 3>&-
    kill -TERM $!
    cat <&4 >/dev/null
    wait $!
    [ $? -gt 128 ] || fail 'it did not end by the signal'
    [ "$(echo out/*)" = out/out1.npy ] || fail "it left $(echo out/*)"
}

# Writes m.hlo, which has one input and one result, and x.npy for it.
write_identity() {
    echo 'e { c = f32[] constant(1) }' >m.hlo
    exits 0 run m.hlo --device host --output-dir .
    mv out0.npy x.npy
    echo 'e { x = f32[] parameter(0) }' >m.hlo
}

earlier_results_are_not_left_among_new_ones() {
    write_module
    exits 0 run m.hlo --device host --output-dir out
    echo old | tee old >out/out0.npy
    write_identity
    exits 1 run m.hlo --device host --input x.npy --output-dir out
    holds stderr 'out/out1.npy would be left among the results, and this program has 1'
    same out/out0.npy old
    mv out/out1.npy out/out12.npy
    exits 1 run m.hlo --device host --input x.npy --output-dir out
    holds stderr out/out12.npy
    mv out/out12.npy out/out01.npy
    touch out/out.npy out/out1.npy.old out/output1.npy
    exits 0 run m.hlo --device host --input x.npy --output-dir out
    same out/out0.npy x.npy
}

# clashes TEXT ARGUMENT...: the command is refused, and the files that it reads are as they were.
clashes() {
    text=$1
    shift
    cat m.hlo x.npy >before
    exits 1 "$@"
    holds stderr "$text"
    cat m.hlo x.npy | same - before || exit
}

compiling_overwrites_no_input() {
    write_identity
    ln -s m.hlo soft
    ln m.hlo hard
    for plan in m.hlo "$PWD/./m.hlo" soft hard; do
        clashes "the plan $plan would overwrite the module m.hlo" compile m.hlo -o "$plan"
    done
    clashes 'would overwrite the module -' compile - -o soft <m.hlo
    clashes 'would overwrite the binder x.npy' compile m.hlo --bind x.npy -o ./x.npy
    exits 0 compile m.hlo -o /dev/null
}

a_run_overwrites_no_input_and_no_other_output() {
    write_identity
    set -- run m.hlo --device host --input x.npy --output-dir
    clashes 'the trace x.npy would overwrite the input x.npy' "$@" out --trace x.npy
    clashes 'would overwrite the program m.hlo' "$@" out --trace out/../m.hlo
    clashes 'would overwrite the result out/out0.npy' "$@" out --trace ./out//out0.npy
    absent out
    mkdir out
    ln -s ../x.npy out/out0.npy
    clashes 'the result out/out0.npy would overwrite the input x.npy' "$@" out
    exits 0 "$@" . --trace t.json
    same out0.npy x.npy

    write_module
    ln -s out0.npy out/out1.npy
    clashes 'out/out1.npy would overwrite the result out/out0.npy' \
        run m.hlo --device host --output-dir out
}

a_run_does_not_overwrite_its_binder() {
    write_identity
    binder=$WEIR_BUILD_DIR/tests/lower/binder.so
    cp "$binder" binder.so
    clashes 'would overwrite the binder binder.so' \
        run m.hlo --device host --input x.npy --output-dir out --bind binder.so --trace binder.so
    same binder.so "$binder"
}

the_host_is_also_called_cpu() {
    matches_case ring_buffer "$sample" --device cpu
}

check ordinary_files_give_the_same_result
check bad_programs_get_their_line_and_cause
check a_saved_plan_is_known_by_its_content
check a_failed_compile_keeps_the_old_plan
check a_missing_binder_is_named
check a_failed_write_leaves_nothing_new
check a_failed_write_keeps_old_files
check links_are_written_through
check a_signal_while_writing_leaves_nothing
check earlier_results_are_not_left_among_new_ones
check compiling_overwrites_no_input
check a_run_overwrites_no_input_and_no_other_output
check a_run_does_not_overwrite_its_binder
check the_host_is_also_called_cpu
finish
