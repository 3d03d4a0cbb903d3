#include "hal/hlo/attribute.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"

enum {
    MAX_INTEGERS = 3 * WR_HLO_MAX_RANK
};

typedef struct integers {
    size_t count;
    int64_t items[MAX_INTEGERS];
} integers;

const char *weir_hlo_attribute_text(const weir_hlo_instruction *instruction, const char *name)
{
    for (uint32_t i = 0; instruction && name && i < instruction->attribute_count; i++)
        if (strcmp(instruction->attributes[i].name, name) == 0)
            return instruction->attributes[i].value;
    return NULL;
}

bool wr_hlo_attribute_is(const weir_hlo_instruction *instruction, const char *name,
                         const char *word)
{
    const char *value = weir_hlo_attribute_text(instruction, name);
    if (!value || value[0] != '"')
        return value && strcmp(value, word) == 0;
    const size_t length = strlen(word);
    return strncmp(value + 1, word, length) == 0 && strcmp(value + 1 + length, "\"") == 0;
}

static weir_status fail_absent(const weir_hlo_instruction *instruction, const char *name,
                               weir_status status)
{
    return wr_hlo_fail(instruction, status, "%s has no attribute %s", instruction->opcode_text,
                       name);
}

static weir_status fail_in_attribute(const weir_hlo_instruction *instruction, const char *name,
                                     weir_status status)
{
    wr_error_prefix("attribute %s", name);
    return wr_hlo_fail_in(instruction, status);
}

static weir_status add_integer(integers *list, int64_t value)
{
    if (list->count == MAX_INTEGERS)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "it has more than %d integers", MAX_INTEGERS);
    list->items[list->count++] = value;
    return WEIR_OK;
}

static weir_status scan_integer(wr_scanner *in, integers *list)
{
    int64_t value;
    WR_TRY(wr_scan_integer(in, &value));
    return add_integer(list, value);
}

/* Two or three integers with `separator` between them. */
static weir_status scan_triple(wr_scanner *in, char separator, int64_t usual_third, integers *list)
{
    WR_TRY(scan_integer(in, list));
    WR_TRY(wr_scan_expect(in, separator));
    WR_TRY(scan_integer(in, list));
    return wr_scan_accept(in, separator) ? scan_integer(in, list) : add_integer(list, usual_third);
}

static weir_status scan_range(wr_scanner *in, integers *list)
{
    WR_TRY(wr_scan_expect(in, '['));
    WR_TRY(scan_triple(in, ':', 1, list));
    return wr_scan_expect(in, ']');
}

static weir_status scan_integers(wr_scanner *in, const char *name, integers *list)
{
    weir_status status = WEIR_OK;
    if (strcmp(name, "padding") == 0) {
        do
            WR_TRY(scan_triple(in, '_', 0, list));
        while (wr_scan_accept(in, 'x'));
    } else if (strcmp(name, "slice") == 0) {
        WR_TRY(wr_scan_expect(in, '{'));
        for (size_t i = 0; wr_scan_next_item(in, '}', i, &status); i++)
            WR_TRY(scan_range(in, list));
    } else if (wr_scan_accept(in, '{')) {
        for (size_t i = 0; wr_scan_next_item(in, '}', i, &status); i++)
            WR_TRY(scan_integer(in, list));
    } else {
        status = scan_integer(in, list);
    }
    WR_TRY(status);
    return wr_scan_peek(in) == '\0' ? WEIR_OK : wr_scan_fail(in, "the value's end");
}

static weir_status decode_integers(const weir_hlo_instruction *instruction, const char *name,
                                   weir_status if_absent, integers *list)
{
    const char *value = weir_hlo_attribute_text(instruction, name);
    if (!value)
        return fail_absent(instruction, name, if_absent);
    wr_scanner in = wr_scanner_of(value);
    list->count = 0;
    const weir_status status = scan_integers(&in, name, list);
    return status == WEIR_OK ? WEIR_OK : fail_in_attribute(instruction, name, status);
}

