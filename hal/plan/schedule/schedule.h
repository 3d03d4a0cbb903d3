/* Scheduling: gives each step a stream, and adds waits between the steps that conflict. */
#ifndef WEIR_PLAN_SCHEDULE_SCHEDULE_H
#define WEIR_PLAN_SCHEDULE_SCHEDULE_H

#include "hal/plan/steps/step.h"

/* Runs the passes below, and packs scratch between them, since shared memory orders steps too. */
weir_status wr_schedule(weir_executable *executable);

/* Gives each step its stream, and says which sequences are spread. Unless `automatic`, only thunks
 * that are pinned or numbered leave the caller's stream. Returns whether it chose any stream
 * itself. */
bool wr_assign_streams(weir_executable *executable, bool automatic);

/* Whether a step takes long enough for an overlap to pay for its events. */
bool wr_step_is_long(const weir_executable *executable, const wr_step *step);

/* Keeps streams from waiting for each other just to reuse scratch. It needs lifetimes. */
weir_status wr_loosen_scratch(weir_executable *executable);

/* For each step of a sequence and each stream, how many steps back, counting through earlier
 * iterations, lies the latest step on that stream that it must follow; or 0. */
typedef struct wr_hazards {
    wr_step **steps;
    size_t count;
    uint32_t streams;
    uint32_t reach; /* The most iterations that a hazard goes back. */
    size_t *behind; /* Step i has the entries from `i * streams`. */
} wr_hazards;

/* The caller frees `steps` and `behind`, also after a failure. */
weir_status wr_find_hazards(const weir_executable *executable, const wr_sequence *sequence,
                            wr_hazards *hazards);

/* Adds the fewest waits that order a spread sequence. Sets `*overlaps` if two long steps can then
 * run at once. */
weir_status wr_add_waits(weir_executable *executable, wr_sequence *sequence, bool *overlaps);

#endif
