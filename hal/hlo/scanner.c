#include "hal/hlo/scanner.h"

#include "hal/base/arithmetic.h"

#include <stdio.h>

enum {
    SPACE = 1,
    OPENS = 2,
    CLOSES = 4,
    QUOTE = 8,
    SLASH = 16,
    COMMA = 32,
    WORD = 64
};

#define CLASS(c)                                                                                   \
    (((c) == ' ' || ((c) >= '\t' && (c) <= '\r')) * SPACE |                                        \
     ((c) == '(' || (c) == '[' || (c) == '{') * OPENS |                                            \
     ((c) == ')' || (c) == ']' || (c) == '}') * CLOSES | ((c) == '"' || (c) == '\'') * QUOTE |     \
     ((c) == '/') * SLASH | ((c) == ',') * COMMA |                                                 \
     ((((c) | ' ') >= 'a' && ((c) | ' ') <= 'z') || ((c) >= '0' && (c) <= '9') || (c) == '_' ||    \
      (c) == '.' || (c) == '-') *                                                                  \
         WORD)
#define CLASS_4(c) CLASS(c), CLASS((c) + 1), CLASS((c) + 2), CLASS((c) + 3)
#define CLASS_16(c) CLASS_4(c), CLASS_4((c) + 4), CLASS_4((c) + 8), CLASS_4((c) + 12)
#define CLASS_64(c) CLASS_16(c), CLASS_16((c) + 16), CLASS_16((c) + 32), CLASS_16((c) + 48)

static const unsigned char classes[256] = {CLASS_64(0), CLASS_64(64)};

static bool is(char c, unsigned wanted)
{
    return (classes[(unsigned char)c] & wanted) != 0;
}

unsigned wr_hex_digit(char c)
{
    const unsigned letter = (unsigned)((c | ' ') - 'a');
    if (wr_is_digit(c))
        return (unsigned)(c - '0');
    return letter < 6 ? letter + 10 : 16;
}

static bool at_comment(const wr_scanner *in)
{
    return in->end - in->at >= 2 && in->at[0] == '/' && (in->at[1] == '/' || in->at[1] == '*');
}

/* False if no comment begins here, or if it never ends. */
static bool skip_comment(wr_scanner *in)
{
    if (!at_comment(in))
        return false;
    const char *at = in->at + 2;
    if (in->at[1] == '/') {
        while (at < in->end && *at != '\n' && *at != '\r')
            at++;
        in->at = at;
        return true;
    }
    at = memmem(at, (size_t)(in->end - at), "*/", 2);
    if (at)
        in->at = at + 2;
    return at != NULL;
}

void wr_scan_skip_space(wr_scanner *in)
{
    do {
        while (is(wr_scan_here(in), SPACE))
            in->at++;
    } while (skip_comment(in));
}

bool wr_scan_accept_text(wr_scanner *in, const char *text)
{
    if (wr_scan_peek(in) != text[0])
        return false;
    const size_t length = strlen(text);
    if ((size_t)(in->end - in->at) < length || memcmp(in->at, text, length) != 0)
        return false;
    in->at += length;
    return true;
}

bool wr_scan_accept_word(wr_scanner *in, const char *word)
{
    if (!wr_scan_accept_text(in, word))
        return false;
    if (!is(wr_scan_here(in), WORD))
        return true;
    in->at -= strlen(word);
    return false;
}

void wr_scan_explain(wr_scanner *in, const char *what)
{
    const unsigned char c = (unsigned char)wr_scan_peek(in);
    wr_scanner ahead = *in;
    const wr_word word = wr_scan_word(&ahead);
    in->ran_out = c == '\0' || at_comment(in);
    if (c == '\0')
        wr_error_format(0, "expected %s, found the end", what);
    else if (at_comment(in))
        wr_error_format(0, "a comment never ends");
    else if (word.length > 0)
        wr_error_format(0, "expected %s, found '%.*s'", what, WR_WORD(word));
    else if (c > ' ' && c <= '~')
        wr_error_format(0, "expected %s, found '%c'", what, c);
    else
        wr_error_format(0, "expected %s, found the byte 0x%02x", what, c);
}

weir_status wr_scan_expect(wr_scanner *in, char c)
{
    if (wr_scan_accept(in, c))
        return WEIR_OK;
    const char what[] = {'\'', c, '\'', '\0'};
    return wr_scan_fail(in, what);
}

wr_word wr_scan_word(wr_scanner *in)
{
    wr_scan_peek(in);
    const char *const first = in->at;
    const char *at = first;
    while (at < in->end && is(*at, WORD))
        at++;
    in->at = at;
    return (wr_word){first, (size_t)(at - first)};
}

