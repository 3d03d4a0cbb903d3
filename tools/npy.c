#include "tools/npy.h"

#include "tools/command.h"

#include <inttypes.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_SIZE = sizeof MAGIC - 1,
    ALIGNMENT = 64,
    GROWTH_DIGITS = 21 /* NumPy leaves room for the first size to grow this long. */
};

/* The types that NumPy has. It saves those of ml_dtypes, such as bfloat16, with the kind V. */
static const struct {
    weir_type type;
    char kind;
} kinds[] = {
    {WEIR_PRED, 'b'}, {WEIR_S8, 'i'},  {WEIR_S16, 'i'}, {WEIR_S32, 'i'},  {WEIR_S64, 'i'},
    {WEIR_U8, 'u'},   {WEIR_U16, 'u'}, {WEIR_U32, 'u'}, {WEIR_U64, 'u'},  {WEIR_F16, 'f'},
    {WEIR_F32, 'f'},  {WEIR_F64, 'f'}, {WEIR_C64, 'c'}, {WEIR_C128, 'c'},
};

/* The rest of a header, which is a Python dictionary. */
typedef struct cursor {
    const char *at;
    const char *end;
} cursor;

static char kind_of(weir_type type)
{
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (kinds[i].type == type)
            return kinds[i].kind;
    return 'V';
}

static weir_type type_of(char kind, int64_t size)
{
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (kinds[i].kind == kind && weir_type_size(kinds[i].type) == size)
            return kinds[i].type;
    /* The one type of ml_dtypes that is saved as a float, which numpy.load() cannot read back. */
    return kind == 'f' && size == 1 ? WEIR_F8E5M2 : WEIR_TYPE_INVALID;
}

/* Takes any white space, and then `text` if it comes next. */
static bool accept(cursor *in, const char *text)
{
    while (in->at < in->end && *in->at != '\0' && strchr(" \t\r\n", *in->at))
        in->at++;
    const size_t length = strlen(text);
    if ((size_t)(in->end - in->at) < length || memcmp(in->at, text, length) != 0)
        return false;
    in->at += length;
    return true;
}

static bool accept_string(cursor *in, cursor *out_content)
{
    if (!accept(in, "'") && !accept(in, "\""))
        return false;
    const char *close = memchr(in->at, in->at[-1], (size_t)(in->end - in->at));
    if (!close)
        return false;
    *out_content = (cursor){in->at, close};
    in->at = close + 1;
    return true;
}

static bool accept_number(cursor *in, int64_t *out_value)
{
    accept(in, "");
    const char *const first = in->at;
    for (*out_value = 0; in->at < in->end && *in->at >= '0' && *in->at <= '9'; in->at++)
        if (__builtin_mul_overflow(*out_value, 10, out_value) ||
            __builtin_add_overflow(*out_value, *in->at - '0', out_value))
            return false;
    return in->at > first;
}

static weir_status read_type(cursor *in, npy_header *header)
{
    cursor text;
    if (!accept_string(in, &text))
        return fail(WEIR_UNSUPPORTED, "its elements are not plain numbers");
    const cursor whole = text;
    header->big_endian = accept(&text, ">");
    if (!header->big_endian && !accept(&text, "<") && !accept(&text, "|"))
        accept(&text, "=");
    const char kind = *text.at; /* At worst, the closing quote. */
    text.at += text.at < text.end;
    int64_t size;
    if (accept_number(&text, &size) && text.at == text.end) {
        header->element_size = (size_t)size;
        header->shape.type = type_of(kind, size);
        if (header->shape.type != WEIR_TYPE_INVALID || (kind == 'V' && size > 0))
            return WEIR_OK;
    }
    return fail(WEIR_UNSUPPORTED, "its element type, '%.*s', is not one of XLA's",
                (int)(whole.end - whole.at), whole.at);
}

static weir_status read_order(cursor *in, npy_header *header)
{
    header->fortran_order = accept(in, "True");
    if (!header->fortran_order && !accept(in, "False"))
        return fail(WEIR_MALFORMED, "its fortran_order is neither True nor False");
    return WEIR_OK;
}

static weir_status read_shape(cursor *in, npy_header *header)
{
    weir_shape *shape = &header->shape;
    bool valid = accept(in, "(");
    bool separated = true;
    for (shape->rank = 0; valid && !accept(in, ")"); shape->rank++) {
        if (shape->rank == WEIR_MAX_RANK)
            return fail(WEIR_LIMIT_EXCEEDED, "its rank is above the limit of %d", WEIR_MAX_RANK);
        valid = separated && accept_number(in, &shape->dimensions[shape->rank]);
        accept(in, "L"); /* Python 2 */
        separated = accept(in, ",");
    }
    return valid ? WEIR_OK : fail(WEIR_MALFORMED, "its shape is not a tuple of 64-bit sizes");
}

static weir_status read_dictionary(cursor *in, npy_header *header)
{
    static const struct {
        const char *name;
        weir_status (*read)(cursor *in, npy_header *header);
    } keys[] = {{"descr", read_type}, {"fortran_order", read_order}, {"shape", read_shape}};
    unsigned seen = 0;
    bool valid = accept(in, "{");
    while (valid && !accept(in, "}")) {
        cursor name;
        valid = accept_string(in, &name) && accept(in, ":");
        size_t key = 0;
        while (valid && key < COUNT(keys) && !accept(&name, keys[key].name))
            key++;
        valid = valid && key < COUNT(keys) && name.at == name.end;
        if (valid)
            TRY(keys[key].read(in, header));
        seen |= 1U << key;
        accept(in, ",");
    }
    if (!valid || seen != (1U << COUNT(keys)) - 1)
        return fail(WEIR_MALFORMED,
                    "its header is not a dictionary of descr, fortran_order and shape");
    return WEIR_OK;
}

