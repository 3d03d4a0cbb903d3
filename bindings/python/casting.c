#include "bindings/python/casting.h"

#include "bindings/python/borrow.h"

bool wp_casting_read_scale(wp_casting *casting, wp_operation *operation)
{
    if (casting->scale == Py_None)
        return true;
    if (!wp_is_tensor_like(casting->scale)) {
        casting->factor = (float)PyFloat_AsDouble(casting->scale);
        return !PyErr_Occurred() || wp_blame("scale");
    }
    const wp_tensor *scale = wp_operation_borrow(operation, casting->scale, false);
    if (!scale)
        return wp_blame("scale");
    casting->factors = &scale->info.view;
    return (scale->info.shape.type == WEIR_F32 && scale->info.lanes == 1) ||
           wp_fail(PyExc_TypeError, "scale is a number or a float32 tensor, not %R", scale);
}

static bool is_packed(const wp_tensor *tensor)
{
    return tensor->info.flags & WEIR_TENSOR_PACKED;
}

bool wp_casting_choose(const wp_casting *casting, const wp_tensor *dst, const wp_tensor *src,
                       weir_conversion *out_conversion)
{
    const bool scales = casting->scale != Py_None;
    const bool same_type = dst->info.shape.type == src->info.shape.type &&
                           dst->info.lanes == src->info.lanes && is_packed(dst) == is_packed(src);
    *out_conversion = (weir_conversion){0};
    if (same_type && !scales && !casting->saturate)
        return true;
    if (dst->info.lanes != 1 || src->info.lanes != 1 || is_packed(dst) || is_packed(src))
        return wp_fail(PyExc_TypeError, "a copy cannot convert %R to the type of %R", src, dst);
    if (!same_type && !casting->convert)
        return wp_fail(PyExc_TypeError, "%R and %R differ in type; to convert, pass convert=True",
                       dst, src);
    *out_conversion = (weir_conversion){
        .struct_size = sizeof *out_conversion,
        .flags = casting->saturate ? WEIR_CONVERT_SATURATE : 0U,
        .dst_type = dst->info.shape.type,
        .src_type = src->info.shape.type,
        .scale = casting->factors,
        .factor = scales && !casting->factors ? &casting->factor : NULL,
    };
    return true;
}
