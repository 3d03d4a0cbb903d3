/* What the command prints. Names from users and drivers stay text, on a terminal and in JSON. */
#include "tools/command.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* The bytes of the printable UTF-8 character that `text` begins with, or 0. */
static size_t printable_length(const char *text)
{
    static const uint32_t lowest[] = {0, ' ', 0xa0, 0x800, 0x10000};
    const unsigned char lead = (unsigned char)text[0];
    if (lead < 0x80)
        return lead >= ' ' && lead != 0x7f;
    const size_t length = (size_t)(lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0) + 1;
    uint32_t code = lead & 0xffU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    return length > 1 && code >= lowest[length] && code <= 0x10ffff && code >> 11 != 0x1b ? length
                                                                                          : 0;
}

__attribute__((format(printf, 1, 0))) static void say_list(const char *format, va_list arguments)
{
    char message[MESSAGE_CAPACITY];
    char line[4 * MESSAGE_CAPACITY];
    vsnprintf(message, sizeof message, format, arguments);
    char *out = line;
    for (const char *at = message; *at != '\0';) {
        const size_t length = *at == '\n' ? 1 : printable_length(at);
        if (length > 0)
            out = mempcpy(out, at, length);
        else
            out += snprintf(out, sizeof "\\x00", "\\x%02x", (unsigned char)*at);
        at += length > 0 ? length : 1;
    }
    fprintf(stderr, "weir: %.*s\n", (int)(out - line), line);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void usage_error(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'weir %s%s--help'.\n", command ? command : "", command ? " " : "");
    exit(EXIT_USAGE);
}

void set_error(const char *format, ...)
{
    char message[MESSAGE_CAPACITY];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    weir_error_set(WEIR_INTERNAL, 0, message);
}

int finish(weir_status status)
{
    errno = 0;
    const bool written = fflush(stdout) == 0 && !ferror(stdout);
    if (status != WEIR_OK)
        say("%s", weir_error_message());
    else if (!written)
        say("cannot write to standard output: %s", strerror(errno ? errno : EIO));
    return status == WEIR_OK && written ? EXIT_DONE : EXIT_FAILED;
}

void print_json_string(const char *string)
{
    putchar('"');
    for (const char *at = string; *at != '\0';) {
        const unsigned char byte = (unsigned char)*at;
        const size_t length = printable_length(at);
        if (byte == '"' || byte == '\\')
            putchar('\\');
        if (length > 0)
            fwrite(at, 1, length, stdout);
        else
            printf("\\u%04x", byte < 0x80 ? byte : 0xfffdU);
        at += length > 0 ? length : 1;
    }
    putchar('"');
}
