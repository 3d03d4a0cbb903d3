# Reports each #include that points the wrong way. A part may include its own headers, the public
# ones, and those of the parts that it stands on.

BEGIN {
    stands_on["hal/core"] = "hal/base"
    stands_on["hal/tensor"] = "hal/core"
    stands_on["hal/copy"] = "hal/tensor"
    stands_on["hal/plan"] = "hal/copy"
    stands_on["hal/hlo"] = "hal/plan"
    stands_on["hal/dlpack"] = "hal/copy"
    stands_on["hal/debug"] = "hal/tensor"
    stands_on["backends/host"] = "hal/base"
    stands_on["backends/gpu"] = "hal/base"
    stands_on["backends/cuda"] = "backends/gpu"
    stands_on["backends/hip"] = "backends/gpu"
}

function part_of(path,    names) {
    split(path, names, "/")
    return names[1] ~ /^(hal|backends|bindings)$/ ? names[1] "/" names[2] : names[1]
}

function reaches(from, to) {
    while (from != to && from in stands_on)
        from = stands_on[from]
    return from == to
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
