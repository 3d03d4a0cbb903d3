/* Reads shapes and layouts, and keeps one copy of each. */
#include "hal/base/arithmetic.h"
#include "hal/hlo/read/reader.h"
#include "hal/tensor/type.h"

#include <inttypes.h>

enum {
    MAX_TILING = 1024,
    MAX_KNOWN_TEXT = 96
};

/* An array shape, with room for what it points to. */
typedef struct shape_draft {
    weir_hlo_shape shape;
    int64_t dimensions[WR_HLO_MAX_RANK];
    int64_t minor_to_major[WR_HLO_MAX_RANK];
    char tiling[MAX_TILING];
} shape_draft;

static uint64_t hash_shape(const weir_hlo_shape *shape)
{
    uint64_t hash = (uint64_t)shape->kind << 56 ^ (uint64_t)shape->type << 48 ^
                    (uint64_t)shape->element_bits << 32 ^ shape->memory_space;
    hash = wr_hash_word(hash, shape->dynamic);
    for (uint32_t axis = 0; axis < shape->rank; axis++)
        hash = wr_hash_word(wr_hash_word(hash, (uint64_t)shape->dimensions[axis]),
                            (uint64_t)shape->minor_to_major[axis]);
    for (uint32_t part = 0; part < shape->part_count; part++)
        hash = wr_hash_word(hash, (uintptr_t)shape->parts[part]);
    return shape->tiling ? wr_hash_bytes(hash, shape->tiling, strlen(shape->tiling)) : hash;
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
    return size == 0 || memcmp(a, b, size) == 0;
}

static bool same_shape(const weir_hlo_shape *a, const weir_hlo_shape *b)
{
    return a->kind == b->kind && a->type == b->type && a->rank == b->rank &&
           a->part_count == b->part_count && a->dynamic == b->dynamic &&
           a->element_bits == b->element_bits && a->memory_space == b->memory_space &&
           same_bytes(a->dimensions, b->dimensions, a->rank * sizeof(int64_t)) &&
           same_bytes(a->minor_to_major, b->minor_to_major, a->rank * sizeof(int64_t)) &&
           same_bytes(a->parts, b->parts, a->part_count * sizeof *a->parts) &&
           strcmp(a->tiling ? a->tiling : "", b->tiling ? b->tiling : "") == 0;
}

static bool keep_parts(wr_arena *arena, weir_hlo_shape *shape)
{
    uint32_t *first_leaves = wr_arena_allocate(arena, shape->part_count, sizeof *first_leaves);
    shape->parts = wr_arena_duplicate(arena, shape->parts, shape->part_count, sizeof *shape->parts);
    if (!first_leaves || !shape->parts)
        return false;
    for (uint32_t part = 0; part < shape->part_count; part++) {
        first_leaves[part] = shape->leaf_count;
        shape->leaf_count += shape->parts[part]->leaf_count;
    }
    shape->first_leaves = first_leaves;
    return true;
}

static bool keep_layout(wr_arena *arena, weir_hlo_shape *shape)
{
    const char *tiling = shape->tiling;
    shape->leaf_count = 1;
    shape->dimensions = wr_arena_duplicate(arena, shape->dimensions, shape->rank, sizeof(int64_t));
    shape->minor_to_major =
        wr_arena_duplicate(arena, shape->minor_to_major, shape->rank, sizeof(int64_t));
    shape->tiling = tiling ? wr_arena_string(arena, tiling, strlen(tiling)) : NULL;
    return shape->dimensions && shape->minor_to_major && (shape->tiling || !tiling);
}

weir_status wr_read_intern(wr_reader *reader, const weir_hlo_shape *shape,
                           const weir_hlo_shape **out_shape)
{
    const uint64_t hash = hash_shape(shape);
    size_t cursor = 0;
    for (uint64_t at; (at = wr_map_next(&reader->shape_hashes, hash, &cursor)) != WR_MAP_NONE;) {
        *out_shape = reader->shapes.items[at];
        if (same_shape(*out_shape, shape))
            return WEIR_OK;
    }
    weir_hlo_shape *kept = wr_arena_duplicate(reader->arena, shape, 1, sizeof *shape);
    if (!kept || !(kept->kind == WEIR_HLO_TUPLE ? keep_parts : keep_layout)(reader->arena, kept))
        return WEIR_OUT_OF_MEMORY;
    *out_shape = kept;
    WR_TRY(WR_APPEND(&reader->shapes, kept));
    return wr_map_add(&reader->shape_hashes, hash, reader->shapes.count - 1);
}

