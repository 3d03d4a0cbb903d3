/* Seeded random plans give the interpreter's bytes, however they are prepared. */
#include "tests/prepare/trial.h"
#include "tests/support/devices.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct totals {
    unsigned cases;
    uint64_t plain_launches;
    uint64_t fused_launches;
    unsigned spread;
} totals;

static weir_executable_info check_prepared(model_trial *test, weir_plan *plan, uint64_t seed,
                                           uint64_t flags)
{
    weir_executable_info info = {sizeof info};
    tap_context("seed %" PRIu64 ", flags %" PRIu64, seed, flags);
    weir_executable *executable = trial_prepare(test, plan, flags, seed % 5);
    trial_check(test, executable);
    CHECK_OK(weir_executable_describe(executable, &info));
    weir_executable_release(executable);
    return info;
}

static void check_seed(weir_stream *stream, uint64_t seed, unsigned features, totals *sum)
{
    tap_context("seed %" PRIu64, seed);
    model *source = model_generate(seed, features);
    weir_plan *plan = model_build(source);
    model_trial *test = trial_begin(stream, source, seed);
    if (test) {
        const weir_executable_info plain = check_prepared(test, plan, seed, WEIR_PREPARE_IN_ORDER);
        const weir_executable_info fused = check_prepared(test, plan, seed, 0);
        CHECK_EQUAL(plain.stream_count, 1);
        if (features & MODEL_STREAMS)
            check_prepared(test, plan, seed,
                           WEIR_PREPARE_NUMBERED_STREAMS | (seed % 2 ? WEIR_PREPARE_NO_FUSION : 0));
        sum->cases++;
        sum->spread += fused.waits > 0;
        sum->plain_launches += plain.counts_are_max ? 0 : plain.launches;
        sum->fused_launches += plain.counts_are_max ? 0 : fused.launches;
        trial_end(test);
    }
    weir_plan_release(plan);
    free(source);
}

/* The host is the fastest device for small plans, and gets the most. */
static totals check_seeds(weir_device *device, uint64_t first, unsigned usual, unsigned features)
{
    const unsigned count =
        tap_cases(strcmp(weir_device_name(device), "host") == 0 ? usual : usual / 8);
    weir_stream *stream = new_stream(device);
    totals sum = {0};
    for (uint64_t seed = first; seed < first + count; seed++)
        check_seed(stream, seed, features, &sum);
    weir_stream_release(stream);
    CHECK(count < 100 || sum.cases > count * 9 / 10);
    return sum;
}

static void loops_of_moves(weir_device *device)
{
    const totals sum = check_seeds(device, 0, 4000, 0);
    /* One long loop that cannot be fused outweighs the rest of a small sample. */
    CHECK(sum.cases < 900 || sum.fused_launches < sum.plain_launches / 3);
}

static void plans_with_calls_and_streams(weir_device *device)
{
    const totals sum = check_seeds(device, 1000000, 1600, trial_features(device));
    CHECK(sum.cases < 100 || sum.spread > sum.cases / 4);
}

int main(void)
{
    RUN_ON_DEVICES(loops_of_moves);
    RUN_ON_DEVICES(plans_with_calls_and_streams);
    return tap_finish();
}
