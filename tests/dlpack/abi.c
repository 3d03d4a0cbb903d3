/* weir's declarations of DLPack against the real header, if one of version 1.1 or later is found.
 */
#include "hal/dlpack/abi.h"

#include "tests/support/tap.h"

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

#ifdef DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED

#define CHECK_FIELD(ours, our_field, theirs, their_field)                                          \
    CHECK(offsetof(ours, our_field) == offsetof(theirs, their_field) &&                            \
          sizeof((ours *)0)->our_field == sizeof((theirs *)0)->their_field)

static void check_structs(void)
{
    CHECK_EQUAL(sizeof(wr_dl_legacy), sizeof(DLManagedTensor));
    CHECK_EQUAL(sizeof(wr_dl_versioned), sizeof(DLManagedTensorVersioned));
    CHECK_FIELD(wr_dl_tensor, data, DLTensor, data);
    CHECK_FIELD(wr_dl_tensor, device.type, DLTensor, device.device_type);
    CHECK_FIELD(wr_dl_tensor, device.id, DLTensor, device.device_id);
    CHECK_FIELD(wr_dl_tensor, rank, DLTensor, ndim);
    CHECK_FIELD(wr_dl_tensor, type.code, DLTensor, dtype.code);
    CHECK_FIELD(wr_dl_tensor, type.bits, DLTensor, dtype.bits);
    CHECK_FIELD(wr_dl_tensor, type.lanes, DLTensor, dtype.lanes);
    CHECK_FIELD(wr_dl_tensor, shape, DLTensor, shape);
    CHECK_FIELD(wr_dl_tensor, strides, DLTensor, strides);
    CHECK_FIELD(wr_dl_tensor, byte_offset, DLTensor, byte_offset);
    CHECK_FIELD(wr_dl_legacy, tensor, DLManagedTensor, dl_tensor);
    CHECK_FIELD(wr_dl_legacy, context, DLManagedTensor, manager_ctx);
    CHECK_FIELD(wr_dl_legacy, deleter, DLManagedTensor, deleter);
    CHECK_FIELD(wr_dl_versioned, version.major, DLManagedTensorVersioned, version.major);
    CHECK_FIELD(wr_dl_versioned, version.minor, DLManagedTensorVersioned, version.minor);
    CHECK_FIELD(wr_dl_versioned, context, DLManagedTensorVersioned, manager_ctx);
    CHECK_FIELD(wr_dl_versioned, deleter, DLManagedTensorVersioned, deleter);
    CHECK_FIELD(wr_dl_versioned, flags, DLManagedTensorVersioned, flags);
    CHECK_FIELD(wr_dl_versioned, tensor, DLManagedTensorVersioned, dl_tensor);
}

static void check_type(weir_type type, DLDataTypeCode code, int bits)
{
    weir_dlpack_type mapped;
    CHECK_OK(weir_type_to_dlpack(type, &mapped));
    CHECK_EQUAL(mapped.code, code);
    CHECK_EQUAL(mapped.bits, bits);
}

static void declarations_match_dlpack_h(void)
{
    check_structs();
    CHECK_EQUAL(weir_dlpack_current_version().major, DLPACK_MAJOR_VERSION);
    CHECK_EQUAL(WR_DL_CPU, kDLCPU);
    CHECK_EQUAL(WR_DL_READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY);
    CHECK_EQUAL(WR_DL_COPIED, DLPACK_FLAG_BITMASK_IS_COPIED);
    CHECK_EQUAL(WR_DL_PADDED, DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED);
    check_type(WEIR_S16, kDLInt, 16);
    check_type(WEIR_U64, kDLUInt, 64);
    check_type(WEIR_F16, kDLFloat, 16);
    check_type(WEIR_BF16, kDLBfloat, 16);
    check_type(WEIR_C128, kDLComplex, 128);
    check_type(WEIR_PRED, kDLBool, 8);
    check_type(WEIR_F8E3M4, kDLFloat8_e3m4, 8);
    check_type(WEIR_F8E4M3, kDLFloat8_e4m3, 8);
    check_type(WEIR_F8E4M3B11FNUZ, kDLFloat8_e4m3b11fnuz, 8);
    check_type(WEIR_F8E4M3FN, kDLFloat8_e4m3fn, 8);
    check_type(WEIR_F8E4M3FNUZ, kDLFloat8_e4m3fnuz, 8);
    check_type(WEIR_F8E5M2, kDLFloat8_e5m2, 8);
    check_type(WEIR_F8E5M2FNUZ, kDLFloat8_e5m2fnuz, 8);
    check_type(WEIR_F8E8M0FNU, kDLFloat8_e8m0fnu, 8);
    check_type(WEIR_F6E2M3FN, kDLFloat6_e2m3fn, 6);
    check_type(WEIR_F6E3M2FN, kDLFloat6_e3m2fn, 6);
    check_type(WEIR_F4E2M1FN, kDLFloat4_e2m1fn, 4);
}

#else

static void declarations_match_dlpack_h(void)
{
    tap_skip("no <dlpack/dlpack.h> of version 1.1 or later was found");
}

#endif

int main(void)
{
    RUN(declarations_match_dlpack_h);
    return tap_finish();
}
