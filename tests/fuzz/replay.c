/*
 * The fuzz targets without libFuzzer: each runs on its seeds, and on a few mutations of them.
 * Given a target's name and a directory, it writes the seeds there instead.
 */
#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"

#include <limits.h>
#include <stdio.h>

enum {
    ROOM_TO_GROW = 1024
};

typedef struct subject {
    const target *target;
    void (*seeds)(seed_fn use);
} subject;

static subject subjects[] = {
    {&dlpack_target, dlpack_seeds}, {&hlo_target, hlo_seeds}, {&ipc_target, ipc_seeds},
    {&link_target, link_seeds},     {&npy_target, npy_seeds}, {&plan_target, plan_seeds},
};

static const target *running;
static const char *directory;
static unsigned seed_count;
static unsigned taken_count;

static void write_seed(const void *bytes, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%u", directory, seed_count++);
    FILE *file = fopen(path, "wb");
    CHECK(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void run_seed(const void *bytes, size_t size)
{
    tap_context("seed %u", seed_count);
    taken_count += running->run(bytes, size);
    uint8_t *changed = wr_allocate(size + ROOM_TO_GROW, 1);
    rng random = {seed_count};
    CHECK(changed && size > 0);
    for (unsigned i = 0; i < tap_cases(2); i++) {
        tap_context("seed %u, mutation %u", seed_count, i);
        memcpy(changed, bytes, size);
        const size_t new_size =
            running->mutate ? running->mutate(&random, changed, size, size + ROOM_TO_GROW) : 0;
        if (new_size == 0)
            changed[rng_below(&random, size)] ^= (uint8_t)(1 << rng_below(&random, 8));
        running->run(changed, new_size > 0 ? new_size : size);
    }
    free(changed);
    seed_count++;
}

static void replay(void *argument)
{
    const subject *chosen = argument;
    running = chosen->target;
    seed_count = taken_count = 0;
    chosen->seeds(run_seed);
    CHECK(taken_count > seed_count / 10); /* Else the seeds have gone stale. */
    close_host();
}

int main(int argc, char **argv)
{
    directory = argc == 3 ? argv[2] : NULL;
    for (size_t i = 0; i < WR_COUNT(subjects); i++) {
        if (!directory)
            tap_run_with(subjects[i].target->name, replay, &subjects[i]);
        else if (strcmp(argv[1], subjects[i].target->name) == 0)
            subjects[i].seeds(write_seed);
    }
    return directory ? seed_count == 0 : tap_finish();
}
