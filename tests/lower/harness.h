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

typedef struct array_list {
    array items[MAX_ARRAYS];
    size_t count;
} array_list;

/* Appends `size` zero bytes, and returns them. */
unsigned char *add_array(array_list *list, size_t size);
void free_arrays(array_list *list);

/* A whole file, with a NUL after it. */
array read_file(const char *path);

/* Reads and lowers a module named "test.hlo". It is the lowering's status that is returned. */
weir_status try_lower(const char *text, const weir_lower_options *options, weir_plan **out_plan);
weir_plan *lower(const char *text, const weir_lower_options *options);

/* Saves a plan and loads it again. */
weir_plan *reload(const weir_plan *plan);

/* Also checks that the run leaves its inputs, and the bytes around its buffers, as they were. */
array_list run_plan(weir_plan *plan, weir_device *device, const weir_prepare_options *options,
                    const array_list *inputs);

#endif
