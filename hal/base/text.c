#include "hal/base/text.h"

#include <stdio.h>
#include <string.h>

static bool reserve(wr_text *text, size_t size)
{
    if (!text->failed && WR_RESERVE(&text->bytes, size) != WEIR_OK)
        text->failed = true;
    return !text->failed;
}

void wr_text_append(wr_text *text, const void *bytes, size_t size)
{
    if (size > 0 && reserve(text, size)) {
        memcpy(text->bytes.items + text->bytes.count, bytes, size);
        text->bytes.count += size;
    }
}

void wr_text_format(wr_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    text->failed |= length < 0;
    if (!reserve(text, (size_t)length + 1))
        return;
    va_start(arguments, format);
    (void)vsnprintf(text->bytes.items + text->bytes.count, (size_t)length + 1, format, arguments);
    va_end(arguments);
    text->bytes.count += (size_t)length;
}

/* The bytes in the character at the start of a C string, or 0 if it is not a valid one. */
static size_t utf8_length(const char *string)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)string;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    const size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= smallest[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void wr_text_json_string(wr_text *text, const char *string)
{
    wr_text_append(text, "\"", 1);
    while (*string) {
        const unsigned char byte = (unsigned char)*string;
        const size_t length = utf8_length(string);
        if (length == 0)
            wr_text_format(text, "\\ufffd");
        else if (byte == '"' || byte == '\\')
            wr_text_format(text, "\\%c", byte);
        else if (byte < 0x20 || byte == 0x7f)
            wr_text_format(text, "\\u%04x", byte);
        else
            wr_text_append(text, string, length);
        string += length ? length : 1;
    }
    wr_text_append(text, "\"", 1);
}

void wr_text_printable(wr_text *text, const char *string)
{
    while (*string) {
        const unsigned char *bytes = (const unsigned char *)string;
        const size_t length = utf8_length(string);
        const bool control =
            bytes[0] < 0x20 || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
        if (length == 0 || control) {
            wr_text_format(text, "\\x%02x", bytes[0]);
            string++;
        } else {
            wr_text_append(text, string, length);
            string += length;
        }
    }
}

weir_status wr_text_finish(wr_text *text, char **out_bytes, size_t *out_size)
{
    wr_text_append(text, "", 1);
    if (text->failed) {
        const size_t reached = text->bytes.count;
        wr_text_free(text);
        return wr_fail(WEIR_OUT_OF_MEMORY, "out of host memory after %zu bytes of output", reached);
    }
    *out_bytes = text->bytes.items;
    if (out_size)
        *out_size = text->bytes.count - 1;
    *text = (wr_text){0};
    return WEIR_OK;
}

void wr_text_free(wr_text *text)
{
    free(text->bytes.items);
    *text = (wr_text){0};
}
