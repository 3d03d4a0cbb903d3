# shellcheck shell=sh
# TAP for shell scripts. Each test is a function, run in a subshell in an empty directory.

LC_ALL=C
export LC_ALL
weir=${WEIR:-$WEIR_BUILD_DIR/tools/weir}
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
count=0

# check TEST [ARGUMENT]...
check() {
    count=$((count + 1))
    mkdir "$scratch/$count"
    (cd "$scratch/$count" && "$@") >"$scratch/log" 2>&1
    case $? in
    0) echo "ok $count - $*" ;;
    77) echo "ok $count - $* # SKIP $(tail -n 1 "$scratch/log")" ;;
    *)
        echo "not ok $count - $*"
        sed 's/^/# /' "$scratch/log"
        ;;
    esac
}

finish() {
    echo "1..$count"
}

fail() {
    printf '%s\n' "$*"
    exit 1
}

skip() {
    printf '%s\n' "$*"
    exit 77
}

# holds FILE TEXT
holds() {
    grep -qF -- "$2" "$1" || fail "$1 lacks '$2': $(cat "$1")"
}

same() {
    cmp "$1" "$2" || fail "$1 is not $2"
}

absent() {
    [ ! -e "$1" ] || fail "$1 exists"
}

# Prints host, cuda:0 and hip:0, or those that WEIR_TEST_DEVICES lists.
devices() {
    for device in $(echo "${WEIR_TEST_DEVICES:-host,cuda,hip}" | tr , ' '); do
        case $device in
        minimal) ;;
        cuda | hip) echo "$device:0" ;;
        *) echo "$device" ;;
        esac
    done
}

# Skips the test if the device is missing, unless WEIR_TEST_REQUIRE lists it.
need_device() {
    [ -e "$scratch/devices" ] || "$weir" info >"$scratch/devices"
    grep -qx "$1" "$scratch/devices" && return
    case ,${WEIR_TEST_REQUIRE:-}, in
    *,"${1%:*}"[,:]*) fail "$1 is required, and missing" ;;
    esac
    cause=$(sed -n "/^${1%:*}\$/{n;s/^ *unavailable *//p;}" "$scratch/devices")
    skip "there is no ${1%:0}${cause:+: $cause}"
}
