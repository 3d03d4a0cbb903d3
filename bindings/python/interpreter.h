/*
 * Handling the GIL between Python and weir.
 *
 * No thread waits inside weir with the GIL, so weir's threads can always get it. They need it only
 * for completion callbacks. A deleter instead queues a chore, a function that the next thread with
 * the GIL runs, or else a collector thread.
 *
 * Throughout the extension, false or NULL means that a Python exception is set.
 */
#ifndef WEIR_PYTHON_INTERPRETER_H
#define WEIR_PYTHON_INTERPRETER_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <weir/status.h>

/* Makes a call into weir without the GIL, and raises its failure. */
#define WP_CALL(call) (wp_suspend(), wp_resume((call), "from_status"))

/* Likewise in a hand-over, for whose failures the array API standard names the exceptions. */
#define WP_EXCHANGE(call) (wp_suspend(), wp_resume((call), "from_exchange"))

/* Likewise for a call that cannot fail. */
#define WP_RELEASE(call) ((void)WP_CALL(((void)(call), WEIR_OK)))

#define WP_TRY(call)                                                                               \
    do {                                                                                           \
        const weir_status wp_status = (call);                                                      \
        if (wp_status != WEIR_OK)                                                                  \
            return wp_status;                                                                      \
    } while (0)

#define WP_FOREVER UINT64_MAX

/* Something to do with the GIL. `run` frees it. */
typedef struct wp_chore {
    struct wp_chore *next;
    void (*run)(struct wp_chore *chore);
} wp_chore;

void wp_suspend(void);

/* `factory` names the function of weir._errors that makes the exception. */
bool wp_resume(weir_status status, const char *factory);

/* Takes the GIL on a thread of weir's. False, with no exception, once the interpreter is exiting.
 */
bool wp_enter(PyGILState_STATE *out_state);
void wp_leave(PyGILState_STATE state);

/* Leaves a chore to be run soon. Needs no GIL, takes no lock and does not call weir. */
void wp_postpone(void *chore);

/* Gives a chore that drops a new reference to `object`. */
wp_chore *wp_keep(PyObject *object);

/* Starts the thread that runs the chores which no call has met, unless it is there. */
bool wp_start_collector(void);

/* For atexit: turns weir's threads away, and waits a while for those that are inside. */
PyObject *wp_close(PyObject *module, PyObject *unused);

void wp_interpreter_reset_after_fork(void);

#endif
