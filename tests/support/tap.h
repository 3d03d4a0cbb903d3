/* A small TAP harness. A failed check ends its test, and the program goes on with the next. */
#ifndef WEIR_TESTS_TAP_H
#define WEIR_TESTS_TAP_H

#include <weir/status.h>

/* For the tests in the conformance suite, which include no header of the library's own. */
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* Runs `void test(void)` and reports it under its own name. */
#define RUN(test) tap_run(#test, test)

/* Checks are for the thread that runs the test. On another, a failure ends the program. */
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQUAL(actual, expected)                                                              \
    tap_check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define CHECK_TEXT(actual, expected) tap_check_text(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_BYTES(actual, expected, size)                                                        \
    tap_check_bytes(__FILE__, __LINE__, #actual, actual, expected, size)
#define CHECK_OK(call) ((call) == WEIR_OK ? (void)0 : FAIL("%s: %s", #call, weir_error_message()))
/* The call must fail with `status`, and with a message that contains `words`. */
#define CHECK_FAILS(call, status, words)                                                           \
    tap_check_fails(__FILE__, __LINE__, #call, call, status, words)
#define FAIL(...) tap_fail(__FILE__, __LINE__, __VA_ARGS__)

/* With WEIR_TEST_FILTER set, only tests whose names contain it run. */
void tap_run(const char *name, void (*test)(void));
void tap_run_with(const char *name, void (*test)(void *), void *argument);

/* Prints the plan, and returns main's result. */
int tap_finish(void);

/* Ends the running test as skipped. */
_Noreturn void tap_skip(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Sets what a failure of the running test mentions, such as the seed of a random case. */
void tap_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* `usual`, scaled by WEIR_TEST_EFFORT percent: how many random cases to run. At least 1. */
unsigned tap_cases(unsigned usual);

/* A path in the source or the build tree, valid until the next call. */
const char *tap_source_path(const char *relative);
const char *tap_build_path(const char *relative);

_Noreturn void tap_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void tap_check_equal(const char *file, int line, const char *what, int64_t actual,
                     int64_t expected);
void tap_check_text(const char *file, int line, const char *what, const char *actual,
                    const char *expected);
void tap_check_bytes(const char *file, int line, const char *what, const void *actual,
                     const void *expected, size_t size);
void tap_check_fails(const char *file, int line, const char *what, weir_status actual,
                     weir_status expected, const char *words);

#endif
