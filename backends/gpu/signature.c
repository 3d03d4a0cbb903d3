#include "backends/gpu/signature.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <ctype.h>
#include <elf.h>
#include <string.h>

/* Some bytes of an image. Taking from it moves its start. */
typedef wr_gpu_image bytes;

/* Gives fewer than `size` at the end. */
static bytes take(bytes *rest, uint64_t size)
{
    const bytes taken = {rest->bytes, WR_MIN(size, rest->size)};
    *rest = (bytes){rest->bytes + taken.size, rest->size - taken.size};
    return taken;
}

static bool is(bytes text, const char *word)
{
    return text.size == strlen(word) && wr_gpu_begins_with(text, word);
}

/* The kernel's sizes are those from `first` on. */
static weir_status add_kernel(wr_signatures *table, bytes name, size_t first)
{
    WR_TRY(WR_APPEND(&table->kernels, (wr_signature){name, first, table->sizes.count - first}));
    return wr_map_set(&table->by_name, wr_hash_bytes(0, name.bytes, name.size),
                      table->kernels.count - 1);
}

/* PTX declares a kernel as `.entry name(.param .u64 a, .param .align 8 .b8 b[24])`. */

static void skip_past(bytes *rest, const char *end)
{
    while (rest->size > 0 && !wr_gpu_begins_with(*rest, end))
        take(rest, 1);
    take(rest, strlen(end));
}

static bool is_in_word(unsigned char c)
{
    return isalnum(c) || c == '_' || c == '$' || c == '%';
}

/* A word, with its dot if it is a directive, or one other character. Empty at the end. */
static bytes next_token(bytes *rest)
{
    for (;;) {
        bytes token = take(rest, 1);
        if (is(token, "\"")) {
            skip_past(rest, "\"");
        } else if (is(token, "/") &&
                   (wr_gpu_begins_with(*rest, "/") || wr_gpu_begins_with(*rest, "*"))) {
            skip_past(rest, is(take(rest, 1), "/") ? "\n" : "*/");
        } else if (token.size == 0 || !isspace(token.bytes[0])) {
            const bool word = is(token, ".") || (token.size > 0 && is_in_word(token.bytes[0]));
            while (word && rest->size > 0 && is_in_word(rest->bytes[0]))
                token.size += take(rest, 1).size;
            return token;
        }
    }
}

/* 0 unless it is a plain decimal number. */
static size_t decimal(bytes digits)
{
    size_t value = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (!isdigit(digits.bytes[i]) || digits.bytes[0] == '0' || value > UINT32_MAX)
            return 0;
        value = value * 10 + (size_t)(digits.bytes[i] - '0');
    }
    return value;
}

/* Of a type such as ".f32", or 0. */
static size_t type_size(bytes token)
{
    const bytes kind = take(&token, 2);
    return is(kind, ".b") || is(kind, ".s") || is(kind, ".u") || is(kind, ".f") ? decimal(token) / 8
                                                                                : 0;
}

/* Reads up to the "," or ")" that ends a parameter, and leaves that in `token`. 0 if unknown. */
static size_t ptx_parameter_size(bytes *rest, bytes *token)
{
    size_t element = 0;
    size_t count = 1;
    for (; token->size > 0 && !is(*token, ",") && !is(*token, ")"); *token = next_token(rest)) {
        if (is(*token, "[") &&
            (!wr_multiply(count, decimal(next_token(rest)), &count) || !is(next_token(rest), "]")))
            return 0;
        if (wr_gpu_begins_with(*token, ".v")) /* A vector. */
            return 0;
        element = WR_MAX(element, type_size(*token));
    }
    return wr_multiply(element, count, &count) ? count : 0;
}

static weir_status read_ptx_entry(wr_signatures *table, bytes *rest)
{
    const size_t first = table->sizes.count;
    const bytes name = next_token(rest);
    if (!is(next_token(rest), "("))
        return add_kernel(table, name, first);
    for (bytes token = next_token(rest); !is(token, ")");) {
        const size_t size = ptx_parameter_size(rest, &token);
        if (size == 0)
            return WEIR_OK;
        WR_TRY(WR_APPEND(&table->sizes, size));
        if (is(token, ","))
            token = next_token(rest);
    }
    return add_kernel(table, name, first);
}

static weir_status read_ptx(wr_signatures *table, bytes rest)
{
    for (bytes token; (token = next_token(&rest)).size > 0;)
        if (is(token, ".entry"))
            WR_TRY(read_ptx_entry(table, &rest));
    return WEIR_OK;
}

/*
 * A code object has a note in MessagePack, which LLVM's AMDGPUUsage describes:
 * {"amdhsa.kernels": [{".name": "k", ".args": [{".size": 8, ".value_kind": "by_value"}]}]}
 */

enum {
    NOTE_METADATA = 32,
    NOTE_ALIGNMENT = 4
};

/* The start of a MessagePack value. One that is cut short or of no known type ends the input. */
typedef struct value {
    uint64_t number;   /* Of an unsigned integer. */
    bytes text;        /* Of a string. */
    uint64_t children; /* The values that follow as its elements, or as its keys and values. */
} value;

static uint64_t big_endian(bytes *rest, unsigned size)
{
    const bytes digits = take(rest, size);
    uint64_t number = 0;
    for (size_t i = 0; i < digits.size; i++)
        number = number << 8 | digits.bytes[i];
    return number;
}