weir_status weir_hlo_attribute_integers(const weir_hlo_instruction *instruction, const char *name,
                                        size_t capacity, int64_t *out_values, size_t *out_count)
{
    WR_REQUIRE(instruction);
    WR_REQUIRE(name);
    WR_REQUIRE(out_values);
    WR_REQUIRE(out_count);
    integers list;
    WR_TRY(decode_integers(instruction, name, WEIR_NOT_FOUND, &list));
    if (list.count > capacity)
        return wr_hlo_fail(instruction, WEIR_OUT_OF_RANGE,
                           "attribute %s has %zu integers, and there is room for %zu", name,
                           list.count, capacity);
    memcpy(out_values, list.items, list.count * sizeof *list.items);
    *out_count = list.count;
    return WEIR_OK;
}

weir_status wr_hlo_attribute_integer(const weir_hlo_instruction *instruction, const char *name,
                                     int64_t *out_value)
{
    integers list;
    WR_TRY(decode_integers(instruction, name, WEIR_MALFORMED, &list));
    if (list.count != 1)
        return wr_hlo_fail(instruction, WEIR_MALFORMED, "attribute %s has %zu integers, not one",
                           name, list.count);
    *out_value = list.items[0];
    return WEIR_OK;
}

/* Decodes `width` integers for each dimension. */
static weir_status decode_axes(const weir_hlo_instruction *instruction, const char *name,
                               size_t width, void *out_axes, uint32_t *out_rank)
{
    integers list;
    WR_TRY(decode_integers(instruction, name, WEIR_MALFORMED, &list));
    if (list.count > width * WR_HLO_MAX_RANK)
        return wr_hlo_fail(instruction, WEIR_MALFORMED, "attribute %s has more than %d entries",
                           name, WR_HLO_MAX_RANK);
    memcpy(out_axes, list.items, list.count * sizeof *list.items);
    *out_rank = (uint32_t)(list.count / width);
    return WEIR_OK;
}

weir_status wr_hlo_attribute_list(const weir_hlo_instruction *instruction, const char *name,
                                  wr_hlo_list *out_list)
{
    return decode_axes(instruction, name, 1, out_list->items, &out_list->count);
}

weir_status wr_hlo_attribute_slice(const weir_hlo_instruction *instruction, wr_hlo_slice *out)
{
    return decode_axes(instruction, "slice", 3, out->axes, &out->rank);
}

weir_status wr_hlo_attribute_padding(const weir_hlo_instruction *instruction, wr_hlo_padding *out)
{
    return decode_axes(instruction, "padding", 3, out->axes, &out->rank);
}

/* Finds `key` in `{key=value, key=value}`, whose commas are optional. Else the value is empty. */
static weir_status find_entry(wr_scanner in, const char *key, wr_word *out_value)
{
    *out_value = (wr_word){0};
    WR_TRY(wr_scan_expect(&in, '{'));
    while (!wr_scan_accept(&in, '}')) {
        const char *const first = in.at;
        while (in.at < in.end && *in.at != '=')
            in.at++;
        wr_scanner name = {first, in.at};
        wr_word value;
        WR_TRY(wr_scan_expect(&in, '='));
        WR_TRY(wr_scan_value(&in, &value));
        if (wr_scan_accept_text(&name, key) && wr_scan_peek(&name) == '\0')
            *out_value = value;
        wr_scan_accept(&in, ',');
    }
    return WEIR_OK;
}

/* Reads `key=AxBxC`, with `width` numbers joined by `_` for each axis, or repeats `usual`. */
static weir_status scan_window_field(const char *window, const char *key, uint32_t rank,
                                     uint32_t width, int64_t usual, integers *list)
{
    wr_word value;
    WR_TRY(find_entry(wr_scanner_of(window), key, &value));
    list->count = 0;
    if (value.length == 0) {
        while (list->count < (size_t)rank * width)
            WR_TRY(add_integer(list, usual));
        return WEIR_OK;
    }
    wr_scanner in = {value.text, value.text + value.length};
    do
        WR_TRY(scan_integer(&in, list));
    while (wr_scan_accept(&in, list->count % width != 0 ? '_' : 'x'));
    if (in.at < in.end || list->count != (size_t)rank * width)
        return wr_fail(WEIR_MALFORMED, "%s should have an entry for each of %u dimensions", key,
                       rank);
    return WEIR_OK;
}

