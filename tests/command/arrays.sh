#!/bin/sh
# Arrays go into a run and come out of it in every form of .npy file, or are refused with a cause.
# shellcheck source=tests/command/common.sh
. "$WEIR_SOURCE_DIR/tests/command/common.sh"

# npy DESCR FORTRAN_ORDER SHAPE BYTES: prints what numpy.save() writes.
npy() {
    printf '\223NUMPY\1\0v\0%-117s\n%s' "{'descr': '$1', 'fortran_order': $2, 'shape': $3, }" "$4"
}

# copier FROM [TO]: writes a module that copies its parameter.
copier() {
    echo "ENTRY e { x = $1 parameter(0) ROOT y = ${2:-$1} copy(x) }" >m.hlo
}

# gives DESCR SHAPE BYTES: runs m.hlo on in.npy.
gives() {
    exits 0 run m.hlo --device "$device" --input in.npy --output-dir out
    npy "$1" False "$2" "$3" >expected.npy
    same out/out0.npy expected.npy
}

types_keep_their_bytes() {
    need_device "$device"
    while read -r type saved written bytes; do
        copier "${type}[2]"
        npy "$saved" False '(2,)' "$bytes" >in.npy
        gives "$written" '(2,)' "$bytes"
    done <<'END'
u8 |u1 |u1 ab
s16 =i2 <i2 abcd
f16 <f2 <f2 abcd
bf16 |V2 <V2 abcd
f8e4m3fn <V1 <V1 ab
f8e5m2 <f1 <V1 ab
c64 <c8 <c8 abcdefghijklmnop
END
}

orders_and_layouts_are_honoured() {
    need_device "$device"
    for from in '{1,0}' '{0,1}' '{0,1:S(5)}'; do
        for to in '{1,0}' '{0,1:S(5)}'; do
            copier "s16[2,3]$from" "s16[2,3]$to"
            npy '<i2' False '(2, 3)' aAbBcCdDeEfF >in.npy
            gives '<i2' '(2, 3)' aAbBcCdDeEfF
            npy '>i2' True '(2, 3)' AaDdBbEeCcFf >in.npy
            gives '<i2' '(2, 3)' aAbBcCdDeEfF
        done
    done
}

scalars_and_empty_arrays_work() {
    need_device "$device"
    copier 'c64[]'
    npy '>c8' False '()' dcbahgfe >in.npy
    gives '<c8' '()' abcdefgh
    copier 'f32[3,0]'
    npy '<f4' True '(3, 0)' '' >in.npy
    gives '<f4' '(3, 0)' ''
}

an_aliased_parameter_is_a_result() {
    need_device "$device"
    cat >m.hlo <<'END'
HloModule m, input_output_alias={ {1}: (0, {}) }
ENTRY e {
  x = u8[4] parameter(0)
  one = s32[] constant(1)
  old = u8[2] slice(x), slice={[0:2]}
  new = u8[4] dynamic-update-slice(x, old, one)
  ROOT both = (u8[2], u8[4]) tuple(old, new)
}
END
    npy '|u1' False '(4,)' abcd >in.npy
    gives '|u1' '(2,)' ab
    npy '|u1' False '(4,)' aabd >expected.npy
    same out/out1.npy expected.npy
}

every_version_and_spelling_is_read() {
    copier 'u8[1,2]'
    header='{"shape":(1L,2L),"fortran_order":False,"descr":"u1"}'
    for version in 2 3; do
        printf "\\223NUMPY\\$version\\0@\\0\\0\\0%-63s\\nab" "$header" >in.npy
        gives '|u1' '(1, 2)' ab
    done
    dd if=in.npy bs=7 2>/dev/null | exits 0 run m.hlo --device host --input - --output-dir piped
    same piped/out0.npy expected.npy
}

# refused TEXT: standard input is the file.
refused() {
    cat >in.npy
    exits 1 run m.hlo --input in.npy --output-dir out
    holds stderr "weir: parameter 0 (x) expects f32[2], but in.npy "
    holds stderr "$1"
    absent out
}

a_wrong_array_names_its_parameter() {
    copier 'f32[2]'
    npy '<f4' False '(1, 2)' abcdefgh | refused 'holds f32[1,2]' &&
        npy '<i4' False '(2,)' abcdefgh | refused 'holds s32[2]' &&
        npy '|V4' False '(2,)' abcdefgh | refused 'holds void32[2]' &&
        npy '<U1' False '(2,)' abcdefgh | refused "its element type, '<U1', is not" &&
        npy '|O' False '(2,)' abcdefgh | refused "'|O'" &&
        npy '<f4' False '(2,)' abcdefg | refused 'cut short: it has 7 of its 8 bytes' &&
        npy '<f4' False '(2,)' abcdefghi | refused 'goes on after its 8 bytes' &&
        npy '<f4' Maybe '(2,)' '' | refused 'neither True nor False' &&
        npy '<f4' False '(-2,)' '' | refused 'its shape is not a tuple' &&
        npy '<f4' False '(4294967296, 4294967296)' '' | refused 'overflows' &&
        npy '<f4' False '(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)' '' | refused 'limit of 16' &&
        npy '<f4' False "(2,), 'extra': 1" '' | refused 'not a dictionary of' &&
        printf '' | refused 'the file is empty' &&
        printf '\223NUMPY\1\0v\0{' | refused 'cut short within its header' &&
        printf '\223NUMPY\2\0\377\377\377\377' | refused 'the limit is 64 KiB' &&
        printf '\223NUMPY\4\0' | refused 'version 4' &&
        printf 'PK\3\4' | refused '.npz archive' &&
        printf '1.0, 2.0' | refused 'not a .npy file'
}

a_wrong_count_names_what_is_missing() {
    copier 'f32[2]'
    exits 1 run m.hlo --output-dir out
    holds stderr 'parameter 0 (x), f32[2], has no input: the program takes 1 input and got 0'
    exits 1 run m.hlo --input a.npy --input b.npy --output-dir out
    holds stderr 'takes 1 input and got 2'
    absent out
}

for device in $(devices); do
    check types_keep_their_bytes "$device"
    check orders_and_layouts_are_honoured "$device"
    check scalars_and_empty_arrays_work "$device"
    check an_aliased_parameter_is_a_result "$device"
done
device=host
check every_version_and_spelling_is_read
check a_wrong_array_names_its_parameter
check a_wrong_count_names_what_is_missing
finish
