# Reports each #include that points the wrong way. A part may include its own headers, the public
# ones, and those of the parts that it stands on.

BEGIN {
    stands_on["hal/core"] = "hal/base"
    stands_on["hal/tensor"] = "hal/core"
    stands_on["hal/file"] = "hal/core"
    stands_on["hal/copy"] = "hal/tensor hal/file"
    stands_on["hal/plan/index"] = "hal/copy"
    stands_on["hal/plan"] = "hal/plan/index"
    stands_on["hal/plan/builder"] = "hal/plan"
    stands_on["hal/plan/wire"] = "hal/plan/builder"
    stands_on["hal/plan/steps"] = "hal/plan"
    stands_on["hal/plan/fuse"] = "hal/plan/steps"
    stands_on["hal/plan/schedule"] = "hal/plan/steps"
    stands_on["hal/plan/prepare"] = "hal/plan/fuse hal/plan/schedule"
    stands_on["hal/plan/run"] = "hal/plan/prepare"
    stands_on["hal/hlo"] = "hal/tensor"
    stands_on["hal/hlo/read"] = "hal/hlo"
    stands_on["hal/hlo/lower"] = "hal/hlo hal/plan/builder"
    stands_on["hal/prefetch"] = "hal/copy"
    stands_on["hal/ipc"] = "hal/core"
    stands_on["hal/link"] = "hal/copy"
    stands_on["hal/dlpack"] = "hal/copy"
    stands_on["hal/debug"] = "hal/tensor"
    stands_on["bindings/python"] = "bindings/xla"
    stands_on["backends/host"] = "hal/base"
    stands_on["backends/gpu"] = "hal/base"
    stands_on["backends/cuda"] = "backends/gpu"
    stands_on["backends/hip"] = "backends/gpu"
}

# Each folder inside hal/plan and hal/hlo is a part of its own.
function part_of(path,    names) {
    if (split(path, names, "/") > 3 && path ~ /^hal\/(plan|hlo)\//)
        return names[1] "/" names[2] "/" names[3]
    return names[1] ~ /^(hal|backends|bindings)$/ ? names[1] "/" names[2] : names[1]
}

function reaches(from, to,    below, count) {
    if (from == to)
        return 1
    for (count = split(stands_on[from], below, " "); count > 0; count--)
        if (reaches(below[count], to))
            return 1
    return 0
}

function refuse(why) {
    printf "%s:%d: %s: %s\n", FILENAME, FNR, header, why
    failed = 1
}

/^[ \t]*#[ \t]*include[ \t]*["<]/ {
    split($0, fields, /["<>]/)
    header = fields[2]
    if (header ~ /\.\.\//)
        refuse("include by path from the root")
    else if (header ~ /^(hal|backends|bindings|tools|examples|tests)\//) {
        if (!reaches(part_of(FILENAME), part_of(header)))
            refuse(part_of(FILENAME) " may not use " part_of(header))
    } else if (FILENAME ~ /^(hal|include)\// && header ~ /^(cuda|cublas|nv|hip|roc)/)
        refuse("only a backend may include a vendor's header")
}

END {
    exit failed
}