static weir_status find_header(const unsigned char *bytes, size_t size, cursor *out_text)
{
    if (size == 0)
        return fail(WEIR_MALFORMED, "the file is empty");
    if (size >= 2 && memcmp(bytes, "PK", 2) == 0)
        return fail(WEIR_MALFORMED, "it is a .npz archive: save each array with numpy.save()");
    if (memcmp(bytes, MAGIC, size < MAGIC_SIZE ? size : MAGIC_SIZE) != 0)
        return fail(WEIR_MALFORMED, "it is not a .npy file");
    const unsigned version = size > MAGIC_SIZE ? bytes[MAGIC_SIZE] : 1;
    if (version < 1 || version > 3)
        return fail(WEIR_UNSUPPORTED, "it is of .npy version %u; weir reads 1 to 3", version);
    const size_t start = MAGIC_SIZE + 2 + (version == 1 ? 2 : 4);
    size_t length = 0;
    for (size_t at = start; size >= start && at-- > MAGIC_SIZE + 2;)
        length = length << 8 | bytes[at];
    if (length > NPY_MAX_HEADER - start)
        return fail(WEIR_LIMIT_EXCEEDED, "its header has %zu bytes; the limit is 64 KiB", length);
    if (start + length > size)
        return fail(WEIR_MALFORMED, "the file is cut short within its header");
    *out_text = (cursor){(const char *)bytes + start, (const char *)bytes + start + length};
    return WEIR_OK;
}

weir_status npy_read_header(const void *bytes, size_t size, npy_header *out_header)
{
    cursor text;
    npy_header header = {0};
    TRY(find_header(bytes, size, &text));
    TRY(read_dictionary(&text, &header));
    header.data_offset = (size_t)(text.end - (const char *)bytes);
    int64_t data_size = (int64_t)header.element_size;
    for (uint32_t axis = 0; axis < header.shape.rank; axis++)
        if (__builtin_mul_overflow(data_size, header.shape.dimensions[axis], &data_size))
            return fail(WEIR_MALFORMED, "the size of its shape, %s, overflows 64 bits",
                        format_shape(&header.shape, header.element_size).text);
    header.data_size = (size_t)data_size;
    *out_header = header;
    return WEIR_OK;
}

bool npy_holds(const npy_header *header, const weir_shape *shape)
{
    const weir_shape *held = &header->shape;
    const bool same_type =
        held->type == WEIR_TYPE_INVALID
            ? kind_of(shape->type) == 'V' && weir_type_size(shape->type) == header->element_size
            : held->type == shape->type;
    return same_type && held->rank == shape->rank &&
           memcmp(held->dimensions, shape->dimensions, held->rank * sizeof(int64_t)) == 0;
}

weir_status npy_read_data(const npy_header *header, void *bytes, size_t size)
{
    const size_t found = size - header->data_offset;
    if (found < header->data_size)
        return fail(WEIR_MALFORMED, "the file is cut short: it has %zu of its %zu bytes of data",
                    found, header->data_size);
    if (found > header->data_size)
        return fail(WEIR_MALFORMED, "the file goes on after its %zu bytes of data",
                    header->data_size);
    if (!header->big_endian)
        return WEIR_OK;
    const size_t width = header->element_size / (kind_of(header->shape.type) == 'c' ? 2 : 1);
    char *const data = (char *)bytes + header->data_offset;
    for (char *number = data; number < data + found; number += width) {
        for (char *low = number, *high = number + width - 1; low < high; low++, high--) {
            const char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
    return WEIR_OK;
}

static char *print_sizes(char *at, const char *end, const weir_shape *shape, const char *comma)
{
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis > 0 ? comma : "",
                       shape->dimensions[axis]);
    return at;
}

size_t npy_write_header(const weir_shape *shape, char out[NPY_MAX_WRITTEN_HEADER])
{
    const char kind = kind_of(shape->type);
    const uint32_t element_size = weir_type_size(shape->type);
    const char *const end = out + NPY_MAX_WRITTEN_HEADER;
    char *const start = out + MAGIC_SIZE + 4;
    char *at = start + snprintf(start, (size_t)(end - start),
                                "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (",
                                element_size > 1 || kind == 'V' ? '<' : '|', kind, element_size);
    at = stpcpy(print_sizes(at, end, shape, ", "), shape->rank == 1 ? ",), }" : "), }");
    const int spare =
        shape->rank > 0 ? GROWTH_DIGITS - snprintf(NULL, 0, "%" PRId64, shape->dimensions[0]) : 0;
    const size_t size = ((size_t)(at + spare + 1 - out) / ALIGNMENT + 1) * ALIGNMENT;
    memset(at, ' ', (size_t)(out + size - at));
    out[size - 1] = '\n';
    const size_t length = (size_t)(out + size - start);
    const unsigned char version_and_length[] = {1, 0, length & 0xff, length >> 8 & 0xff};
    memcpy(mempcpy(out, MAGIC, MAGIC_SIZE), version_and_length, sizeof version_and_length);
    return size;
}

shape_text format_shape(const weir_shape *shape, size_t element_size)
{
    shape_text out;
    const int length = shape->type != WEIR_TYPE_INVALID
                           ? snprintf(out.text, sizeof out.text, "%s[", weir_type_name(shape->type))
                           : snprintf(out.text, sizeof out.text, "void%zu[", 8 * element_size);
    memcpy(print_sizes(out.text + length, out.text + sizeof out.text, shape, ","), "]", 2);
    return out;
}
