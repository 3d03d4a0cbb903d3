/*
 * An access log records the accesses of the steps so far. It finds the latest one that conflicts
 * with a new access, in logarithmic time.
 */
#ifndef WEIR_PLAN_STEPS_ACCESS_LOG_H
#define WEIR_PLAN_STEPS_ACCESS_LOG_H

#include "hal/plan/steps/dependence.h"

/* Zero, with the executable set, is an empty log. */
typedef struct wr_access_log {
    const weir_executable *executable;
    WR_ARRAY(struct wr_access_log_entry) entries;
    wr_map roots;
} wr_access_log;

/* A group, such as a stream, is searched apart from the others. Stamps are positive. */
weir_status wr_access_log_add(wr_access_log *log, uint32_t group, const wr_block_access *access,
                              uint64_t stamp);

/*
 * The highest stamp in a group whose access may conflict with `access`, `gap` later; or `floor` if
 * that is higher. Where too many would have to be compared, it may be the stamp of another entry,
 * but never too low.
 */
uint64_t wr_access_log_latest(const wr_access_log *log, uint32_t group,
                              const wr_block_access *access, wr_gap gap, uint64_t floor);

/* Frees the entries, and leaves the log empty. */
void wr_access_log_free(wr_access_log *log);

#endif
