/* Failing each allocation, or each call of a driver, in turn. */
#ifndef WEIR_TESTS_FAULTS_H
#define WEIR_TESTS_FAULTS_H

#include <weir/status.h>

/* Makes the `nth` event from now fail, or none for 0, and returns whether the one before did. */
typedef bool (*fault_switch)(unsigned nth);

/* The switch for the library's allocations, on any thread. Link with $(fault_ldflags). */
bool fail_allocation(unsigned nth);

/*
 * Runs `attempt` with the first event failing, then the second, and so on until it meets no fault.
 * It must release what it made whatever happens, and return its first failure: `expected`, with a
 * cause, or WEIR_OK if the library coped. Returns how many runs failed.
 */
unsigned fail_each(fault_switch arm, weir_status expected, weir_status (*attempt)(void *),
                   void *argument);

#endif
