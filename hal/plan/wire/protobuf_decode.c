#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/plan/wire/protobuf.h"

#include <inttypes.h>
#include <string.h>

typedef struct wire_bytes {
    const unsigned char *at;
    size_t left;
} wire_bytes;

/* One field as it is on the wire. */
typedef struct record {
    uint32_t number;
    unsigned wire_type;
    uint64_t integer;
    wire_bytes bytes;
} record;

typedef struct decoder {
    wr_arena *arena;
    unsigned depth;
    size_t messages;
    size_t integers;
} decoder;

/* Returns a list's items with room for `extra` more, moved if need be. */
static void *with_room(wr_arena *arena, const void *items, size_t count, size_t extra,
                       size_t *capacity, size_t size)
{
    if (count + extra <= *capacity)
        return (void *)items;
    const size_t wanted = count + WR_MAX(count, extra);
    void *grown = wr_arena_allocate(arena, wanted, size);
    if (!grown)
        return NULL;
    if (count > 0)
        memcpy(grown, items, count * size);
    *capacity = wanted;
    return grown;
}

weir_status wr_pb_append_integer(wr_arena *arena, wr_pb_integers *list, int64_t value)
{
    int64_t *items = with_room(arena, list->items, list->count, 1, &list->capacity, sizeof *items);
    if (!items)
        return WEIR_OUT_OF_MEMORY;
    items[list->count++] = value;
    list->items = items;
    return WEIR_OK;
}

void *wr_pb_append_message(wr_arena *arena, wr_pb_messages *list, size_t size)
{
    void *message = wr_arena_allocate(arena, 1, size);
    void **items =
        message ? with_room(arena, list->items, list->count, 1, &list->capacity, sizeof *items)
                : NULL;
    if (!items)
        return NULL;
    items[list->count++] = message;
    list->items = items;
    return message;
}

static weir_status take(wire_bytes *in, uint64_t size, wire_bytes *out_part)
{
    if (size > in->left)
        return wr_fail(WEIR_MALFORMED, "it is cut short by at least %" PRIu64 " bytes",
                       size - in->left);
    *out_part = (wire_bytes){in->at, size};
    in->at += size;
    in->left -= size;
    return WEIR_OK;
}

static weir_status read_varint(wire_bytes *in, uint64_t *out_value)
{
    *out_value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        wire_bytes byte;
        WR_TRY(take(in, 1, &byte));
        *out_value |= (uint64_t)(*byte.at & 0x7f) << shift;
        if (*byte.at < 0x80)
            return WEIR_OK;
    }
    return wr_fail(WEIR_MALFORMED, "a number is longer than 64 bits");
}

static weir_status read_record(wire_bytes *in, record *out)
{
    uint64_t tag;
    WR_TRY(read_varint(in, &tag));
    *out = (record){(uint32_t)(tag >> 3), tag & 7};
    if (tag > UINT32_MAX || out->number == 0 || out->wire_type > WR_PB_WIRE_FIXED32)
        return wr_fail(WEIR_MALFORMED, "0x%" PRIx64 " is not the tag of a field", tag);
    switch (out->wire_type) {
    case WR_PB_WIRE_VARINT:
        return read_varint(in, &out->integer);
    case WR_PB_WIRE_LENGTH:
        WR_TRY(read_varint(in, &out->integer));
        return take(in, out->integer, &out->bytes);
    case WR_PB_WIRE_FIXED64:
        return take(in, sizeof(uint64_t), &out->bytes);
    case WR_PB_WIRE_FIXED32:
        return take(in, sizeof(uint32_t), &out->bytes);
    default:
        return WEIR_OK;
    }
}

/* Skips an unknown field that was just read. If it is a group, its content follows it. */
static weir_status skip(wire_bytes *in, record next)
{
    for (size_t open = 0;;) {
        if (next.wire_type == WR_PB_WIRE_GROUP_END && open-- == 0)
            return wr_fail(WEIR_MALFORMED, "a group ends that did not begin");
        open += next.wire_type == WR_PB_WIRE_GROUP_START;
        if (open == 0)
            return WEIR_OK;
        WR_TRY(read_record(in, &next));
    }
}

