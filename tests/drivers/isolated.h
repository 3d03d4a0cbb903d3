/*
 * Tests that steer a stand-in driver. weir opens a driver once in a process, so each runs in a
 * child of a parent that never does.
 */
#ifndef WEIR_TESTS_ISOLATED_H
#define WEIR_TESTS_ISOLATED_H

#include "tests/drivers/caller.h"
#include "tests/drivers/stand_in/controls.h"

/* Runs `void test(void)` on one stand-in, or on each. It is a skip if the backend is not built. */
#define RUN_ON_STAND_IN(backend, test) run_on_stand_in(backend, #test, test)
#define RUN_ON_STAND_INS(test) (RUN_ON_STAND_IN("cuda", test), RUN_ON_STAND_IN("hip", test))

void run_on_stand_in(const char *backend, const char *name, void (*test)(void));

/* In such a test: the backend's name, and its stand-in's controls. */
extern const char *backend_name;
extern stand_in_controls *controls;

/* Runs a function in a child, which then calls exit(). Fails unless that ends well and in time. */
void in_child(void (*function)(void));

/* Waits until all that was taken from the stand-in is back. */
void check_nothing_is_left(void);

#endif
