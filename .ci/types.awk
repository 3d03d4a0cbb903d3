# Reports each type that two headers define under one name. Such headers cannot be included
# together, and the name misleads grep and debuggers. A forward declaration defines nothing.

function define(name) {
    if (name in defined_in && defined_in[name] != FILENAME) {
        printf "%s:%d: %s is also a type in %s\n", FILENAME, FNR, name, defined_in[name]
        failed = 1
    }
    defined_in[name] = FILENAME
}

function define_last_word(text,    words, count) {
    count = split(text, words, /[^A-Za-z0-9_]+/)
    define(words[count])
}

/^typedef (struct|union) [a-z0-9_]+ [a-z0-9_]+;/ {
    next
}

/^(struct|union|enum) [A-Za-z0-9_]+ [{]/ {
    define($2)
}

# A function's type is named before its parameters, and any other before the semicolon.
/^typedef [^{]*[(;]/ || /^[}] [A-Za-z0-9_]+;/ {
    text = $0
    sub(/WR_ARRAY\([^)]*\)/, "", text)
    sub(/\(\*/, "", text)
    sub(/[[();].*/, "", text)
    define_last_word(text)
}

END {
    exit failed
}
