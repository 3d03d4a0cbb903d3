/* The simulator as libamdhip64, of any release from 5.2 on, whatever the header's. */
#include "tests/drivers/hip_exports.h"
#include "tests/drivers/stand_in/simulator.h"
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    HIP_5_3 = 50300000,
    HIP_6_0 = 60000000,
    HIP_6_4 = 60400000,
    HIP_7_0 = 70000000,
    HIP_7_2 = 70200000,
    HIP_7_13 = 71300000,
    HIP_7_15 = 71500000,
    READ_WRITE = 3,
    SHARED_BYTES = 64 << 10,

    /* Where the architecture is in the properties, in 5 and as declared since. */
    ARCHITECTURE_OFFSET_5 = 396,
    ARCHITECTURE_OFFSET_6 = 1160
};

const vendor_rules vendor = {
    .product = "HIP stand-in",
    .newest_version = HIP_7_2,
    .highest_priority = -1,
    .lowest_priority = 1,
    .plain_shared_bytes = SHARED_BYTES,
};

static bool is_before(int release)
{
    int posed;
    version(&posed);
    return posed < release;
}

/* Each holds from `since` to just before `until`; 0 is no limit. The names in brackets are of
 * functions in ROCm's clr, as read at 6.2, 6.3 and 7.15, and at the branch points between. */
bool has_quirk(quirk which)
{
    static const struct {
        int since, until;
    } releases[] = {
        /* A device's streams of one priority share GPU_MAX_HW_QUEUES queues, 4 by default. Each
         * runs its work in order (Device::getQueueFromPool). */
        [SHARED_QUEUES] = {0},
        /* One thread runs the callbacks of all devices. A free, and destroying a stream, wait for
         * it (HsaAmdSignalHandler, HostQueue::terminate). */
        [ONE_CALLBACK_THREAD] = {0},
        /* Polling an event ruins a capture that its stream has begun since (ihipEventQuery). */
        [POLL_RUINS_CAPTURE] = {0, HIP_7_13},
        /* Polling an event reads its stream, even if that is destroyed (ihipEventQuery). */
        [POLL_NEEDS_STREAM] = {0},
        /* While a thread waits for an event, other calls on it block (Event::synchronize). */
        [WAIT_LOCKS_EVENT] = {0},
        /* No stream can wait for an event whose stream has begun a capture since
         * (hipStreamWaitEvent_common). */
        [CAPTURE_HIDES_EVENTS] = {0},
        /* Ending a capture never returns if forked streams have waited for each other in a cycle
         * (Stream::EndCapture). 7.15 spares a stream that waits for its own child; this does not.
         */
        [FORK_CYCLE_CRASHES] = {0},
        /* Writing a word, and waiting for one, are not captured (ihipStreamOperation). */
        [WORDS_ESCAPE_CAPTURE] = {0},
        /* Registering takes no notice of whether pages are writable (ihipHostRegister). */
        [PINS_ANY_PAGE] = {0},
        [REJECTS_READ_ONLY_FLAG] = {HIP_7_0},
        [REGISTERS_TWICE] = {0, HIP_7_15},
        /* The range of registered memory begins at NULL (hipMemGetAddressRange). */
        [REGISTRATION_HAS_NO_BASE] = {0},
        /* The host waits for the stream, then fills pinned memory
           (KernelBlitManager::fillBuffer1D). */
        [PINNED_FILL_BLOCKS] = {0, HIP_7_0},
        /* A copy within host memory waits for the stream (ihipMemcpy). */
        [PINNED_TO_PINNED_BLOCKS] = {HIP_6_4},
        /* A fill must stay within one virtual mapping (ihipMemset_validate). */
        [FILLS_ONE_MAPPING] = {0, HIP_6_4},
        /* A copy of a mapping needs access for the current device (ihipMemcpy_validate). Before 6.4
         * that is not checked, and the copy's kernel would fault. */
        [COPY_NEEDS_ACCESS] = {0},
        /* A block beyond a kernel's bounds is hipErrorLaunchFailure (ihipLaunchKernel_validate). */
        [BOUNDS_FAIL_LAUNCH] = {0},
        /* exit() destroys the runtime, and later calls crash (~RuntimeTearDown). */
        [CRASHES_AFTER_EXIT] = {0},
    };
    return !is_before(releases[which].since) &&
           (releases[which].until == 0 || is_before(releases[which].until));
}

static const char *error_name(unsigned result)
{
    return result == hipErrorUnknown ? "hipErrorUnknown" : "hipErrorSimulated";
}

static unsigned take_last_error(void)
{
    const unsigned result = last_error;
    last_error = RESULT_OK;
    return result;
}

