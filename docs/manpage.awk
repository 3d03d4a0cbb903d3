# Turns a public header into a page of section 3. Its first comment is "name - summary" and the
# description. Each later /** comment */ describes the declaration that follows it.
#
#     awk -v version=0.1.0 -f manpage.awk include/weir/stream.h

function escape(text) {
    gsub(/\\/, "\\e", text)
    gsub(/'/, "\\(aq", text)
    return text ~ /^\./ ? "\\&" text : text
}

function escape_code(text) {
    text = escape(text)
    gsub(/-/, "\\-", text)
    return text
}

# `code` is set in italics, and function() in bold.
function mark_up(text,    done) {
    text = escape(text)
    done = ""
    while (match(text, /`[^`]*`|weir_[a-z0-9_]*\(\)/)) {
        done = done substr(text, 1, RSTART - 1)
        if (substr(text, RSTART, 1) == "`")
            done = done "\\fI" substr(text, RSTART + 1, RLENGTH - 2) "\\fR"
        else
            done = done "\\fB" substr(text, RSTART, RLENGTH - 2) "\\fR()"
        text = substr(text, RSTART + RLENGTH)
    }
    return done text
}

# Prints the lines of the latest comment, from `first` on. Indented ones are an example.
function print_comment(first,    i, in_example, is_example) {
    for (i = first; i <= comment_lines; i++) {
        is_example = comment[i] ~ /^    /
        if (is_example != in_example)
            print is_example ? ".EX" : ".EE"
        in_example = is_example
        print comment[i] == "" ? ".PP" : is_example ? escape_code(comment[i]) : mark_up(comment[i])
    }
    if (in_example)
        print ".EE"
}

function print_opening(    names, header, package) {
    header = FILENAME
    sub(/.*\//, "", header)
    split(comment[1], names, " ")
    page = names[1]
    printf ".TH %s 3 \"\" \"weir %s\" \"weir manual\"\n", toupper(page), version
    print ".ad l\n.nh\n.nr HY 0\n.SH NAME"
    print page " \\- " escape(substr(comment[1], length(page) + 4))
    print ".SH SYNOPSIS\n.B #include <weir/" header ">"
    package = page == "weir_pjrt" ? "weir\\-pjrt" : "weir"
    print ".PP\nCompile and link with"
    print ".BR \"pkg\\-config \\-\\-cflags \\-\\-libs " package "\" ."
    print ".SH DESCRIPTION"
    print_comment(3)
}

# The name that a declaration declares, or the first constant of an enum that has none.
function declared_name(    text, i) {
    for (i = 1; i <= code_lines; i++)
        text = text " " code[i]
    if (match(code[1], /\(\*weir_[a-z0-9_]*\)/))
        return substr(code[1], RSTART + 2, RLENGTH - 3)
    if (code[1] ~ /^WEIR_API/ && match(text, /weir_[a-z0-9_]*\(/))
        return substr(text, RSTART, RLENGTH) ")"
    if (code[1] ~ /^struct / && match(code[1], /weir_[a-z0-9_]*/))
        return substr(code[1], RSTART, RLENGTH)
    if (match(code[code_lines], /weir_[a-z0-9_]*;$/))
        return substr(code[code_lines], RSTART, RLENGTH - 1)
    for (i = 1; i <= code_lines; i++)
        if (match(code[i], /^(#define| *) ?WEIR_[A-Z0-9_]*/) && match(code[i], /WEIR_[A-Z0-9_]*/))
            return substr(code[i], RSTART, RLENGTH)
    return "Declaration"
}

function print_declaration(    i, line, is_function) {
    print ".SS " declared_name() "\n.EX"
    is_function = code[1] ~ /^WEIR_API /
    for (i = 1; i <= code_lines; i++) {
        line = code[i]
        if (is_function)
            sub(/^(WEIR_API |         )/, "", line)
        gsub(/\/\*\*<?/, "/*", line)
        print escape_code(line)
    }
    print ".EE\n.PP"
    print_comment(1)
    code_lines = 0
}

/^\/\*\*/ {
    if (code_lines)
        print_declaration()
    state = "comment"
    comment_lines = 0
}

state == "comment" {
    line = $0
    ends = sub(/ ?\*\/$/, "", line)
    sub(/^(\/\*\*| \*) ?/, "", line)
    if (line != "" || !ends)
        comment[++comment_lines] = line
    if (ends)
        state = page ? "code" : ""
    if (ends && !page)
        print_opening()
    next
}

# A declaration ends at the first blank line outside braces.
state == "code" {
    depth += ($0 ~ /\{$/) - ($0 ~ /^\}/)
    if ($0 != "" || depth > 0)
        code[++code_lines] = $0
    else {
        print_declaration()
        state = ""
    }
}

END {
    print ".SH SEE ALSO"
    print page == "weir" ? ".BR weir (1)" : ".BR weir (1),\n.BR weir (3)"
}
