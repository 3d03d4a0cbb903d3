/* Plans written by hand, over arrays of rows of 32-bit words. */
#ifndef WEIR_TESTS_PREPARE_RIG_H
#define WEIR_TESTS_PREPARE_RIG_H

#include "tests/support/devices.h"

#include <weir/weir.h>

enum {
    RIG_MAX_BINDINGS = 8
};

typedef struct rig {
    weir_device *device;
    weir_stream *stream;
    weir_builder *b; /* Until the plan is first needed. */
    weir_plan *plan;
    weir_buffer *bindings[RIG_MAX_BINDINGS];
    int32_t *words[RIG_MAX_BINDINGS]; /* What each holds before a run. Tests may change that. */
    int64_t parameters[4];
    weir_run run;
    weir_executable *executable; /* The latest that was prepared. */
    weir_executable_info info;
} rig;

/* Word w of binding n is at first this. */
static inline int32_t rig_word(size_t binding, int64_t word)
{
    return (int32_t)((int64_t)(binding + 1) * 100000000 + word);
}

void rig_begin(rig *r, weir_device *device);
void rig_end(rig *r);

/* Each declares the next buffer, and allocates it if it is bound. */
weir_slice rig_array(rig *r, weir_role role, int64_t rows, int64_t columns);
weir_slice rig_pinned(rig *r, weir_role role, int64_t rows, int64_t columns);

/* Declares the next parameter, which has `value` in runs. */
weir_index rig_parameter(rig *r, int64_t max, int64_t value);

weir_index rig_loop(rig *r, int64_t trips);

/* Row `x * scale + offset`; without `x`, row `offset`. */
weir_slice rig_row(rig *r, weir_slice array, weir_index x, int64_t scale, int64_t offset);

/* The first word of a row. */
weir_index rig_load(rig *r, weir_slice row);

/* Adds a foreign call that copies `src` to `dst`, with these WEIR_CALL_* flags. */
void rig_foreign_copy(rig *r, weir_slice dst, weir_slice src, uint64_t flags);

/* Puts the next thunk on a stream, with these WEIR_THUNK_* flags. */
void rig_on_stream(rig *r, uint32_t stream, uint32_t flags);

weir_plan *rig_plan(rig *r);

/* Sets `executable` and `info`. */
void rig_prepare_with(rig *r, const weir_prepare_options *options);
void rig_prepare(rig *r, uint64_t flags);

/* Gives the bindings their first words. */
void rig_reset(rig *r);

/* Resets, runs and waits. */
void rig_run(rig *r);

/* Runs in order and then with `flags`, and checks that all bindings end the same. */
void rig_compare(rig *r, uint64_t flags);

int32_t rig_read(rig *r, size_t binding, int64_t word);

/* Whether the latest executable's explanation holds some words. */
bool rig_says(rig *r, weir_explain_format format, const char *words);

#endif
