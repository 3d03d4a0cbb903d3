/*
 * A message's length comes before it, so the bytes are written from the last to the first. The
 * first pass only counts them.
 */
#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/plan/wire/protobuf.h"

#include <string.h>

enum {
    LONGEST_VARINT = 10
};

typedef struct output {
    unsigned char *end; /* NULL while counting. */
    size_t size;
    size_t messages;
    size_t integers;
} output;

static void prepend(output *out, const void *bytes, size_t size)
{
    out->size += size;
    if (out->end)
        memcpy(out->end - out->size, bytes, size);
}

static void prepend_varint(output *out, uint64_t value)
{
    unsigned char bytes[LONGEST_VARINT];
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (unsigned char)(value | 0x80);
    bytes[size++] = (unsigned char)value;
    prepend(out, bytes, size);
}

/* Prepends a tag, and the number that follows it: a value or a length. */
static void prepend_tagged(output *out, const wr_pb_field *field, unsigned wire_type,
                           uint64_t number)
{
    prepend_varint(out, number);
    prepend_varint(out, (uint64_t)field->number << 3 | wire_type);
}

static void prepend_fields(output *out, const wr_pb_schema *schema, const char *message);

static void prepend_message(output *out, const wr_pb_field *field, const void *message)
{
    const size_t before = out->size;
    if (!message)
        return;
    out->messages++;
    prepend_fields(out, field->message, message);
    prepend_tagged(out, field, WR_PB_WIRE_LENGTH, out->size - before);
}

static void prepend_integers(output *out, const wr_pb_field *field, const wr_pb_integers *list)
{
    const size_t before = out->size;
    out->integers += list->count;
    for (size_t i = list->count; i-- > 0;)
        prepend_varint(out, (uint64_t)list->items[i]);
    if (list->count > 0)
        prepend_tagged(out, field, WR_PB_WIRE_LENGTH, out->size - before);
}

static void prepend_field(output *out, const wr_pb_field *field, const void *member)
{
    const int64_t *integer = member;
    const wr_pb_optional *optional = member;
    const wr_pb_bytes *bytes = member;
    const wr_pb_messages *messages = member;
    const wr_pb_choice *choice = member;
    const void *message;
    switch (field->kind) {
    case WR_PB_INTEGER:
        if (*integer != 0)
            prepend_tagged(out, field, WR_PB_WIRE_VARINT, (uint64_t)*integer);
        break;
    case WR_PB_OPTIONAL:
        if (optional->present)
            prepend_tagged(out, field, WR_PB_WIRE_VARINT, (uint64_t)optional->value);
        break;
    case WR_PB_INTEGERS:
        prepend_integers(out, field, member);
        break;
    case WR_PB_BYTES:
        if (bytes->size > 0) {
            prepend(out, bytes->data, bytes->size);
            prepend_tagged(out, field, WR_PB_WIRE_LENGTH, bytes->size);
        }
        break;
    case WR_PB_MESSAGE:
        memcpy(&message, member, sizeof message);
        prepend_message(out, field, message);
        break;
    case WR_PB_MESSAGES:
        for (size_t i = messages->count; i-- > 0;)
            prepend_message(out, field, messages->items[i]);
        break;
    case WR_PB_CHOICE:
        prepend_message(out, field, choice->number == field->number ? choice->message : NULL);
        break;
    }
}

static void prepend_fields(output *out, const wr_pb_schema *schema, const char *message)
{
    for (size_t i = schema->field_count; i-- > 0;)
        prepend_field(out, &schema->fields[i], message + schema->fields[i].offset);
}

weir_status wr_pb_encode(const wr_pb_schema *schema, const void *message, void **out_bytes,
                         size_t *out_size)
{
    output counted = {0};
    prepend_fields(&counted, schema, message);
    if (counted.size > WR_PB_MAX_BYTES || counted.messages > WR_PB_MAX_MESSAGES ||
        counted.integers > WR_PB_MAX_INTEGERS)
        return wr_fail(WEIR_LIMIT_EXCEEDED,
                       "saving takes %zu bytes, %zu messages and %zu numbers in lists; the limits "
                       "are %d, %d and %d",
                       counted.size, counted.messages, counted.integers, WR_PB_MAX_BYTES,
                       WR_PB_MAX_MESSAGES, WR_PB_MAX_INTEGERS);
    unsigned char *bytes = wr_allocate(counted.size, 1);
    if (!bytes)
        return WEIR_OUT_OF_MEMORY;
    prepend_fields(&(output){bytes + counted.size}, schema, message);
    *out_bytes = bytes;
    *out_size = counted.size;
    return WEIR_OK;
}
