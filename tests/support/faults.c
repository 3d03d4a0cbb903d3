#include "tests/support/faults.h"

#include "tests/support/tap.h"

#include <stdatomic.h>

static atomic_uint allocations_until_failure;
static atomic_bool has_failed;

bool fail_allocation(unsigned nth)
{
    allocations_until_failure = nth;
    return atomic_exchange(&has_failed, false);
}

static bool must_fail(void)
{
    unsigned left = allocations_until_failure;
    while (left > 0 && !atomic_compare_exchange_weak(&allocations_until_failure, &left, left - 1)) {
    }
    if (left == 1)
        has_failed = true;
    return left == 1;
}

/* The linker chooses these names. */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *memory, size_t size);

void *__wrap_calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *memory, size_t size)
{
    return must_fail() ? NULL : __real_realloc(memory, size);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

unsigned fail_each(fault_switch arm, weir_status expected, weir_status (*attempt)(void *),
                   void *argument)
{
    for (unsigned nth = 1, failures = 0;; nth++) {
        tap_context("with fault %u", nth);
        (void)weir_error_set(WEIR_OK, 0, "");
        (void)arm(nth);
        const weir_status status = attempt(argument);
        if (!arm(0)) {
            CHECK_OK(status);
            return failures;
        }
        if (status != WEIR_OK && (status != expected || weir_error_message()[0] == '\0'))
            FAIL("the result is \"%s\" (%s)", weir_status_name(status), weir_error_message());
        failures += status != WEIR_OK;
    }
}
