/* A plan that was saved and loaded computes what the original does. */
#include "tests/prepare/trial.h"
#include "tests/support/devices.h"
#include "tests/wire/specimen.h"

#include <stdlib.h>
#include <weir/weir.h>

static weir_plan *save_and_load(weir_plan *plan)
{
    void *bytes;
    size_t size;
    CHECK_OK(weir_plan_encode(plan, &bytes, &size));
    weir_plan_release(plan);
    CHECK_OK(weir_plan_decode(bytes, size, &plan));
    weir_free(bytes);
    return plan;
}

static void random_plans_give_the_same_bytes_when_loaded(weir_device *device)
{
    weir_stream *stream = new_stream(device);
    unsigned checked = 0;
    for (uint64_t seed = 0; seed < tap_cases(300) + 10; seed++) {
        tap_context("seed %d", (int)seed);
        model *source = model_generate(seed, trial_features(device));
        weir_plan *plan = save_and_load(model_build(source));
        model_trial *test = trial_begin(stream, source, seed);
        if (test) {
            weir_executable *executable = trial_prepare(test, plan, 0, 0);
            trial_check(test, executable);
            weir_executable_release(executable);
            trial_end(test);
            checked++;
        }
        weir_plan_release(plan);
        free(source);
    }
    CHECK(checked > 0);
    weir_stream_release(stream);
}

static weir_status double_row(const weir_block *block, void *const *arguments)
{
    int32_t *row = *(int32_t **)arguments[0];
    for (uint32_t thread = 0; thread < block->size[0]; thread++)
        row[thread] *= 2;
    return WEIR_OK;
}

static weir_status do_nothing(void *user, const weir_call *call)
{
    (void)user;
    (void)call;
    return WEIR_OK;
}

static weir_status resolve(void *kernel, weir_device *device, weir_thunk_kind kind,
                           const char *name, const void *payload, size_t payload_size,
                           weir_target *out_target)
{
    (void)device;
    CHECK_TEXT(name, kind == WEIR_THUNK_LAUNCH         ? "double"
                     : kind == WEIR_THUNK_FOREIGN_CALL ? "mark"
                                                       : "note");
    CHECK_EQUAL(payload_size, kind == WEIR_THUNK_FOREIGN_CALL ? 7 : 0);
    CHECK_BYTES(payload, "payload", payload_size);
    *out_target =
        kind == WEIR_THUNK_LAUNCH ? (weir_target){kernel} : (weir_target){.function = do_nothing};
    return WEIR_OK;
}

static void check_specimen(weir_stream *stream, weir_executable *executable, int64_t n)
{
    int32_t rows[SPECIMEN_ROWS * SPECIMEN_COLUMNS];
    const int32_t order[SPECIMEN_ROWS] = {(int32_t)n - 2, 7, -1, 3, 8, 0, 3, 5};
    int32_t expected[SPECIMEN_PARTS][SPECIMEN_ROWS][SPECIMEN_COLUMNS];
    weir_device *device = weir_stream_device(stream);
    weir_buffer *const buffers[] = {new_buffer(device, WEIR_MEMORY_DEVICE, sizeof rows),
                                    new_buffer(device, WEIR_MEMORY_PINNED, sizeof order),
                                    new_buffer(device, WEIR_MEMORY_PINNED, sizeof expected)};
    for (int32_t i = 0; i < SPECIMEN_ROWS * SPECIMEN_COLUMNS; i++)
        rows[i] = 100 + i;
    write_buffer(buffers[0], 0, rows, sizeof rows);
    write_buffer(buffers[1], 0, order, sizeof order);
    tap_context("n = %d", (int)n);
    CHECK_OK(weir_stream_run(stream, executable, &(weir_run){sizeof(weir_run), buffers, 3, &n, 1}));
    CHECK_OK(weir_stream_synchronize(stream));
    specimen_expect(rows, order, n, expected);
    CHECK_BYTES(weir_buffer_host_address(buffers[2]), expected, sizeof expected);
    for (size_t i = 0; i < 3; i++)
        weir_buffer_release(buffers[i]);
}

static void version_1_still_computes_the_same(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_HOST_KERNELS);
    weir_stream *stream = new_stream(device);
    weir_kernel *kernel;
    weir_plan *plan;
    weir_executable *executable;
    CHECK_OK(weir_kernel_create_host(device, "double", double_row, &kernel));
    CHECK_OK(weir_plan_load(tap_source_path("tests/wire/version1.weir"), &plan));
    const weir_prepare_options options = {sizeof options, .resolve = resolve, .user = kernel};
    CHECK_OK(weir_plan_prepare(plan, device, &options, &executable));
    for (int64_t n = 0; n <= SPECIMEN_ROWS; n++)
        check_specimen(stream, executable, n);
    weir_executable_release(executable);
    weir_plan_release(plan);
    weir_kernel_release(kernel);
    weir_stream_release(stream);
}

int main(void)
{
    RUN_ON_DEVICES(random_plans_give_the_same_bytes_when_loaded);
    RUN_ON_DEVICES(version_1_still_computes_the_same);
    return tap_finish();
}
