/* The keywords by which a copy converts its elements, and what they mean for two tensors. */
#ifndef WEIR_PYTHON_CASTING_H
#define WEIR_PYTHON_CASTING_H

#include "bindings/python/operation.h"

typedef struct wp_casting {
    int convert;
    PyObject *scale;
    int saturate;
    /* What wp_casting_read_scale() makes of `scale`. */
    const weir_view *factors;
    float factor;
} wp_casting;

/* Their defaults, and their part of a call to wp_parse(). */
#define WP_NO_CASTING ((wp_casting){.scale = Py_None})
#define WP_CASTING_FORMAT "pOp"
#define WP_CASTING_KEYWORDS "convert", "scale", "saturate"
#define WP_CASTING_OUTPUTS(casting) &(casting).convert, &(casting).scale, &(casting).saturate

/* A scale that is a tensor joins the operation. */
bool wp_casting_read_scale(wp_casting *casting, wp_operation *operation);

/* Fails unless the keywords allow a copy between tensors of these types. For a plain copy, it
 * leaves `*out_conversion` zero. */
bool wp_casting_choose(const wp_casting *casting, const wp_tensor *dst, const wp_tensor *src,
                       weir_conversion *out_conversion);

static inline bool wp_conversions_differ(const weir_conversion *a, const weir_conversion *b)
{
    return a->dst_type != b->dst_type || a->src_type != b->src_type;
}

static inline weir_copy_options wp_with_conversion(weir_copy_options options,
                                                   const weir_conversion *conversion)
{
    options.convert = conversion->struct_size != 0 ? conversion : NULL;
    return options;
}

#endif