static unsigned device_properties(char *out, int ordinal)
{
    ENTER(NEEDS_NO_DEVICE);
    const size_t capacity = 256;
    snprintf(out, capacity, "a gfx card");
    snprintf(out + (is_before(HIP_7_0) ? ARCHITECTURE_OFFSET_5 : ARCHITECTURE_OFFSET_6), capacity,
             "%s", stand_in.architecture);
    return leave(is_device(ordinal) ? RESULT_OK : RESULT_INVALID_DEVICE);
}

static unsigned device_attribute(int *out, unsigned attribute, int ordinal)
{
    static const int values[] = {
        [hipDeviceAttributeMultiprocessorCount] = 110,
        [hipDeviceAttributeWarpSize] = 64,
        [hipDeviceAttributeMaxThreadsPerBlock] = MAX_BLOCK_THREADS,
        [hipDeviceAttributeMaxSharedMemoryPerBlock] = SHARED_BYTES,
    };
    ENTER(NEEDS_NO_DEVICE);
    if (attribute >= sizeof values / sizeof values[0])
        return leave(RESULT_INVALID_VALUE);
    *out = values[attribute];
    return leave(is_device(ordinal) ? RESULT_OK : RESULT_INVALID_DEVICE);
}

static unsigned pointer_attributes(hipPointerAttribute_t *out, const void *address)
{
    pointer_facts facts;
    const unsigned result = describe_pointer(&facts, address);
    if (result != RESULT_OK)
        return result;
    if (!facts.known && is_before(HIP_6_0))
        return last_error = RESULT_INVALID_VALUE;
    *out = (hipPointerAttribute_t){
        .device = facts.ordinal,
        .devicePointer = facts.device_address,
        .hostPointer = facts.host_address,
    };
    const int type = facts.known ? facts.on_device + !is_before(HIP_6_0) : 0;
    memcpy(out, &type, sizeof type);
    return RESULT_OK;
}

static unsigned pointer_attribute(void **out, unsigned attribute, const void *address)
{
    pointer_facts facts;
    RULE(attribute == HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, "the attribute is not simulated");
    const unsigned result = describe_pointer(&facts, address);
    if (result != RESULT_OK || !facts.known)
        return last_error = result != RESULT_OK ? result : RESULT_INVALID_VALUE;
    *out = facts.base;
    return RESULT_OK;
}

static unsigned mapping_access(unsigned long long *out, const location *asker, const void *address)
{
    pointer_facts facts;
    const unsigned result = describe_pointer(&facts, address);
    if (result != RESULT_OK || !facts.mapped)
        return last_error = result != RESULT_OK ? result : RESULT_INVALID_VALUE;
    *out = facts.access >> asker->ordinal & 1 ? READ_WRITE : 0;
    return RESULT_OK;
}

static unsigned copy_by_kind(void *dst, const void *src, size_t size, hipMemcpyKind kind,
                             hipStream_t handle)
{
    return copy(handle, kind == hipMemcpyDeviceToHost ? ON_HOST : ON_DEVICE, dst,
                kind == hipMemcpyHostToDevice ? ON_HOST : ON_DEVICE, src, size);
}

static int stream_device_id(hipStream_t handle)
{
    int ordinal;
    return stream_device(handle, &ordinal) == RESULT_OK ? ordinal : -1;
}

static unsigned await_masked_word(void *handle, void *address, uint32_t value, unsigned flags,
                                  uint32_t mask)
{
    RULE(mask == UINT32_MAX, "a mask is not simulated");
    return is_before(HIP_6_0) ? RESULT_INVALID_VALUE : await_word(handle, address, value, flags);
}

/* Unlike a host function, it runs on a lost device too, and is told that all is well. */
static void run_callback(const work *item)
{
    unlock();
    ((hipStreamCallback_t)(any_function)item->callback)(NULL, hipSuccess, item->argument);
    lock();
}

static unsigned add_callback(hipStream_t handle, hipStreamCallback_t callback, void *argument,
                             unsigned flags)
{
    ENTER(0);
    RULE(flags == 0, "the flags must be 0");
    stream *queue = as_stream(handle);
    if (queue->capture)
        return leave(break_capture(queue->capture, RESULT_CAPTURE_UNSUPPORTED));
    return leave(submit(queue, (work){.end = run_callback,
                                      .callback = (void (*)(void *))(any_function)callback,
                                      .argument = argument}));
}

any_function hip_find(const char *name)
{
    if (stand_in.missing && strcmp(stand_in.missing, name) == 0)
        return NULL;
    if (is_before(HIP_5_3) && (strstr(name, "UserObject") || strstr(name, "HostFunc")))
        return NULL;
#define ENTRY(exported, simulated) {#exported, (any_function)(simulated)},
    static const hip_entry entries[] = {HIP_EXPORTS(ENTRY){NULL}};
    return hip_look_up(entries, name);
}