weir_status wr_read_close_tuple(wr_reader *reader, size_t base, const weir_hlo_shape **out_shape)
{
    const uint32_t count = (uint32_t)(reader->open_parts.count - base);
    const weir_hlo_shape tuple = {.kind = WEIR_HLO_TUPLE,
                                  .part_count = count,
                                  .parts = count > 0 ? reader->open_parts.items + base : NULL};
    reader->open_parts.count = base;
    return wr_read_intern(reader, &tuple, out_shape);
}

static weir_status read_dimension(wr_scanner *in, shape_draft *d)
{
    const uint32_t axis = d->shape.rank++;
    if (axis == WR_HLO_MAX_RANK)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "a shape's rank is above the limit of %d",
                       WR_HLO_MAX_RANK);
    const bool unbounded = wr_scan_accept(in, '?');
    d->shape.dynamic |= (uint64_t)(unbounded || wr_scan_accept_text(in, "<=")) << axis;
    d->dimensions[axis] = WEIR_HLO_UNBOUNDED;
    if (unbounded)
        return WEIR_OK;
    WR_TRY(wr_scan_integer(in, &d->dimensions[axis]));
    if (d->dimensions[axis] < 0)
        return wr_fail(WEIR_MALFORMED, "a dimension is negative: %" PRId64, d->dimensions[axis]);
    return WEIR_OK;
}

/* The strides of an empty array must fit too, so its zeros do not excuse the other sizes. */
static weir_status count_elements(weir_hlo_shape *shape)
{
    int64_t bytes = weir_type_size(shape->type);
    shape->element_count = 1;
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        const int64_t size = (int64_t)wr_magnitude(shape->dimensions[axis]);
        if (!wr_multiply(bytes, WR_MAX(size, 1), &bytes))
            return wr_fail(WEIR_MALFORMED, "the size of %s overflows 64 bits",
                           wr_hlo_shape_format(shape).text);
        shape->element_count *= size;
    }
    return WEIR_OK;
}

static weir_status read_order(wr_scanner *in, shape_draft *d)
{
    uint64_t seen = 0;
    uint32_t count = 0;
    bool valid = true;
    while (valid && wr_is_digit(wr_scan_peek(in))) {
        int64_t axis;
        WR_TRY(wr_scan_integer(in, &axis));
        valid = axis < d->shape.rank && !(seen >> axis & 1);
        if (valid) {
            seen |= UINT64_C(1) << axis;
            d->minor_to_major[count++] = axis;
        }
        wr_scan_accept(in, ',');
    }
    if (!valid || count != d->shape.rank)
        return wr_fail(WEIR_MALFORMED, "the layout of %s must list each dimension once",
                       wr_hlo_shape_format(&d->shape).text);
    return WEIR_OK;
}

static weir_status read_layout_number(wr_scanner *in, uint32_t *out)
{
    int64_t value;
    WR_TRY(wr_scan_integer(in, &value));
    if (!wr_add(value, 0, out))
        return wr_fail(WEIR_MALFORMED, "%" PRId64 " is out of range in a layout", value);
    return wr_scan_expect(in, ')');
}

static weir_status add_tiling(shape_draft *d, const char *text, size_t length)
{
    const size_t used = strlen(d->tiling);
    if (length >= MAX_TILING - used)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "a layout is longer than %d characters", MAX_TILING);
    memcpy(d->tiling + used, text, length);
    d->tiling[used + length] = '\0';
    d->shape.tiling = d->tiling;
    return WEIR_OK;
}

/* One of the items after a layout's colon, such as S(5), T(8,128), (2,1) or #(u32). */
static weir_status read_layout_item(wr_scanner *in, shape_draft *d)
{
    if (wr_scan_accept_text(in, "E("))
        return read_layout_number(in, &d->shape.element_bits);
    if (wr_scan_accept_text(in, "S("))
        return read_layout_number(in, &d->shape.memory_space);
    const char *const first = in->at;
    if (!wr_scan_accept(in, '#') && !wr_scan_accept(in, '*'))
        wr_scan_word(in);
    if (wr_scan_peek(in) != '(')
        return wr_scan_fail(in, "'(' in a layout");
    WR_TRY(wr_scan_skip_group(in));
    return add_tiling(d, first, (size_t)(in->at - first));
}

/* A brace after a shape may also open a computation. */
static bool accept_layout(wr_scanner *in)
{
    wr_scanner ahead = *in;
    const bool attached = wr_scan_here(in) == '{';
    if (!wr_scan_accept(&ahead, '{'))
        return false;
    const char next = wr_scan_peek(&ahead);
    if (!wr_is_digit(next) && next != ':' && !(attached && next == '}'))
        return false;
    *in = ahead;
    return true;
}

