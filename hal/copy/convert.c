#include "hal/copy/convert.h"

#include "hal/base/convert.h"
#include "hal/base/options.h"
#include "hal/tensor/type.h"
#include "hal/tensor/view.h"

static weir_status check_types(const weir_conversion *asked, bool changes_values)
{
    const char *dst = weir_type_name(asked->dst_type);
    const char *src = weir_type_name(asked->src_type);
    if (!dst || !src)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the conversion's %s is %d, which is no type",
                       dst ? "src_type" : "dst_type", dst ? asked->src_type : asked->dst_type);
    if (changes_values && !wr_converts_to(asked->dst_type))
        return wr_fail(WEIR_UNSUPPORTED,
                       "a copy converts to f64, f32, f16, bf16 and the fp8 types, not to %s", dst);
    if (changes_values && !wr_converts_from(asked->src_type))
        return wr_fail(WEIR_UNSUPPORTED,
                       "a copy converts from real types of 8 bits or more, not from %s", src);
    return WEIR_OK;
}

static weir_status check_scale(const weir_conversion *asked)
{
    if (!asked->scale)
        return WEIR_OK;
    if (asked->factor)
        return wr_fail(WEIR_INVALID_ARGUMENT, "the conversion has both a scale and a factor");
    WR_TRY(wr_view_check(asked->scale, "the scale"));
    if (asked->scale->element_size != sizeof(float))
        return wr_fail(WEIR_INVALID_ARGUMENT, "the scale has elements of %u bytes, and must be f32",
                       asked->scale->element_size);
    return WEIR_OK;
}

weir_status wr_conversion_init(wr_conversion *conversion, const weir_conversion *asked)
{
    weir_conversion ours;
    WR_TRY(wr_struct_read(&ours, sizeof ours, asked, "the conversion"));
    WR_TRY(wr_check_flags(ours.flags, WEIR_CONVERT_SATURATE, "the conversion"));
    const bool scales = ours.scale || ours.factor;
    const bool changes_values = ours.dst_type != ours.src_type || scales || ours.flags != 0;
    WR_TRY(check_types(&ours, changes_values));
    WR_TRY(check_scale(&ours));
    *conversion = (wr_conversion){
        .types = {.factor = ours.factor ? *ours.factor : 1,
                  .dst_type = ours.dst_type,
                  .src_type = ours.src_type,
                  .dst_size = (uint8_t)weir_type_size(ours.dst_type),
                  .src_size = (uint8_t)weir_type_size(ours.src_type),
                  .saturates = ours.flags != 0,
                  .scales = scales},
        .scale = ours.scale,
        .changes_values = changes_values,
    };
    return WEIR_OK;
}

static weir_status check_size(const char *role, uint32_t size, weir_type type)
{
    if (size == weir_type_size(type))
        return WEIR_OK;
    return wr_fail(WEIR_INVALID_ARGUMENT, "the %s has elements of %u bytes, and %s takes %u", role,
                   size, weir_type_name(type), weir_type_size(type));
}

weir_status wr_conversion_check(const wr_conversion *conversion, const weir_view *dst,
                                uint32_t src_size)
{
    const weir_view *scale = conversion->scale;
    WR_TRY(check_size("destination", dst->element_size, conversion->types.dst_type));
    WR_TRY(check_size("source", src_size, conversion->types.src_type));
    for (uint32_t back = 1; scale && back <= scale->rank; back++) {
        const int64_t count = scale->shape[scale->rank - back];
        if (back > dst->rank || (count != 1 && count != dst->shape[dst->rank - back]))
            return wr_fail(WEIR_INVALID_ARGUMENT, "a scale of shape %s does not broadcast to %s",
                           wr_shape_format(WEIR_TYPE_INVALID, scale->rank, scale->shape).text,
                           wr_shape_format(WEIR_TYPE_INVALID, dst->rank, dst->shape).text);
    }
    return WEIR_OK;
}

bool wr_task_set_conversion(wr_task *task, const wr_conversion *conversion, const weir_view *dst,
                            const int64_t *src_strides, const weir_view *scale)
{
    weir_descriptor_move *move = &task->move;
    move->kind = WEIR_DESCRIPTOR_CONVERT;
    move->conversion = conversion->types;
    move->conversion.scale = scale ? scale->offset : 0;
    task->scale = scale ? scale->buffer : NULL;
    move->extent = WR_MAX(move->conversion.dst_size, move->conversion.src_size);
    move->rank = dst->rank;
    for (uint32_t back = 1; back <= dst->rank; back++) {
        const uint32_t axis = dst->rank - back;
        const bool varies = scale && back <= scale->rank && scale->shape[scale->rank - back] > 1;
        if (dst->shape[axis] == 0)
            return false;
        move->axes[back - 1] =
            (weir_descriptor_axis){dst->shape[axis], dst->strides[axis], src_strides[axis],
                                   varies ? scale->strides[scale->rank - back] : 0};
    }
    wr_move_normalize(move);
    return true;
}

static void add_axis(weir_view *factors, int64_t count, int64_t stride)
{
    if (stride == 0)
        return;
    factors->shape[factors->rank] = count;
    factors->strides[factors->rank++] = stride;
}

/* A block of pages has no axis for the pages, which leaves room for that of the views. */
weir_view wr_task_factors(const wr_task *task)
{
    const weir_descriptor_move *move = &task->move;
    weir_view factors = {task->scale, move->conversion.scale, sizeof(float)};
    add_axis(&factors, move->view_count, move->conversion.view_stride);
    for (uint32_t axis = move->rank; axis-- > 0;)
        add_axis(&factors, move->axes[axis].count, move->axes[axis].scale_stride);
    return factors;
}

/* Kernels read a factor again and again, so it should not be across the bus. */
bool wr_can_read_factors(const wr_copier *copier, const wr_task *task, bool kernels)
{
    const weir_view factors = wr_task_factors(task);
    uint64_t bits = wr_byte_number(factors.buffer, factors.offset);
    for (uint32_t axis = 0; axis < factors.rank; axis++)
        bits |= (uint64_t)factors.strides[axis];
    return bits % sizeof(float) == 0 &&
           (kernels ? wr_is_in(WR_LOCAL, factors.buffer, copier->device)
                    : factors.buffer->host_address != NULL);
}

void wr_move_pack_factors(weir_descriptor_move *move)
{
    int64_t dense = sizeof(float);
    for (weir_descriptor_axis *axis = move->axes; axis < move->axes + move->rank; axis++) {
        if (axis->scale_stride == 0)
            continue;
        axis->scale_stride = dense;
        dense *= axis->count;
    }
    move->conversion.scale = 0;
    if (move->conversion.view_stride != 0)
        move->conversion.view_stride = dense;
}
