#include "tests/fuzz/seeds.h"

#include "hal/base/arithmetic.h"
#include "hal/base/file.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/target.h"
#include "tests/prepare/model.h"

#include <glob.h>
#include <stdlib.h>
#include <weir/lower.h>
#include <weir/wire.h>

enum {
    RANDOM_SEEDS = 100,
    LONGEST_NPY = 512
};

static seed_fn use_plan;

static void for_each_file(const char *pattern, void (*take)(const char *, size_t, seed_fn),
                          seed_fn use)
{
    glob_t found;
    CHECK(glob(tap_source_path(pattern), 0, NULL, &found) == 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *bytes;
        size_t size;
        CHECK_OK(wr_file_read(found.gl_pathv[i], INT32_MAX, &bytes, &size));
        take(bytes, size, use);
        free(bytes);
    }
    globfree(&found);
}

void dlpack_seeds(seed_fn use)
{
    for (uint64_t seed = 0; seed < RANDOM_SEEDS; seed++) {
        uint8_t bytes[80];
        rng_fill(&(rng){seed}, bytes, sizeof bytes);
        use(bytes, sizeof bytes);
    }
}

/* A file holds one module, or cases with several each. */
static void take_modules(const char *text, size_t size, seed_fn use)
{
    static const char heading[] = "HloModule ";
    static const char next_case[] = "\ncase ";
    const char *end = text + size;
    for (const char *at = memmem(text, size, heading, strlen(heading)); at;) {
        const char *next = memmem(at + 1, (size_t)(end - at - 1), heading, strlen(heading));
        const size_t length = (size_t)((next ? next : end) - at);
        const char *stop = memmem(at, length, next_case, strlen(next_case));
        use(at, stop ? (size_t)(stop - at) : length);
        at = next;
    }
}

void hlo_seeds(seed_fn use)
{
    for_each_file("tests/data/*/*.hlo", take_modules, use);
    for_each_file("tests/lower/*.cases", take_modules, use);
}

static void take_array(const char *bytes, size_t size, seed_fn use)
{
    use(bytes, WR_MIN(size, LONGEST_NPY));
}

void npy_seeds(seed_fn use)
{
    for_each_file("tests/data/*/*.npy", take_array, use);
}

static void take_plan(weir_plan *plan)
{
    void *bytes;
    size_t size;
    CHECK_OK(plan_to_message(plan, &bytes, &size));
    weir_plan_release(plan);
    use_plan(bytes, size);
    free(bytes);
}

static void lower_module(const void *text, size_t size)
{
    weir_hlo_module *module;
    weir_plan *plan;
    CHECK_OK(weir_hlo_read(text, size, NULL, &module));
    if (weir_hlo_lower(module, NULL, &plan) == WEIR_OK)
        take_plan(plan);
    weir_hlo_module_release(module);
}

void plan_seeds(seed_fn use)
{
    weir_plan *specimen;
    use_plan = use;
    CHECK_OK(weir_plan_load(tap_source_path("tests/wire/version1.weir"), &specimen));
    take_plan(specimen);
    hlo_seeds(lower_module);
    for (uint64_t seed = 0; seed < RANDOM_SEEDS; seed++) {
        model *random = model_generate(seed, MODEL_CALLS | MODEL_LAUNCHES | MODEL_STREAMS);
        take_plan(model_build(random));
        free(random);
    }
}
