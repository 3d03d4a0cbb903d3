#include "hal/hlo/shape.h"

#include "hal/base/error.h"
#include "hal/base/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool wr_hlo_shape_compatible(const weir_hlo_shape *a, const weir_hlo_shape *b)
{
    if (a == b)
        return true;
    if (a->kind != b->kind || a->type != b->type || a->rank != b->rank ||
        a->part_count != b->part_count)
        return false;
    for (uint32_t axis = 0; axis < a->rank; axis++)
        if (a->dimensions[axis] != b->dimensions[axis])
            return false;
    for (uint32_t part = 0; part < a->part_count; part++)
        if (!wr_hlo_shape_compatible(a->parts[part], b->parts[part]))
            return false;
    return true;
}

weir_status wr_hlo_shape_part(const weir_hlo_shape *shape, int64_t number,
                              const weir_hlo_shape **out_part)
{
    if (number < 0 || number >= shape->part_count)
        return wr_fail(WEIR_MALFORMED, "%s has no element %" PRId64,
                       wr_hlo_shape_format(shape).text, number);
    *out_part = shape->parts[number];
    return WEIR_OK;
}

const weir_hlo_shape *wr_hlo_shape_leaf(const weir_hlo_shape *shape, uint32_t number)
{
    while (shape->kind == WEIR_HLO_TUPLE) {
        uint32_t low = 0;
        uint32_t high = shape->part_count;
        while (high - low > 1) {
            const uint32_t middle = low + (high - low) / 2;
            if (shape->first_leaves[middle] <= number)
                low = middle;
            else
                high = middle;
        }
        number -= shape->first_leaves[low];
        shape = shape->parts[low];
    }
    return shape;
}

/* Adds as much as fits, and yields whether there is room for more. */
static bool append(wr_hlo_shape_text *out, const char *piece)
{
    const size_t used = strlen(out->text);
    const size_t room = sizeof out->text - used;
    if ((size_t)snprintf(out->text + used, room, "%s", piece) < room)
        return true;
    memcpy(out->text + sizeof out->text - sizeof "...", "...", sizeof "...");
    return false;
}

static bool append_array(wr_hlo_shape_text *out, const weir_hlo_shape *shape)
{
    append(out, weir_type_name(shape->type));
    append(out, "[");
    for (uint32_t axis = 0; axis < shape->rank; axis++) {
        char size[32] = "?";
        if (shape->dimensions[axis] != WEIR_HLO_UNBOUNDED)
            snprintf(size, sizeof size, "%s%" PRId64, shape->dynamic >> axis & 1 ? "<=" : "",
                     shape->dimensions[axis]);
        append(out, axis > 0 ? "," : "");
        append(out, size);
    }
    return append(out, "]");
}

static bool append_shape(wr_hlo_shape_text *out, const weir_hlo_shape *shape)
{
    if (shape->kind == WEIR_HLO_ARRAY)
        return append_array(out, shape);
    if (shape->kind != WEIR_HLO_TUPLE)
        return append(out, shape->kind == WEIR_HLO_TOKEN ? "token[]" : "opaque[]");
    append(out, "(");
    for (uint32_t part = 0; part < shape->part_count; part++)
        if (!append(out, part > 0 ? ", " : "") || !append_shape(out, shape->parts[part]))
            return false;
    return append(out, ")");
}

wr_hlo_shape_text wr_hlo_shape_format(const weir_hlo_shape *shape)
{
    wr_hlo_shape_text out = {""};
    append_shape(&out, shape);
    return out;
}

weir_status weir_hlo_shape_describe(const weir_hlo_shape *shape, weir_hlo_shape_info *out_info)
{
    WR_REQUIRE(shape);
    const weir_hlo_shape_info info = {
        .kind = shape->kind,
        .type = shape->type,
        .rank = shape->rank,
        .dimensions = shape->dimensions,
        .dynamic_dimensions = shape->dynamic,
        .minor_to_major = shape->minor_to_major,
        .element_bits = shape->element_bits,
        .memory_space = shape->memory_space,
        .tiling = shape->tiling,
        .parts = shape->parts,
        .part_count = shape->part_count,
        .leaf_count = shape->leaf_count,
    };
    return WR_WRITE_STRUCT(out_info, &info);
}
