#include "tests/support/tap.h"

#include <inttypes.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A test that hangs is ended by SIGALRM, which the TAP driver reports. */
enum {
    SECONDS_PER_TEST = 600
};

typedef enum outcome {
    PASSED,
    FAILED,
    SKIPPED
} outcome;

static _Thread_local jmp_buf *running_test;
static unsigned test_count;
static unsigned failure_count;
static char context[512];
static char skip_reason[512];

static outcome attempt(void (*test)(void *), void *argument)
{
    jmp_buf exit_point;
    running_test = &exit_point;
    switch (setjmp(exit_point)) {
    case PASSED:
        test(argument);
        running_test = NULL;
        return PASSED;
    case SKIPPED:
        running_test = NULL;
        return SKIPPED;
    default:
        running_test = NULL;
        return FAILED;
    }
}

void tap_run_with(const char *name, void (*test)(void *), void *argument)
{
    const char *filter = getenv("WEIR_TEST_FILTER");
    if (filter && !strstr(name, filter))
        return;
    context[0] = '\0';
    alarm(SECONDS_PER_TEST);
    const outcome result = attempt(test, argument);
    failure_count += result == FAILED;
    printf("%s %u - %s", result == FAILED ? "not ok" : "ok", ++test_count, name);
    if (result == SKIPPED)
        printf(" # SKIP %s", skip_reason);
    printf("\n");
    (void)fflush(stdout);
}

static void call_without_argument(void *test)
{
    (*(void (**)(void))test)();
}

void tap_run(const char *name, void (*test)(void))
{
    tap_run_with(name, call_without_argument, &test);
}

int tap_finish(void)
{
    printf("1..%u\n", test_count);
    (void)fflush(stdout);
    return failure_count == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

static _Noreturn void end_test(outcome result)
{
    if (running_test)
        longjmp(*running_test, (int)result);
    printf("Bail out! A check failed outside a test's own thread.\n");
    (void)fflush(stdout);
    _exit(EXIT_FAILURE);
}

void tap_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(skip_reason, sizeof skip_reason, format, arguments);
    va_end(arguments);
    skip_reason[strcspn(skip_reason, "\n")] = '\0';
    end_test(SKIPPED);
}

void tap_context(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void tap_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    printf("# %s:%d: ", file, line);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    if (context[0])
        printf(" (%s)", context);
    printf("\n");
    end_test(FAILED);
}

unsigned tap_cases(unsigned usual)
{
    const char *effort = getenv("WEIR_TEST_EFFORT");
    const unsigned long cases = effort ? usual * strtoul(effort, NULL, 10) / 100 : usual;
    return cases > 0 ? (unsigned)cases : 1;
}

static const char *path_under(const char *variable, const char *relative, char *path)
{
    const char *root = getenv(variable);
    (void)snprintf(path, PATH_MAX, "%s/%s", root ? root : ".", relative);
    return path;
}

const char *tap_source_path(const char *relative)
{
    static char path[PATH_MAX];
    return path_under("WEIR_SOURCE_DIR", relative, path);
}

const char *tap_build_path(const char *relative)
{
    static char path[PATH_MAX];
    return path_under("WEIR_BUILD_DIR", relative, path);
}

void tap_check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected)
        tap_fail(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void tap_check_text(const char *file, int line, const char *what, const char *actual,
                    const char *expected)
{
    if (!actual || strcmp(actual, expected) != 0)
        tap_fail(file, line, "%s is \"%s\", not \"%s\"", what, actual ? actual : "(NULL)",
                 expected);
}

void tap_check_bytes(const char *file, int line, const char *what, const void *actual,
                     const void *expected, size_t size)
{
    const unsigned char *ours = actual;
    const unsigned char *theirs = expected;
    if (size == 0 || memcmp(actual, expected, size) == 0)
        return;
    size_t at = 0;
    while (at + 1 < size && ours[at] == theirs[at])
        at++;
    tap_fail(file, line, "%s has 0x%02x at byte %zu of %zu, not 0x%02x", what, ours[at], at, size,
             theirs[at]);
}

void tap_check_fails(const char *file, int line, const char *what, weir_status actual,
                     weir_status expected, const char *words)
{
    if (actual != expected || !strstr(weir_error_message(), words))
        tap_fail(file, line, "%s gave \"%s\" (%s), not \"%s\" with \"%s\"", what,
                 weir_status_name(actual), actual == WEIR_OK ? "" : weir_error_message(),
                 weir_status_name(expected), words);
}
