/*
 * The words, numbers and brackets of HLO text. Each call first passes white space and comments. A
 * failure leaves the scanner at its cause, and the caller adds the location.
 */
#ifndef WEIR_HLO_SCANNER_H
#define WEIR_HLO_SCANNER_H

#include "hal/base/error.h"

#include <string.h>

enum {
    WR_HLO_MAX_NESTING = 256
};

/* Text that has yet to be read. It holds no NUL. */
typedef struct wr_scanner {
    const char *at;
    const char *end;
    bool ran_out; /* A failure was for lack of more text. */
} wr_scanner;

/* A piece of that text. */
typedef struct wr_word {
    const char *text;
    size_t length;
} wr_word;

/* The arguments for "%.*s". Names are safe to print, but can be of any length. */
#define WR_WORD(word) (int)((word).length < 200 ? (word).length : 200), (word).text

static inline wr_scanner wr_scanner_of(const char *string)
{
    return (wr_scanner){string, string + strlen(string)};
}

static inline bool wr_word_is(wr_word word, const char *string)
{
    return strlen(string) == word.length && memcmp(word.text, string, word.length) == 0;
}

static inline bool wr_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* A digit's value, or 16 if it is none. */
unsigned wr_hex_digit(char c);

/* The next character, be it a space; NUL at the end. */
static inline char wr_scan_here(const wr_scanner *in)
{
    return (char)(in->at < in->end ? *in->at : '\0');
}

void wr_scan_skip_space(wr_scanner *in);

/* The next character that counts, which is not taken; NUL at the end. */
static inline char wr_scan_peek(wr_scanner *in)
{
    char c = wr_scan_here(in);
    if (c == ' ') {
        in->at++;
        c = wr_scan_here(in);
    }
    if (c > ' ' && c != '/')
        return c;
    wr_scan_skip_space(in);
    return wr_scan_here(in);
}

/* Each takes what it names if that comes next, and yields whether it did. */
static inline bool wr_scan_accept(wr_scanner *in, char c)
{
    if (wr_scan_peek(in) != c)
        return false;
    in->at++;
    return true;
}

bool wr_scan_accept_text(wr_scanner *in, const char *text);
bool wr_scan_accept_word(wr_scanner *in, const char *word);

/* Fails with "expected WHAT", and what stands there instead. */
#define wr_scan_fail(in, what) (wr_scan_explain((in), (what)), (weir_status)WEIR_MALFORMED)
void wr_scan_explain(wr_scanner *in, const char *what);

weir_status wr_scan_expect(wr_scanner *in, char c);

/* Letters, digits and `_.-`; empty if none come next. */
wr_word wr_scan_word(wr_scanner *in);

/* A word with an optional % before it. `what` is for the message. */
weir_status wr_scan_name(wr_scanner *in, const char *what, wr_word *out_name);

/* Decimal digits, with an optional sign. */
weir_status wr_scan_magnitude(wr_scanner *in, bool *out_negative, uint64_t *out_magnitude);
weir_status wr_scan_integer(wr_scanner *in, int64_t *out_value);

/*
 * Steps through a list with commas, whose opening bracket has been taken, by taking the comma or
 * the `close` that comes before item `number`. False at the list's end, or with `*status`
 * set:
 *
 *     for (size_t i = 0; wr_scan_next_item(in, '}', i, &status); i++)
 */
bool wr_scan_next_item(wr_scanner *in, char close, size_t number, weir_status *status);

/* Passes the string or the pair of brackets that begins at the next character. */
weir_status wr_scan_skip_group(wr_scanner *in);

/* Takes an attribute's value, whatever its form: all up to a comma or a space outside brackets. */
weir_status wr_scan_value(wr_scanner *in, wr_word *out_value);

#endif
