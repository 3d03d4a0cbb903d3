/* Lowers HLO text and runs plans on arrays in C order. Each call fails the running test if it must.
 */
#ifndef WEIR_TESTS_LOWER_HARNESS_H
#define WEIR_TESTS_LOWER_HARNESS_H

#include "tests/support/devices.h"

#include <weir/lower.h>

typedef struct array {
    unsigned char *bytes;
    size_t size;
} array;

enum {
    MAX_ARRAYS = 64
};

typedef struct arrays {
    array items[MAX_ARRAYS];
    size_t count;
} arrays;

/* Appends `size` zero bytes, and returns them. */
unsigned char *add_array(arrays *list, size_t size);
void free_arrays(arrays *list);

/* A whole file, with a NUL after it. */
array read_file(const char *path);

/* Reads and lowers a module named "test.hlo". It is the lowering's status that is returned. */
weir_status try_lower(const char *text, const weir_lower_options *options, weir_plan **out_plan);
weir_plan *lower(const char *text, const weir_lower_options *options);

/* Saves a plan and loads it again. */
weir_plan *reload(const weir_plan *plan);

/* Also checks that the run leaves its inputs, and the bytes around its buffers, as they were. */
arrays run_plan(weir_plan *plan, weir_device *device, const weir_prepare_options *options,
                const arrays *inputs);

#endif
