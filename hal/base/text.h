/* Text or bytes that are put together piece by piece. A failure is kept until the end. */
#ifndef WEIR_BASE_TEXT_H
#define WEIR_BASE_TEXT_H

#include "hal/base/error.h"
#include "hal/base/memory.h"

/* Zero is empty text. */
typedef struct wr_text {
    WR_ARRAY(char) bytes;
    bool failed;
} wr_text;

void wr_text_append(wr_text *text, const void *bytes, size_t size);
void wr_text_format(wr_text *text, const char *format, ...) WR_PRINTF(2, 3);

/* Appends a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD. */
void wr_text_json_string(wr_text *text, const char *string);

/* Appends a user's string for a terminal: control characters and stray bytes become \xNN. */
void wr_text_printable(wr_text *text, const char *string);

/*
 * Hands over the bytes, with a NUL after them, or frees them and reports the failure. Either way
 * `text` is empty again. `out_size` may be NULL.
 */
weir_status wr_text_finish(wr_text *text, char **out_bytes, size_t *out_size);

void wr_text_free(wr_text *text);

#endif
