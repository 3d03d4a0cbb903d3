/* Element types, both ways. */
#include "hal/base/arithmetic.h"
#include "hal/base/error.h"
#include "hal/dlpack/abi.h"

/* A type's bits are its own; see weir_type_bits(). */
static const struct {
    weir_type type;
    uint8_t code;
} codes[] = {
    {WEIR_F32, WR_DL_FLOAT},
    {WEIR_F16, WR_DL_FLOAT},
    {WEIR_F64, WR_DL_FLOAT},
    {WEIR_BF16, WR_DL_BFLOAT},
    {WEIR_PRED, WR_DL_BOOL},
    {WEIR_S64, WR_DL_INT},
    {WEIR_S32, WR_DL_INT},
    {WEIR_S16, WR_DL_INT},
    {WEIR_S8, WR_DL_INT},
    {WEIR_S4, WR_DL_INT},
    {WEIR_S2, WR_DL_INT},
    {WEIR_S1, WR_DL_INT},
    {WEIR_U64, WR_DL_UINT},
    {WEIR_U32, WR_DL_UINT},
    {WEIR_U16, WR_DL_UINT},
    {WEIR_U8, WR_DL_UINT},
    {WEIR_U4, WR_DL_UINT},
    {WEIR_U2, WR_DL_UINT},
    {WEIR_U1, WR_DL_UINT},
    {WEIR_C64, WR_DL_COMPLEX},
    {WEIR_C128, WR_DL_COMPLEX},
    {WEIR_F8E3M4, WR_DL_F8E3M4},
    {WEIR_F8E4M3, WR_DL_F8E4M3},
    {WEIR_F8E4M3B11FNUZ, WR_DL_F8E4M3B11FNUZ},
    {WEIR_F8E4M3FN, WR_DL_F8E4M3FN},
    {WEIR_F8E4M3FNUZ, WR_DL_F8E4M3FNUZ},
    {WEIR_F8E5M2, WR_DL_F8E5M2},
    {WEIR_F8E5M2FNUZ, WR_DL_F8E5M2FNUZ},
    {WEIR_F8E8M0FNU, WR_DL_F8E8M0FNU},
    {WEIR_F6E2M3FN, WR_DL_F6E2M3FN},
    {WEIR_F6E3M2FN, WR_DL_F6E3M2FN},
    {WEIR_F4E2M1FN, WR_DL_F4E2M1FN},
};

weir_dlpack_version weir_dlpack_current_version(void)
{
    return (weir_dlpack_version){WR_DL_MAJOR, WR_DL_MINOR};
}

weir_status weir_type_from_dlpack(weir_dlpack_type type, weir_type *out_type)
{
    WR_REQUIRE(out_type);
    for (size_t i = 0; i < WR_COUNT(codes); i++) {
        if (codes[i].code == type.code && weir_type_bits(codes[i].type) == type.bits) {
            *out_type = codes[i].type;
            return WEIR_OK;
        }
    }
    return wr_fail(WEIR_UNSUPPORTED, "weir has no type for DLPack's code %u with %u bits",
                   type.code, type.bits);
}

weir_status weir_type_to_dlpack(weir_type type, weir_dlpack_type *out_type)
{
    WR_REQUIRE(out_type);
    for (size_t i = 0; i < WR_COUNT(codes); i++) {
        if (codes[i].type == type) {
            *out_type = (weir_dlpack_type){codes[i].code, (uint8_t)weir_type_bits(type), 1};
            return WEIR_OK;
        }
    }
    return wr_fail(WEIR_INVALID_ARGUMENT, "%d is not an element type", (int)type);
}
