/* Putting a race into words. */
#ifndef WEIR_DEBUG_REPORT_H
#define WEIR_DEBUG_REPORT_H

#include "hal/base/text.h"
#include "hal/debug/accesses.h"

typedef struct wr_race {
    const wr_access *earlier;
    const wr_access *later;
    const char *buffer_name; /* Of the later access's buffer, */
    int64_t buffer_address;  /* from which bytes are counted. */
    int64_t shared_address;  /* One that both touch. */
} wr_race;

/* The same for races that differ only in their bytes, as those of one loop do. */
uint64_t wr_race_hash(const wr_race *race);

/* Appends one line. */
void wr_race_describe(const wr_race *race, wr_text *text);

#endif
