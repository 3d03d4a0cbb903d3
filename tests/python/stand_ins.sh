#!/bin/sh
# Runs the package's tests of a device on the stand-in drivers.
drivers=${WEIR_BUILD_DIR:-.}/tests/drivers/stand_in
tests=${WEIR_SOURCE_DIR:-.}/tests
count=0

for pair in cuda:libcuda.so.1 hip:libamdhip64.so.7; do
    backend=${pair%:*}
    [ -f "$drivers/${pair#*:}" ] || continue
    for script in allocator copies ordering process programs protocol; do
        count=$((count + 1))
        if output=$(LD_LIBRARY_PATH=$drivers${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
            WEIR_TEST_DEVICES=$backend WEIR_TEST_REQUIRE=$backend \
            sh "$tests/support/run-python" "$tests/python/$script.py" 2>&1); then
            echo "ok $count - $script on $backend$(echo "$output" | sed -n 's/^1\.\.0//p')"
        else
            echo "not ok $count - $script on $backend"
            printf '%s\n' "$output" | sed '/^ok /d; s/^/# /'
        fi
    done
done
if [ $count = 0 ]; then
    echo "1..0 # SKIP no GPU backend is built"
else
    echo "1..$count"
fi