weir_status wr_scan_name(wr_scanner *in, const char *what, wr_word *out_name)
{
    wr_scan_accept(in, '%');
    *out_name = wr_scan_word(in);
    return out_name->length > 0 ? WEIR_OK : wr_scan_fail(in, what);
}

static weir_status fail_overflow(wr_scanner *in, const char *number)
{
    in->at = number;
    const wr_word digits = wr_scan_word(in);
    return wr_fail(WEIR_MALFORMED, "the number %.*s overflows 64 bits", WR_WORD(digits));
}

weir_status wr_scan_magnitude(wr_scanner *in, bool *out_negative, uint64_t *out_magnitude)
{
    *out_negative = wr_scan_accept(in, '-');
    const char *const first = in->at;
    if (!wr_is_digit(wr_scan_here(in)))
        return wr_scan_fail(in, "an integer");
    uint64_t value = 0;
    for (; wr_is_digit(wr_scan_here(in)); in->at++)
        if (!wr_multiply(value, 10, &value) || !wr_add(value, *in->at - '0', &value))
            return fail_overflow(in, first);
    *out_magnitude = value;
    return WEIR_OK;
}

weir_status wr_scan_integer(wr_scanner *in, int64_t *out_value)
{
    const char *const first = in->at;
    bool negative;
    uint64_t magnitude;
    WR_TRY(wr_scan_magnitude(in, &negative, &magnitude));
    return wr_multiply(magnitude, negative ? -1 : 1, out_value) ? WEIR_OK
                                                                : fail_overflow(in, first);
}

bool wr_scan_next_item(wr_scanner *in, char close, size_t number, weir_status *status)
{
    *status = WEIR_OK;
    if (wr_scan_accept(in, close))
        return false;
    if (number == 0)
        return true;
    if (wr_scan_accept(in, ','))
        return !wr_scan_accept(in, close);
    char what[sizeof "',' or ' '"];
    snprintf(what, sizeof what, "',' or '%c'", close);
    *status = wr_scan_fail(in, what);
    return false;
}

static weir_status skip_string(wr_scanner *in)
{
    const char quote = *in->at;
    for (const char *at = in->at + 1; at < in->end; at++) {
        if (*at == quote) {
            in->at = at + 1;
            return WEIR_OK;
        }
        if (*at == '\\' && at + 1 < in->end)
            at++;
    }
    in->ran_out = true;
    return wr_fail(WEIR_MALFORMED, "a string never ends");
}

static char closer_of(char open)
{
    return (char)(open == '(' ? ')' : open + 2);
}

/* Moves to the next character of one of these classes, or to the end. */
static void skip_until(wr_scanner *in, unsigned wanted)
{
    const char *at = in->at;
    while (at < in->end && !is(*at, wanted))
        at++;
    in->at = at;
}

weir_status wr_scan_skip_group(wr_scanner *in)
{
    const char *const first = in->at;
    char closers[WR_HLO_MAX_NESTING];
    size_t depth = 0;
    do {
        skip_until(in, OPENS | CLOSES | QUOTE | SLASH);
        const char c = wr_scan_here(in);
        if (is(c, QUOTE)) {
            WR_TRY(skip_string(in));
        } else if (is(c, OPENS)) {
            if (depth == WR_HLO_MAX_NESTING)
                return wr_fail(WEIR_LIMIT_EXCEEDED, "brackets are nested more than %d deep",
                               WR_HLO_MAX_NESTING);
            closers[depth++] = closer_of(c);
            in->at++;
        } else if (is(c, CLOSES) && depth > 0) {
            WR_TRY(wr_scan_expect(in, closers[--depth]));
        } else if (c == '/' && !at_comment(in)) {
            in->at++;
        } else if (!skip_comment(in)) {
            in->at = first;
            in->ran_out = true;
            return wr_fail(WEIR_MALFORMED, "'%c' is never closed", *first);
        }
    } while (depth > 0);
    return WEIR_OK;
}

weir_status wr_scan_value(wr_scanner *in, wr_word *out_value)
{
    wr_scan_peek(in);
    const char *const first = in->at;
    for (;;) {
        skip_until(in, SPACE | OPENS | CLOSES | QUOTE | SLASH | COMMA);
        /* Braces belong to the value even after a space: replica_groups=mesh['x'=2] {'x'}. */
        wr_scanner ahead = *in;
        if (wr_scan_peek(&ahead) == '{')
            *in = ahead;
        if (!is(wr_scan_here(in), OPENS | QUOTE))
            break;
        WR_TRY(wr_scan_skip_group(in));
    }
    *out_value = (wr_word){first, (size_t)(in->at - first)};
    return in->at > first ? WEIR_OK : wr_scan_fail(in, "a value");
}
