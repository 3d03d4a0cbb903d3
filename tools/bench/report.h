/* The figures of each case, printed as a table or as JSON as soon as the case is over. */
#ifndef WEIR_BENCH_REPORT_H
#define WEIR_BENCH_REPORT_H

#include <weir/weir.h>

enum {
    REPORT_NAME_CAPACITY = 96,
    REPORT_TEXT_CAPACITY = 1024,
    REPORT_MAX_FIGURES = 8
};

typedef enum case_outcome {
    MEASURED,
    SKIPPED,
    FAILED
} case_outcome;

typedef struct figure {
    const char *name;
    double value;
} figure;

typedef struct figures {
    figure at[REPORT_MAX_FIGURES];
    size_t count;
} figures;

typedef struct case_result {
    char name[REPORT_NAME_CAPACITY];
    case_outcome outcome;
    char reason[REPORT_TEXT_CAPACITY]; /* Why it was skipped, or failed. */
    size_t bytes;                      /* Moved by one call. */
    size_t calls;                      /* In flight in each timing. */
    size_t checked_bytes;
    figures seconds; /* For one call. */
    figures ratios;
} case_result;

typedef struct report {
    bool json;
    weir_device *device;
    case_result current;
    size_t case_count, failed_count;
} report;

void report_start(report *r, bool json, weir_device *device);
void report_begin_case(report *r, const char *name);
void report_outcome(report *r, case_outcome result, const char *reason);

/* Each adds a figure to the current case, unless it is not finite: that of an absent peer. `name`
 * is borrowed until the case ends. */
void report_seconds(report *r, const char *name, double seconds);
void report_ratio(report *r, const char *name, double value);

void report_end_case(report *r);
void report_finish(report *r);

#endif
