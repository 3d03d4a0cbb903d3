#include "hal/tensor/type.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/tensor/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef enum type_class {
    NOT_INTEGER,
    SIGNED,
    UNSIGNED
} type_class;

typedef struct type_facts {
    const char *name;
    uint32_t bits;
    type_class kind;
} type_facts;

static const type_facts types[] = {
    [WEIR_PRED] = {"pred", 8, UNSIGNED},
    [WEIR_S1] = {"s1", 1, SIGNED},
    [WEIR_S2] = {"s2", 2, SIGNED},
    [WEIR_S4] = {"s4", 4, SIGNED},
    [WEIR_S8] = {"s8", 8, SIGNED},
    [WEIR_S16] = {"s16", 16, SIGNED},
    [WEIR_S32] = {"s32", 32, SIGNED},
    [WEIR_S64] = {"s64", 64, SIGNED},
    [WEIR_U1] = {"u1", 1, UNSIGNED},
    [WEIR_U2] = {"u2", 2, UNSIGNED},
    [WEIR_U4] = {"u4", 4, UNSIGNED},
    [WEIR_U8] = {"u8", 8, UNSIGNED},
    [WEIR_U16] = {"u16", 16, UNSIGNED},
    [WEIR_U32] = {"u32", 32, UNSIGNED},
    [WEIR_U64] = {"u64", 64, UNSIGNED},
    [WEIR_F4E2M1FN] = {"f4e2m1fn", 4},
    [WEIR_F6E2M3FN] = {"f6e2m3fn", 6},
    [WEIR_F6E3M2FN] = {"f6e3m2fn", 6},
    [WEIR_F8E3M4] = {"f8e3m4", 8},
    [WEIR_F8E4M3] = {"f8e4m3", 8},
    [WEIR_F8E4M3B11FNUZ] = {"f8e4m3b11fnuz", 8},
    [WEIR_F8E4M3FN] = {"f8e4m3fn", 8},
    [WEIR_F8E4M3FNUZ] = {"f8e4m3fnuz", 8},
    [WEIR_F8E5M2] = {"f8e5m2", 8},
    [WEIR_F8E5M2FNUZ] = {"f8e5m2fnuz", 8},
    [WEIR_F8E8M0FNU] = {"f8e8m0fnu", 8},
    [WEIR_BF16] = {"bf16", 16},
    [WEIR_F16] = {"f16", 16},
    [WEIR_F32] = {"f32", 32},
    [WEIR_F64] = {"f64", 64},
    [WEIR_C64] = {"c64", 64},
    [WEIR_C128] = {"c128", 128},
};

static const type_facts *facts_of(weir_type type)
{
    return &types[(size_t)type < WR_COUNT(types) ? type : WEIR_TYPE_INVALID];
}

const char *weir_type_name(weir_type type)
{
    return facts_of(type)->name;
}

uint32_t weir_type_bits(weir_type type)
{
    return facts_of(type)->bits;
}

uint32_t weir_type_size(weir_type type)
{
    return (facts_of(type)->bits + 7) / 8;
}

bool wr_type_is_integer(weir_type type)
{
    return facts_of(type)->kind != NOT_INTEGER;
}

bool wr_type_is_signed(weir_type type)
{
    return facts_of(type)->kind == SIGNED;
}

weir_type wr_type_from_text(const char *name, size_t length)
{
    for (size_t type = 0; length > 0 && type < WR_COUNT(types); type++) {
        const char *known = types[type].name;
        if (known && known[0] == name[0] && strlen(known) == length && !memcmp(known, name, length))
            return (weir_type)type;
    }
    return WEIR_TYPE_INVALID;
}

weir_type weir_type_from_name(const char *name)
{
    return name ? wr_type_from_text(name, strlen(name)) : WEIR_TYPE_INVALID;
}

weir_status weir_shape_size(const weir_shape *shape, size_t *out_bytes)
{
    WR_REQUIRE(shape);
    WR_REQUIRE(out_bytes);
    const uint32_t element_size = weir_type_size(shape->type);
    if (element_size == 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not an element type", (int)shape->type);
    WR_TRY(wr_dimensions_check(element_size, shape->rank, shape->dimensions));
    *out_bytes = (size_t)wr_element_count(shape->rank, shape->dimensions) * element_size;
    return WEIR_OK;
}

wr_shape_text wr_shape_format(weir_type type, uint32_t rank, const int64_t *shape)
{
    wr_shape_text result;
    const char *name = weir_type_name(type);
    char *const end = result.text + sizeof result.text;
    char *at = result.text + snprintf(result.text, sizeof result.text, "%s[", name ? name : "");
    for (uint32_t axis = 0; axis < WR_MIN(rank, WEIR_MAX_RANK); axis++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, axis ? "," : "", shape[axis]);
    memcpy(at, "]", sizeof "]");
    return result;
}