static value next_value(bytes *rest)
{
    const unsigned tag = (unsigned)big_endian(rest, 1);
    if (tag <= 0x7f)
        return (value){.number = tag};
    if (tag <= 0x9f) /* A short map, or array. */
        return (value){.children = (tag & 0xfU) << (tag <= 0x8f)};
    if (tag <= 0xbf)
        return (value){.text = take(rest, tag & 0x1f)};
    if (tag >= 0xcc && tag <= 0xd3) /* Unsigned integers, then signed ones. */
        return (value){.number = big_endian(rest, 1U << tag % 4)};
    if (tag >= 0xd9 && tag <= 0xdb)
        return (value){.text = take(rest, big_endian(rest, 1U << (tag - 0xd9)))};
    if (tag >= 0xdc && tag <= 0xdf) /* Long arrays, then maps. */
        return (value){.children = big_endian(rest, 2U << tag % 2) << (tag >= 0xde)};
    if (tag > 0xc3 && tag < 0xe0) /* The others are nil, booleans and small negative integers. */
        take(rest, rest->size);
    return (value){0};
}

/* Passes over a whole value, and gives its start. */
static value skip_value(bytes *rest)
{
    const value skipped = next_value(rest);
    for (uint64_t left = skipped.children; left > 0 && rest->size > 0; left--)
        left += next_value(rest).children;
    return skipped;
}

/* What follows `key` in the map that `map` begins with. Empty if it has no such key. */
static bytes member(bytes map, const char *key)
{
    for (uint64_t left = next_value(&map).children / 2; left > 0 && map.size > 0; left--) {
        if (is(skip_value(&map).text, key))
            return map;
        skip_value(&map);
    }
    return (bytes){map.bytes, 0};
}

static value member_value(bytes map, const char *key)
{
    bytes found = member(map, key);
    return next_value(&found);
}

static weir_status read_metadata_kernel(wr_signatures *table, bytes kernel)
{
    const size_t first = table->sizes.count;
    bytes arguments = member(kernel, ".args");
    for (uint64_t left = next_value(&arguments).children; left > 0; left--) {
        const uint64_t size = member_value(arguments, ".size").number;
        /* The runtime supplies the hidden ones. */
        if (!wr_gpu_begins_with(member_value(arguments, ".value_kind").text, "hidden_")) {
            if (size == 0)
                return WEIR_OK;
            WR_TRY(WR_APPEND(&table->sizes, size));
        }
        skip_value(&arguments);
    }
    const bytes name = member_value(kernel, ".name").text;
    return name.size > 0 ? add_kernel(table, name, first) : WEIR_OK;
}

static weir_status read_metadata(wr_signatures *table, bytes metadata)
{
    bytes kernels = member(metadata, "amdhsa.kernels");
    for (uint64_t left = next_value(&kernels).children; left > 0 && kernels.size > 0; left--) {
        WR_TRY(read_metadata_kernel(table, kernels));
        skip_value(&kernels);
    }
    return WEIR_OK;
}

static bytes take_padded(bytes *rest, uint32_t size)
{
    const bytes taken = take(rest, size);
    take(rest, (0 - size) % NOTE_ALIGNMENT);
    return taken;
}

static weir_status read_notes(wr_signatures *table, bytes notes)
{
    Elf64_Nhdr note;
    while (notes.size >= sizeof note) {
        memcpy(&note, take(&notes, sizeof note).bytes, sizeof note);
        const bytes owner = take_padded(&notes, note.n_namesz);
        const bytes content = take_padded(&notes, note.n_descsz);
        if (note.n_type == NOTE_METADATA && wr_gpu_begins_with(owner, "AMDGPU"))
            WR_TRY(read_metadata(table, content));
    }
    return WEIR_OK;
}

static weir_status read_code_object(wr_signatures *table, bytes code)
{
    Elf64_Ehdr header;
    memcpy(&header, code.bytes, sizeof header);
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        memcpy(&segment, code.bytes + header.e_phoff + i * sizeof segment, sizeof segment);
        if (segment.p_type == PT_NOTE)
            return read_notes(table, (bytes){code.bytes + segment.p_offset, segment.p_filesz});
    }
    return WEIR_OK;
}

weir_status wr_signatures_read(wr_signatures *table, wr_gpu_image image, wr_gpu_format format,
                               const char *processor)
{
    if (format == WR_GPU_PTX)
        return read_ptx(table, image);
    if (format == WR_GPU_CODE_OBJECT)
        return read_code_object(table, image);
    const bytes code = format == WR_GPU_BUNDLE ? wr_gpu_bundle_code(image, processor) : (bytes){0};
    return code.bytes ? read_code_object(table, code) : WEIR_OK;
}

const wr_signature *wr_signatures_find(const wr_signatures *table, const char *name)
{
    const uint64_t found = wr_map_get(&table->by_name, wr_hash_bytes(0, name, strlen(name)));
    return found != WR_MAP_NONE && is(table->kernels.items[found].name, name)
               ? &table->kernels.items[found]
               : NULL;
}

void wr_signatures_free(wr_signatures *table)
{
    free(table->kernels.items);
    free(table->sizes.items);
    wr_map_free(&table->by_name);
}
