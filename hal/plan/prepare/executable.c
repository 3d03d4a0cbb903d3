/* Runs the passes that prepare a plan, and retains and releases the executable. */
#include "hal/base/options.h"
#include "hal/core/device.h"
#include "hal/plan/fuse/fuse.h"
#include "hal/plan/limits.h"
#include "hal/plan/prepare/compile.h"
#include "hal/plan/schedule/schedule.h"
#include "hal/plan/steps/heap.h"

enum {
    DEFAULT_COPIES = 3,
    KNOWN_FLAGS = WEIR_PREPARE_IN_ORDER | WEIR_PREPARE_NUMBERED_STREAMS
};

static weir_status check_options(const weir_prepare_options *options, weir_copy_options *out_copy)
{
    WR_TRY(wr_check_flags(options->flags, KNOWN_FLAGS, "options"));
    if ((options->flags & WEIR_PREPARE_ONE_STREAM) &&
        (options->flags & WEIR_PREPARE_NUMBERED_STREAMS))
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "options ask for one stream and for numbered streams");
    if (options->scratch_copies > WR_MAX_COPIES)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "options ask for %llu copies of scratch; the most is %d",
                       (unsigned long long)options->scratch_copies, WR_MAX_COPIES);
    WR_TRY(WR_READ_STRUCT(out_copy, options->copy));
    if (out_copy->report)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "a plan's copies have no report; see weir_executable_describe()");
    if (out_copy->convert)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a plan's copies cannot convert");
    return wr_check_flags(out_copy->flags, WEIR_COPY_NO_KERNELS, "the options of a plan's copies");
}

static weir_status run_passes(weir_executable *executable, const weir_prepare_options *options)
{
    WR_TRY(wr_translate(executable));
    if (!(executable->flags & WEIR_PREPARE_NO_FUSION))
        WR_TRY(wr_fuse(executable));
    WR_TRY(wr_schedule(executable));
    WR_TRY(wr_compile(executable, options));
    const wr_work_counts counts = wr_count_work(executable);
    executable->total_work = counts.varies || counts.work == UINT64_MAX ? 0 : counts.work;
    return wr_upload_constants(executable);
}

static weir_status prepare(weir_plan *plan, weir_device *device,
                           const weir_prepare_options *options, const weir_copy_options *copy,
                           weir_executable **out_executable)
{
    weir_executable *executable = wr_allocate(1, sizeof *executable);
    if (!executable)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&executable->references, 1);
    executable->plan = weir_plan_retain(plan);
    executable->device = weir_device_retain(device);
    executable->flags = options->flags;
    executable->copies =
        options->scratch_copies ? (uint32_t)options->scratch_copies : DEFAULT_COPIES;
    executable->copies_asked = options->scratch_copies != 0;
    executable->copy_options = *copy;

    const weir_status status = run_passes(executable, options);
    if (status == WEIR_OK) {
        *out_executable = executable;
        return WEIR_OK;
    }
    wr_error failure;
    wr_error_save(&failure, status);
    weir_executable_release(executable);
    return wr_error_raise(&failure);
}

weir_status weir_plan_prepare(weir_plan *plan, weir_device *device,
                              const weir_prepare_options *options, weir_executable **out_executable)
{
    weir_prepare_options own;
    weir_copy_options copy;
    WR_REQUIRE(plan);
    WR_REQUIRE(device);
    WR_REQUIRE(out_executable);
    WR_TRY(WR_READ_STRUCT(&own, options));
    WR_TRY(check_options(&own, &copy));
    WR_TRY(wr_plan_check_total_operations(plan)); /* Loading a saved plan has not. */

    /* Rewritten indices can outgrow the limits that the plan's own keep within. */
    static const uint64_t retreats[] = {WEIR_PREPARE_NO_FUSION, WR_PREPARE_INDICES_AS_WRITTEN};
    weir_status status = prepare(plan, device, &own, &copy, out_executable);
    for (size_t i = 0; i < WR_COUNT(retreats) && status == WEIR_LIMIT_EXCEEDED; i++) {
        if (own.flags & retreats[i])
            continue;
        own.flags |= retreats[i];
        status = prepare(plan, device, &own, &copy, out_executable);
    }
    return status;
}

weir_executable *weir_executable_retain(weir_executable *executable)
{
    return WR_RETAIN(executable);
}

void weir_executable_release(weir_executable *executable)
{
    if (!executable || !wr_reference_drop(&executable->references))
        return;
    for (size_t i = 0; i < executable->move_lists.count; i++)
        wr_move_list_destroy(executable->move_lists.items[i]);
    for (size_t i = 0; i < executable->targets.count; i++)
        wr_target_release(&executable->targets.items[i]);
    for (size_t heap = 0; heap < WR_HEAP_COUNT; heap++)
        weir_buffer_release(executable->heaps[heap]);
    wr_events_free(executable, executable->spare_events);
    free(executable->move_lists.items);
    free(executable->targets.items);
    free(executable->omissions.items);
    free(executable->bound.items);
    free(executable->storage.items);
    wr_indices_free(&executable->indices);
    wr_arena_free(&executable->arena);
    weir_plan_release(executable->plan);
    wr_device_drop(executable->device);
    free(executable);
}
