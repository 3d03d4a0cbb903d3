#include "tests/drivers/isolated.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SECONDS_PER_CHILD = 120
};

const char *backend_name;
stand_in_controls *controls;

static void *call(void *function)
{
    (*(void (**)(void))function)();
    return NULL;
}

void in_child(void (*function)(void))
{
    fflush(stdout);
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm(SECONDS_PER_CHILD);
        /* On a thread of its own, a failed check ends the child rather than resume the parent's
         * tests. */
        pthread_t thread;
        if (pthread_create(&thread, NULL, call, &function) != 0 || pthread_join(thread, NULL) != 0)
            _exit(EXIT_FAILURE);
        exit(EXIT_SUCCESS);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    if (status != 0)
        FAIL("the child ended with status %#x", (unsigned)status);
}

static const char *library_path(void)
{
    return tap_build_path(strcmp(backend_name, "cuda") == 0
                              ? "tests/drivers/stand_in/libcuda.so.1"
                              : "tests/drivers/stand_in/libamdhip64.so.7");
}

static void (*running)(void);

/* Once it is loaded, it is what weir finds by that name. */
static void load_and_run(void)
{
    void *library = dlopen(library_path(), RTLD_NOW);
    if (!library)
        FAIL("%s", dlerror());
    controls = dlsym(library, "stand_in");
    running();
}

static void run_isolated(void)
{
    if (access(library_path(), F_OK) != 0)
        tap_skip("the backend is not built");
#ifndef __GLIBC__
    tap_skip("only the GNU C library finds by its soname a library that was loaded by its path");
#endif
    in_child(load_and_run);
}

void run_on_stand_in(const char *backend, const char *name, void (*test)(void))
{
    char title[128];
    snprintf(title, sizeof title, "%s on the %s stand-in", name, backend);
    backend_name = backend;
    running = test;
    tap_run(title, run_isolated);
}

void check_nothing_is_left(void)
{
    for (unsigned naps = 0; controls->live_objects() != 0 && nap(&naps);)
        continue;
    CHECK_EQUAL(controls->live_objects(), 0);
}
