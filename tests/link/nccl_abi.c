/* Compares weir's declarations of NCCL with nccl.h, where that is installed. */
#include "hal/link/nccl.h"
#include "tests/support/tap.h"

#include <weir/link.h>

#if __has_include(<nccl.h>) && __has_include(<cuda_fp16.h>) && __has_include(<crt/host_config.h>)
#include <nccl.h>

#define CHECK_PROTOTYPE(name, result, ...)                                                         \
    CHECK(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)));

static void the_declarations_match(void)
{
    WR_NCCL_FUNCTIONS(CHECK_PROTOTYPE, ncclComm_t, cudaStream_t, ncclUniqueId, unsigned, unsigned)
    CHECK_EQUAL(sizeof(weir_nccl_id), sizeof(ncclUniqueId));
    CHECK_EQUAL(WR_NCCL_BYTE, ncclUint8);
    CHECK_EQUAL(WR_NCCL_IN_PROGRESS, ncclInProgress);
}
#else
static void the_declarations_match(void)
{
    tap_skip("nccl.h is not installed");
}
#endif

int main(void)
{
    RUN(the_declarations_match);
    return tap_finish();
}
