#!/bin/sh
# WEIR_BACKENDS in programs that have a private copy of weir: Python, and a set-gid program.
# shellcheck source=tests/support/tap.sh
. "$WEIR_SOURCE_DIR/tests/support/tap.sh"

export WEIR_BACKENDS="$WEIR_BUILD_DIR/examples/own_backend.so"

python_uses_it_and_gets_its_messages() {
    site=$WEIR_BUILD_DIR/bindings/python/site
    [ -d "$site" ] || skip "the Python package is not built"
    "${PYTHON:-python3}" -c 'import numpy' || skip "NumPy is not installed"
    case ${WEIR_CC-} in *-fsanitize*) skip "Python is not built with the sanitizer" ;; esac
    PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$site "${PYTHON:-python3}" - >output 2>&1 <<'END'
import numpy
import weir
print(weir.devices())
stream = weir.Stream("own:0")
there = weir.empty(4, "uint8", device="own:0")
back = numpy.zeros(4, "uint8")
stream.copy(there, numpy.frombuffer(bytearray(b"weir"), "uint8"))
stream.copy(back, there[::-1])
stream.synchronize()
print(back.tobytes())
weir.empty(1 << 52, "uint8", device="own:0")
END
    holds output "'own:0'"
    holds output riew
    holds output 'the own backend cannot allocate'
}

a_set_gid_program_ignores_it() {
    cat >probe.c <<'END'
#include <sys/auxv.h>
#include <weir/device.h>
int main(void)
{
    int count;
    return (getauxval(AT_SECURE) ? 20 : 10) + (weir_backend_count_devices("own", &count) == WEIR_OK);
}
END
    ${WEIR_CC:-cc} -I"$WEIR_SOURCE_DIR/include" probe.c "$WEIR_BUILD_DIR/.libs/libinternal.a" \
        -pthread -ldl -lm -o probe || return
    ./probe
    [ $? -eq 11 ] || fail "an ordinary program did not load it"
    case ${WEIR_CC-} in *-fsanitize*) skip "a sanitizer cannot run set-gid" ;; esac
    for group in $(id -G) 65534; do
        [ "$group" != "$(id -g)" ] && chgrp "$group" probe && break
    done
    chmod g+s probe
    ./probe
    case $? in
    20) ;;
    11) skip "no program can be made set-gid here" ;;
    *) fail "it was loaded" ;;
    esac
}

check python_uses_it_and_gets_its_messages
check a_set_gid_program_ignores_it
finish
