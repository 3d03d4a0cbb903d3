/* A file's encoding, and the formats that are mistaken for HLO text. */
#include "hal/base/arithmetic.h"
#include "hal/hlo/read/reader.h"

#include <errno.h>
#include <iconv.h>

#define HOW_TO_PRINT "In JAX, print HLO text with jit(f).lower(...).as_text(dialect=\"hlo\")"

#define HOW_TO_CONVERT                                                                             \
    HOW_TO_PRINT ". Or convert the file with\n"                                                    \
                 "python3 -c 'import sys; from jaxlib._jax import mlir; print(mlir."               \
                 "mlir_module_to_xla_computation(sys.stdin.buffer.read()).as_hlo_text(True))' "    \
                 "<f.mlir >f.hlo"

enum {
    SNIFFED_BYTES = 4096
};

static bool begins_with(wr_scanner text, const char *prefix)
{
    const size_t length = strlen(prefix);
    return (size_t)(text.end - text.at) >= length && memcmp(text.at, prefix, length) == 0;
}

/* Windows PowerShell writes UTF-16 when output is sent to a file. A character that is cut short at
 * the end is dropped, so that the reader can say where the text stops. */
static weir_status convert_utf16(const char *bytes, size_t size, wr_scanner *out_text,
                                 char **out_copy)
{
    char *in = (char *)bytes;
    size_t room = size / 2 * 3;
    char *out = *out_copy = wr_allocate(room, 1);
    if (!out)
        return WEIR_OUT_OF_MEMORY;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return wr_fail(WEIR_UNSUPPORTED, "the C library cannot convert UTF-16: save it as UTF-8");
    const bool valid = iconv(converter, &in, &size, &out, &room) != (size_t)-1 || errno == EINVAL;
    iconv_close(converter);
    *out_text = (wr_scanner){*out_copy, out};
    return valid ? WEIR_OK : wr_fail(WEIR_MALFORMED, "byte %td is not valid UTF-16", in - bytes);
}

weir_status wr_source_open(const void *bytes, size_t size, wr_scanner *out_text, char **out_copy)
{
    /* Lines and instructions are counted in 32 bits. */
    if (size >= UINT32_MAX)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "the text has %zu bytes; the limit is 4 GiB", size);
    const char *const text = size > 0 ? bytes : "";
    *out_text = (wr_scanner){text, text + size};
    if (begins_with(*out_text, "\xff\xfe") || begins_with(*out_text, "\xfe\xff"))
        return convert_utf16(text, size, out_text, out_copy);
    if (begins_with(*out_text, "\xef\xbb\xbf"))
        out_text->at += 3;
    return WEIR_OK;
}

static bool is_binary(wr_scanner text)
{
    const size_t size = WR_MIN((size_t)(text.end - text.at), SNIFFED_BYTES);
    for (size_t i = 0; i < size; i++) {
        const unsigned char c = (unsigned char)text.at[i];
        if (c < ' ' && (c < '\t' || c > '\r'))
            return true;
    }
    return false;
}

static const char *describe_binary(wr_scanner text)
{
    if (begins_with(text, "ML\xefR"))
        return "StableHLO (MLIR) bytecode, not HLO text. " HOW_TO_CONVERT;
    if (begins_with(text, "\x93NUMPY"))
        return "a NumPy array, not HLO text";
    if (begins_with(text, "\x1f\x8b"))
        return "compressed with gzip: unpack it first";
    /* HloModuleProto and the messages that wrap it begin with field 1, a string or a message. */
    if (begins_with(text, "\n"))
        return "a binary HLO proto, by the look of it, not HLO text. " HOW_TO_PRINT
               "; or dump it with XLA_FLAGS=--xla_dump_hlo_as_text";
    return "binary data, not HLO text";
}

static const char *describe_text(wr_scanner text)
{
    if (wr_scan_accept_word(&text, "module") || wr_scan_accept_word(&text, "func.func") ||
        wr_scan_accept_text(&text, "#loc") || wr_scan_accept_text(&text, "\"builtin.module\""))
        return "StableHLO (MLIR) text, not HLO text. " HOW_TO_CONVERT;
    while (wr_scan_accept(&text, '#'))
        while (text.at < text.end && *text.at != '\n')
            text.at++;
    if (wr_scan_accept_text(&text, "name:") || wr_scan_accept_word(&text, "hlo_module"))
        return "an HLO proto in protobuf's text format, not HLO text. " HOW_TO_PRINT;
    return wr_scan_peek(&text) == '\0' ? "empty: it holds no HLO module" : NULL;
}

weir_status wr_source_check_format(wr_scanner text)
{
    wr_scanner header = text;
    if (wr_scan_accept_word(&header, "HloModule"))
        return WEIR_OK;
    const char *what = is_binary(text) ? describe_binary(text) : describe_text(text);
    return what ? wr_fail(WEIR_MALFORMED, "this file is %s", what) : WEIR_OK;
}