static weir_status read_layout(wr_scanner *in, shape_draft *d)
{
    for (uint32_t axis = 0; axis < d->shape.rank; axis++)
        d->minor_to_major[axis] = d->shape.rank - 1 - axis;
    if (!accept_layout(in))
        return WEIR_OK;
    WR_TRY(read_order(in, d));
    if (wr_scan_accept(in, ':'))
        while (wr_scan_peek(in) != '}')
            WR_TRY(read_layout_item(in, d));
    return wr_scan_expect(in, '}');
}

static weir_status read_type(wr_scanner *in, weir_hlo_shape *shape)
{
    const wr_word name = wr_scan_word(in);
    shape->type = wr_type_from_text(name.text, name.length);
    if (shape->type != WEIR_TYPE_INVALID)
        shape->kind = WEIR_HLO_ARRAY;
    else if (wr_word_is(name, "token"))
        shape->kind = WEIR_HLO_TOKEN;
    else if (wr_word_is(name, "opaque"))
        shape->kind = WEIR_HLO_OPAQUE;
    else if (name.length > 0 && wr_scan_here(in) == '[')
        return wr_fail(WEIR_MALFORMED, "%.*s is not an element type", WR_WORD(name));
    else {
        in->at = name.text;
        return wr_scan_fail(in, "a shape");
    }
    return wr_scan_expect(in, '[');
}

/* Not inlined, to keep the draft out of the frames of nested tuples. */
__attribute__((noinline)) static weir_status read_leaf(wr_reader *r, const weir_hlo_shape **out)
{
    wr_scanner *in = &r->in;
    shape_draft d;
    d.shape = (weir_hlo_shape){.dimensions = d.dimensions, .minor_to_major = d.minor_to_major};
    d.tiling[0] = '\0';
    const bool is_buffer = wr_scan_accept_text(in, "b(");
    if (is_buffer)
        WR_TRY(add_tiling(&d, "b", 1));
    WR_TRY(read_type(in, &d.shape));
    if (d.shape.kind == WEIR_HLO_ARRAY) {
        weir_status status;
        while (wr_scan_next_item(in, ']', d.shape.rank, &status))
            WR_TRY(read_dimension(in, &d));
        WR_TRY(status);
        WR_TRY(count_elements(&d.shape));
    } else {
        WR_TRY(wr_scan_expect(in, ']'));
    }
    WR_TRY(read_layout(in, &d));
    if (is_buffer)
        WR_TRY(wr_scan_expect(in, ')'));
    return wr_read_intern(r, &d.shape, out);
}

/* Where the array shape that comes next ends, if it is written as XLA writes it. */
static wr_word guess_text(wr_scanner in)
{
    const char *const first = in.at;
    const char *const end = in.end;
    in.end = in.at + WR_MIN(in.end - in.at, MAX_KNOWN_TEXT);
    while (in.at < in.end && *in.at++ != ']') {
    }
    if (wr_scan_peek(&(wr_scanner){in.at, end}) == '{')
        while (in.at < in.end && *in.at++ != '}') {
        }
    return (wr_word){first, in.at < in.end ? (size_t)(in.at - first) : 0};
}

/* Most of a module's text is a few shapes, repeated. */
static weir_status recall_leaf(wr_reader *r, const weir_hlo_shape **out)
{
    const wr_word text = guess_text(r->in);
    wr_known_shape *known =
        &r->known_shapes[wr_hash_bytes(0, text.text, text.length) % WR_COUNT(r->known_shapes)];
    if (known->shape && known->text.length == text.length &&
        memcmp(known->text.text, text.text, text.length) == 0) {
        r->in.at += text.length;
        *out = known->shape;
        return WEIR_OK;
    }
    WR_TRY(read_leaf(r, out));
    if (r->in.at == text.text + text.length)
        *known = (wr_known_shape){text, *out};
    return WEIR_OK;
}

static weir_status read_nested(wr_reader *r, unsigned depth, const weir_hlo_shape **out)
{
    if (!wr_scan_accept(&r->in, '('))
        return recall_leaf(r, out);
    if (depth == WR_HLO_MAX_TUPLE_DEPTH)
        return wr_fail(WEIR_LIMIT_EXCEEDED, "tuples are nested more than %d deep",
                       WR_HLO_MAX_TUPLE_DEPTH);
    const size_t base = r->open_parts.count;
    weir_status status;
    for (size_t i = 0; wr_scan_next_item(&r->in, ')', i, &status); i++) {
        const weir_hlo_shape *part;
        WR_TRY(read_nested(r, depth + 1, &part));
        WR_TRY(WR_APPEND(&r->open_parts, part));
    }
    WR_TRY(status);
    return wr_read_close_tuple(r, base, out);
}

weir_status wr_read_shape(wr_reader *reader, const weir_hlo_shape **out_shape)
{
    return read_nested(reader, 0, out_shape);
}