static weir_status decode_integers(decoder *state, record next, wr_pb_integers *list)
{
    size_t count = next.wire_type == WR_PB_WIRE_VARINT;
    for (size_t i = 0; i < next.bytes.left; i++)
        count += next.bytes.at[i] < 0x80;
    state->integers += count;
    if (state->integers > WR_PB_MAX_INTEGERS)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "its lists have more than %d numbers",
                       WR_PB_MAX_INTEGERS);
    int64_t *items =
        with_room(state->arena, list->items, list->count, count, &list->capacity, sizeof *items);
    if (!items && count > 0)
        return WEIR_OUT_OF_MEMORY;
    list->items = items;
    if (next.wire_type == WR_PB_WIRE_VARINT)
        return wr_pb_append_integer(state->arena, list, (int64_t)next.integer);
    while (next.bytes.left > 0) {
        WR_TRY(read_varint(&next.bytes, &next.integer));
        WR_TRY(wr_pb_append_integer(state->arena, list, (int64_t)next.integer));
    }
    return WEIR_OK;
}

/* Returns the struct that the next part of a message field goes into. */
static void *message_of(wr_arena *arena, const wr_pb_field *field, void *member)
{
    wr_pb_choice *choice = member;
    void *message;
    if (field->kind == WR_PB_MESSAGES)
        return wr_pb_append_message(arena, member, field->message->size);
    if (field->kind == WR_PB_CHOICE) {
        if (choice->number != field->number)
            *choice = (wr_pb_choice){field->number};
        member = &choice->message;
    }
    memcpy(&message, member, sizeof message);
    if (!message)
        message = wr_arena_allocate(arena, 1, field->message->size);
    memcpy(member, &message, sizeof message);
    return message;
}

static weir_status decode_message(decoder *state, const wr_pb_schema *schema, wire_bytes in,
                                  char *message);

static weir_status decode_nested(decoder *state, const wr_pb_field *field, wire_bytes in,
                                 void *member)
{
    if (state->depth == WR_PB_MAX_DEPTH)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "messages are nested more than %d deep",
                       WR_PB_MAX_DEPTH);
    if (++state->messages > WR_PB_MAX_MESSAGES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "there are more than %d messages", WR_PB_MAX_MESSAGES);
    void *nested = message_of(state->arena, field, member);
    if (!nested)
        return WEIR_OUT_OF_MEMORY;
    state->depth++;
    WR_TRY(decode_message(state, field->message, in, nested));
    state->depth--;
    return WEIR_OK;
}

static weir_status decode_field(decoder *state, const wr_pb_field *field, record next, void *member)
{
    switch (field->kind) {
    case WR_PB_INTEGER:
        *(int64_t *)member = (int64_t)next.integer;
        return WEIR_OK;
    case WR_PB_OPTIONAL:
        *(wr_pb_optional *)member = (wr_pb_optional){true, (int64_t)next.integer};
        return WEIR_OK;
    case WR_PB_INTEGERS:
        return decode_integers(state, next, member);
    case WR_PB_BYTES:
        *(wr_pb_bytes *)member = (wr_pb_bytes){next.bytes.at, next.bytes.left};
        return WEIR_OK;
    default:
        return decode_nested(state, field, next.bytes, member);
    }
}

static bool fits(wr_pb_kind kind, unsigned wire_type)
{
    return (wire_type == WR_PB_WIRE_VARINT && kind <= WR_PB_INTEGERS) ||
           (wire_type == WR_PB_WIRE_LENGTH && kind >= WR_PB_INTEGERS);
}

static const wr_pb_field *find_field(const wr_pb_schema *schema, uint32_t number)
{
    for (size_t i = 0; i < schema->field_count; i++)
        if (schema->fields[i].number == number)
            return &schema->fields[i];
    return NULL;
}

static weir_status decode_message(decoder *state, const wr_pb_schema *schema, wire_bytes in,
                                  char *message)
{
    while (in.left > 0) {
        record next;
        WR_TRY(read_record(&in, &next));
        const wr_pb_field *field = find_field(schema, next.number);
        if (field && !fits(field->kind, next.wire_type))
            return wr_fail(WEIR_MALFORMED, "field %" PRIu32 " of %s has the wrong wire type, %u",
                           next.number, schema->name, next.wire_type);
        WR_TRY(field ? decode_field(state, field, next, message + field->offset) : skip(&in, next));
    }
    return WEIR_OK;
}

weir_status wr_pb_decode(const wr_pb_schema *schema, const void *bytes, size_t size,
                         wr_arena *arena, void *message)
{
    decoder state = {arena};
    if (size > 0 && !bytes)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%zu bytes are given at NULL", size);
    if (size > WR_PB_MAX_BYTES)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "it has %zu bytes; the limit is %d", size,
                       WR_PB_MAX_BYTES);
    return decode_message(&state, schema, (wire_bytes){bytes, size}, message);
}
