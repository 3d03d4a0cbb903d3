/* What the examples share: giving up on a failure, a clock, and optional libraries. */
#ifndef WEIR_EXAMPLES_EXAMPLE_H
#define WEIR_EXAMPLES_EXAMPLE_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <weir/weir.h>

static inline _Noreturn void fail(const char *message)
{
    fprintf(stderr, "error: %s\n", message);
    exit(EXIT_FAILURE);
}

static inline void check(weir_status status)
{
    if (status != WEIR_OK)
        fail(weir_error_message());
}

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts an odd number of values, and returns the middle one. */
static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    return values[count / 2];
}

/* Points a function pointer at a symbol of a library that dlopen() gave. */
static inline bool find_function(void *library, const char *name, void *out_function)
{
    void *function = dlsym(library, name);
    memcpy(out_function, &function, sizeof function);
    return function != NULL;
}

#endif