static weir_status scan_window(const char *window, uint32_t rank, wr_hlo_window_axis *out_axes)
{
    integers sizes, strides, pads, base_dilations, dilations;
    WR_TRY(scan_window_field(window, "size", rank, 1, 0, &sizes));
    WR_TRY(scan_window_field(window, "stride", rank, 1, 1, &strides));
    WR_TRY(scan_window_field(window, "pad", rank, 2, 0, &pads));
    WR_TRY(scan_window_field(window, "lhs_dilate", rank, 1, 1, &base_dilations));
    WR_TRY(scan_window_field(window, "rhs_dilate", rank, 1, 1, &dilations));
    for (size_t axis = 0; axis < rank; axis++)
        out_axes[axis] = (wr_hlo_window_axis){.size = sizes.items[axis],
                                              .stride = strides.items[axis],
                                              .low = pads.items[2 * axis],
                                              .high = pads.items[2 * axis + 1],
                                              .base_dilation = base_dilations.items[axis],
                                              .dilation = dilations.items[axis]};
    return WEIR_OK;
}

weir_status wr_hlo_attribute_window(const weir_hlo_instruction *instruction, uint32_t rank,
                                    wr_hlo_window_axis *out_axes)
{
    const char *window = weir_hlo_attribute_text(instruction, "window");
    const weir_status status = scan_window(window ? window : "{}", rank, out_axes);
    return status == WEIR_OK ? WEIR_OK : fail_in_attribute(instruction, "window", status);
}

weir_status wr_scan_shape_path(wr_scanner *in, const weir_hlo_shape **shape, uint32_t *out_leaf)
{
    weir_status status;
    *out_leaf = 0;
    WR_TRY(wr_scan_expect(in, '{'));
    for (size_t i = 0; wr_scan_next_item(in, '}', i, &status); i++) {
        int64_t part;
        WR_TRY(wr_scan_integer(in, &part));
        const weir_hlo_shape *tuple = *shape;
        WR_TRY(wr_hlo_shape_part(tuple, part, shape));
        *out_leaf += tuple->first_leaves[part];
    }
    return status;
}

/* The character that a C escape stands for. Its backslash has been taken. */
static char unescape(wr_scanner *in)
{
    static const char letters[] = "abfnrtv";
    static const char meanings[] = "\a\b\f\n\r\t\v";
    const bool is_hex = *in->at == 'x';
    const unsigned base = is_hex ? 16 : 8;
    if (!is_hex && wr_hex_digit(*in->at) >= base) {
        const char *letter = strchr(letters, *in->at++);
        return *(letter ? &meanings[letter - letters] : in->at - 1);
    }
    const char *const end = in->at + WR_MIN(in->end - in->at, 3);
    unsigned value = 0;
    for (in->at += is_hex; in->at < end && wr_hex_digit(*in->at) < base; in->at++)
        value = value * base + wr_hex_digit(*in->at);
    return (char)value;
}

/* Writes at most value.length bytes, and returns how many. */
static size_t unquote(wr_word value, char *out)
{
    const char quote = value.text[0];
    if ((quote != '"' && quote != '\'') || value.text[value.length - 1] != quote) {
        memcpy(out, value.text, value.length);
        return value.length;
    }
    wr_scanner in = {value.text + 1, value.text + value.length - 1};
    size_t size = 0;
    for (; in.at < in.end; size++) {
        out[size] = *in.at++;
        if (out[size] == '\\' && in.at < in.end)
            out[size] = unescape(&in);
    }
    return size;
}

weir_status weir_hlo_attribute_string(const weir_hlo_instruction *instruction, const char *name,
                                      const char *key, char **out_string, size_t *out_size)
{
    WR_REQUIRE(instruction);
    WR_REQUIRE(name);
    WR_REQUIRE(out_string);
    const char *text = weir_hlo_attribute_text(instruction, name);
    if (!text)
        return fail_absent(instruction, name, WEIR_NOT_FOUND);
    wr_word value = {text, strlen(text)};
    const weir_status status = key ? find_entry(wr_scanner_of(text), key, &value) : WEIR_OK;
    if (status != WEIR_OK)
        return fail_in_attribute(instruction, name, status);
    if (key && value.length == 0)
        return wr_hlo_fail(instruction, WEIR_NOT_FOUND, "attribute %s has no entry %s", name, key);
    char *string = wr_allocate(value.length + 1, 1);
    if (!string)
        return WEIR_OUT_OF_MEMORY;
    const size_t size = unquote(value, string);
    *out_string = string;
    if (out_size)
        *out_size = size;
    return WEIR_OK;
}
