#include "hal/core/process.h"

#include "hal/core/cache.h"
#include "hal/core/capture.h"
#include "hal/core/failure.h"
#include "hal/core/hold.h"
#include "hal/core/progress.h"
#include "hal/core/registration.h"

#include <dlfcn.h>
#include <stdlib.h>

unsigned wr_generation;

static int fork_error;

/* Threads that the child lacks may have held any lock, so it starts afresh beside the parent's
 * objects, and never touches those. */
static void start_afresh(void)
{
    wr_generation++;
    wr_threads_forget_after_fork();
    wr_devices_forget_after_fork();
    wr_progress_forget_after_fork();
    wr_failures_forget_after_fork();
    wr_captures_forget_after_fork();
    wr_holds_forget_after_fork();
    wr_registrations_forget_after_fork();
    wr_caches_forget_after_fork();
}

/* Our threads, and a driver's calls of our functions, can outlast the last handle. This works too
 * where weir is linked into a plugin. */
static void stay_loaded(void)
{
    Dl_info self;
    if (dladdr(&fork_error, &self) != 0 && self.dli_fname &&
        !dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        (void)dlerror(); /* weir is part of the program itself. */
}

static void prepare(void)
{
    fork_error = pthread_atfork(NULL, NULL, start_afresh);
    stay_loaded();
}

weir_status wr_process_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    if (fork_error != 0)
        return wr_fail_native(WEIR_OUT_OF_MEMORY, fork_error, "cannot add a handler for fork()");
    return WEIR_OK;
}

void wr_process_guard_exit(void)
{
    (void)atexit(wr_threads_pause_for_exit);
}
