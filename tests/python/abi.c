/* The extension's declarations of DLPack against the real header, if one of 1.3 or later is found.
 */
#define DLManagedTensor our_legacy
#define DLManagedTensorVersioned our_versioned
#include "bindings/python/dlpack.h"
#undef DLManagedTensor
#undef DLManagedTensorVersioned

#include "tests/support/tap.h"

#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif

#define CHECK_OFFSET(ours, our_field, theirs, their_field)                                         \
    CHECK_EQUAL(offsetof(ours, our_field), offsetof(theirs, their_field))

static void layouts_are_those_of_the_header(void)
{
#if defined(DLPACK_MINOR_VERSION) && DLPACK_MINOR_VERSION >= 3
    CHECK_EQUAL(sizeof(wp_dl_tensor), sizeof(DLTensor));
    CHECK_OFFSET(wp_dl_tensor, device, DLTensor, device);
    CHECK_EQUAL(sizeof(struct our_legacy), sizeof(DLManagedTensor));
    CHECK_OFFSET(struct our_legacy, tensor, DLManagedTensor, dl_tensor);
    CHECK_OFFSET(struct our_legacy, deleter, DLManagedTensor, deleter);
    CHECK_EQUAL(sizeof(struct our_versioned), sizeof(DLManagedTensorVersioned));
    CHECK_OFFSET(struct our_versioned, context, DLManagedTensorVersioned, manager_ctx);
    CHECK_OFFSET(struct our_versioned, deleter, DLManagedTensorVersioned, deleter);
    CHECK_OFFSET(struct our_versioned, flags, DLManagedTensorVersioned, flags);
    CHECK_OFFSET(struct our_versioned, tensor, DLManagedTensorVersioned, dl_tensor);
    CHECK_EQUAL(sizeof(wp_dl_table), sizeof(DLPackExchangeAPI));
    CHECK_OFFSET(wp_dl_table, previous, DLPackExchangeAPI, header.prev_api);
    CHECK_OFFSET(wp_dl_table, export_tensor, DLPackExchangeAPI,
                 managed_tensor_from_py_object_no_sync);
    CHECK_OFFSET(wp_dl_table, current_stream, DLPackExchangeAPI, current_work_stream);
    CHECK_EQUAL(sizeof(DLDeviceType), sizeof(int32_t));
    CHECK_EQUAL(WP_DL_CPU, kDLCPU);
    CHECK_EQUAL(WP_DL_CUDA_HOST, kDLCUDAHost);
    CHECK_EQUAL(WP_DL_ROCM_HOST, kDLROCMHost);
#else
    tap_skip("no dlpack/dlpack.h of version 1.3 or later");
#endif
}

int main(void)
{
    RUN(layouts_are_those_of_the_header);
    return tap_finish();
}
