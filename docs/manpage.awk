# Makes section 3 of the manual from the public headers: a page for each header, and one for each of
# its functions.
#
#     awk -v version=0.1.0 -v docdir=/usr/share/doc/weir -v folder=man3 -f manpage.awk include/weir/*.h
#
# A header's first comment is "name - summary", then its description, and last a paragraph such as
# "Guide: x.md. Examples: y.c." Each later /** comment */ describes the declaration that follows it.

function put(text) {
    print text >output
}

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

# A path may be longer than a line.
function breakable(path) {
    gsub(/\//, "/\\:", path)
    return path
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

# Indented lines are an example.
function put_comment(text,    lines, count, i, in_example, is_example) {
    count = split(text, lines, "\n")
    for (i = 1; i <= count; i++) {
        is_example = lines[i] ~ /^    /
        if (is_example != in_example)
            put(is_example ? ".EX" : ".EE")
        in_example = is_example
        put(lines[i] == "" ? ".PP" : is_example ? escape_code(lines[i]) : mark_up(lines[i]))
    }
    if (in_example)
        put(".EE")
}

function put_code(text,    lines, count, i) {
    count = split(text, lines, "\n")
    put(".EX")
    for (i = 1; i <= count; i++) {
        if (text ~ /^WEIR_API /)
            sub(/^(WEIR_API |         )/, "", lines[i])
        gsub(/\/\*\*<?/, "/*", lines[i])
        put(escape_code(lines[i]))
    }
    put(".EE")
}

function put_declaration(d) {
    put(".SS " name[d] (is_function(d) ? "()" : ""))
    put_code(code[d])
    put(".PP")
    put_comment(comment[d])
}

function is_function(d) {
    return code[d] ~ /^WEIR_API /
}

function mentions(text, word) {
    return (" " text " ") ~ ("[^A-Za-z0-9_]" word "[^A-Za-z0-9_]")
}

# Fills `sentences`, and returns their number.
function split_sentences(text, sentences) {
    gsub(/\n+/, " ", text)
    gsub(/\. +/, ".\n", text)
    return split(text, sentences, "\n")
}

function begin_page(title, summary, h) {
    output = folder "/" title ".3"
    put(".TH " toupper(title) " 3 \"\" \"weir " version "\" \"weir manual\"")
    put(".ad l\n.nh\n.nr HY 0\n.SH NAME")
    put(title " \\- " escape(summary))
    put(".SH SYNOPSIS\n.B #include <weir/" file[h] ">\n.PP")
}

function put_linking(h) {
    put("Compile and link with")
    put(".BR \"pkg\\-config \\-\\-cflags \\-\\-libs weir" (file[h] == "pjrt.h" ? "\\-pjrt" : "") "\" .")
}

# Each status that `text` names is listed with its meaning.
function put_statuses(subject, text, has_outputs,    i) {
    put(subject " WEIR_OK on success. Otherwise it returns another weir_status, and")
    put(mark_up("weir_error_message() gives the cause."))
    if (has_outputs)
        put(mark_up("Its `out_` arguments are then left untouched, unless its description says otherwise."))
    for (i = 1; i <= statuses; i++)
        if (mentions(text, status[i]))
            put(".TP\n.B " status[i] "\n" mark_up(meaning[i]))
    put(".PP\n.BR weir_status (3)\nlists all the statuses.")
}

function put_return_value(d,    sentences, count, i) {
    put(".SH RETURN VALUE")
    if (code[d] ~ /^WEIR_API weir_status/)
        put_statuses("The call returns", comment[d], code[d] ~ /out_/)
    else if (code[d] ~ /^WEIR_API void [^*]/)
        put("None.")
    else
        count = split_sentences(comment[d], sentences)
    for (i = 1; i <= count; i++)
        if (sentences[i] ~ /[Rr]eturn/)
            put(mark_up(sentences[i]))
}

function put_files(label, subfolder, pattern, text) {
    for (; match(text, pattern); text = substr(text, RSTART + RLENGTH)) {
        put(label == "" ? ".br" : ".TP\n" label)
        put(".I " breakable(escape_code(docdir)) "/" subfolder "/" escape_code(substr(text, RSTART, RLENGTH)))
        label = ""
    }
}

# `pages` is a list of names, each followed by a space.
function end_page(pages, h,    names, count, i) {
    put(".SH SEE ALSO")
    count = split(pages, names, " ")
    for (i = 1; i <= count; i++)
        put(".BR " names[i] " (3),")
    put(".BR weir (1)")
    put_files("Guide:", "docs", "[a-z_]+\\.md", reading[h])
    put_files("Examples:", "examples", "[a-z_]+\\.(cu|c|py|hlo)", reading[h])
    close(output)
}

function write_header_page(h,    d, has_functions) {
    begin_page(page[h], summary[h], h)
    put_linking(h)
    put(".SH DESCRIPTION")
    put_comment(opening[h])
    for (d = 1; d <= declarations; d++) {
        if (header_of[d] == h) {
            put_declaration(d)
            has_functions += code[d] ~ /^WEIR_API weir_status/
        }
    }
    if (has_functions) {
        put(".SH RETURN VALUE")
        put_statuses("A call whose result is a weir_status returns", opening[h], 1)
    }
    end_page(page[h] == "weir" ? "" : "weir ", h)
}

# The structs and callbacks that the caller fills in for a function.
function put_types(d,    other, any) {
    for (other = 1; other <= declarations; other++) {
        if (code[other] ~ /^typedef.*[{(]/ && name[other] != "weir_status" &&
            mentions(code[d], name[other])) {
            if (!any++)
                put(".SH TYPES")
            put_declaration(other)
        }
    }
}

function write_function_page(d,    h, sentences, other, related) {
    h = header_of[d]
    split_sentences(comment[d], sentences)
    gsub(/`|\.$/, "", sentences[1])
    begin_page(name[d], tolower(substr(sentences[1], 1, 1)) substr(sentences[1], 2), h)
    put_code(code[d])
    put(".PP")
    put_linking(h)
    put(".SH DESCRIPTION")
    put_comment(comment[d])
    put_return_value(d)
    put(".SH NOTES\nThese rules are shared by the calls of <weir/" file[h] ">.\n.PP")
    put_comment(opening[h])
    put_types(d)
    for (other = 1; other <= declarations; other++)
        if (other != d && is_function(other) && index(comment[d], name[other] "()"))
            related = related name[other] " "
    end_page(related page[h] " weir ", h)
}

# The name that a declaration declares, or the first constant of an enum that has none.
function declared_name(text) {
    if (match(text, /^[^\n]*\(\*weir_[a-z0-9_]*\)/) && match(text, /\(\*weir_[a-z0-9_]*/))
        return substr(text, RSTART + 2, RLENGTH - 2)
    if (text ~ /^WEIR_(API|EXPORT) / && match(text, /weir_[a-z0-9_]*\(/))
        return substr(text, RSTART, RLENGTH - 1)
    if (text ~ /^struct / && match(text, /weir_[a-z0-9_]*/))
        return substr(text, RSTART, RLENGTH)
    if (match(text, /weir_[a-z0-9_]*;$/))
        return substr(text, RSTART, RLENGTH - 1)
    if (match(text, /(#define|\n *) ?WEIR_[A-Z0-9_]*/)) {
        text = substr(text, RSTART, RLENGTH)
        return substr(text, index(text, "WEIR_"))
    }
    return "Declaration"
}

function read_opening(text,    h) {
    h = ++headers
    file[h] = FILENAME
    sub(/.*\//, "", file[h])
    page[h] = substr(text, 1, index(text, " - ") - 1)
    summary[h] = substr(text, length(page[h]) + 4, index(text, "\n") - length(page[h]) - 4)
    opening[h] = substr(text, index(text, "\n") + 2)
    if (match(opening[h], /\n\nGuides?: /)) {
        reading[h] = substr(opening[h], RSTART)
        opening[h] = substr(opening[h], 1, RSTART - 1)
    }
}

/^\/\*\*/ {
    state = "comment"
    is_opening = FNR == 1
    text = ""
}

state == "comment" {
    line = $0
    ends = sub(/ ?\*\/$/, "", line)
    sub(/^(\/\*\*| \*) ?/, "", line)
    if (line != "" || !ends)
        text = text (text == "" ? "" : "\n") line
    if (ends && is_opening)
        read_opening(text)
    else if (ends) {
        comment[++declarations] = text
        header_of[declarations] = headers
    }
    if (ends)
        state = is_opening ? "" : "code"
    next
}

# A declaration ends at the first blank line outside braces.
state == "code" && $0 != "WEIR_NODISCARD" {
    depth += ($0 ~ /\{$/) - ($0 ~ /^\}/)
    if ($0 != "" || depth > 0)
        code[declarations] = code[declarations] (code[declarations] == "" ? "" : "\n") $0
    else
        state = ""
}

file[headers] == "status.h" && /^    WEIR_[A-Z_]* = [0-9]+,? +\/\*\*< / {
    status[++statuses] = $1
    meaning[statuses] = $0
    gsub(/^[^<]*< | \*\/$/, "", meaning[statuses])
}

END {
    for (d = 1; d <= declarations; d++)
        name[d] = declared_name(code[d])
    for (h = 1; h <= headers; h++)
        write_header_page(h)
    for (d = 1; d <= declarations; d++)
        if (is_function(d))
            write_function_page(d)
}
