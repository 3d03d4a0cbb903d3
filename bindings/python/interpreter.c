#include "bindings/python/interpreter.h"

#include "bindings/python/convert.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum {
    NAP_NS = 1000000,
    NAPS_AT_EXIT = 2000
};

typedef struct reference {
    wp_chore chore;
    PyObject *object;
} reference;

static _Thread_local PyThreadState *suspended;
static _Thread_local unsigned calls_under_way;

static atomic_int visitors;
static atomic_bool closed;

static _Atomic(wp_chore *) chores;
static sem_t chores_due;
static atomic_bool has_collector;

static void nap(void)
{
    nanosleep(&(struct timespec){0, NAP_NS}, NULL);
}

static void run_chores(void)
{
    if (!atomic_load_explicit(&chores, memory_order_relaxed))
        return;
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (wp_chore *next = atomic_exchange(&chores, NULL); next;) {
        wp_chore *chore = next;
        next = chore->next;
        chore->run(chore);
    }
    PyErr_Restore(type, value, traceback);
}

void wp_suspend(void)
{
    calls_under_way++;
    suspended = PyEval_SaveThread();
}

bool wp_resume(weir_status status, const char *factory)
{
    PyEval_RestoreThread(suspended);
    calls_under_way--;
    if (status != WEIR_OK)
        wp_raise(status, factory);
    run_chores();
    return status == WEIR_OK;
}

/* A thread that asks for the GIL of a finalised interpreter is ended or hangs where it stands. */
bool wp_enter(PyGILState_STATE *out_state)
{
    visitors++;
    if (closed) {
        visitors--;
        return false;
    }
    *out_state = PyGILState_Ensure();
    return true;
}

void wp_leave(PyGILState_STATE state)
{
    PyGILState_Release(state);
    visitors--;
}

void wp_postpone(void *chore)
{
    wp_chore *added = chore;
    wp_chore *first = chores;
    do
        added->next = first;
    while (!atomic_compare_exchange_weak(&chores, &first, added));
    if (calls_under_way == 0 && has_collector)
        sem_post(&chores_due);
}

static void drop_reference(wp_chore *chore)
{
    Py_DECREF(((reference *)chore)->object);
    free(chore);
}

wp_chore *wp_keep(PyObject *object)
{
    reference *kept = wp_allocate(1, sizeof *kept);
    if (!kept)
        return NULL;
    *kept = (reference){{.run = drop_reference}, Py_NewRef(object)};
    return &kept->chore;
}

/* It naps first, so that a program which keeps calling weir is not made to share the GIL. */
static void *collect(void *unused)
{
    while (!closed) {
        PyGILState_STATE state;
        (void)sem_wait(&chores_due);
        nap();
        while (sem_trywait(&chores_due) == 0) {
        }
        if (chores && wp_enter(&state)) {
            run_chores();
            wp_leave(state);
        }
    }
    return unused;
}

bool wp_start_collector(void)
{
    if (has_collector)
        return true;
    pthread_t thread;
    sigset_t all;
    sigset_t previous;
    sem_init(&chores_due, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    errno = pthread_create(&thread, NULL, collect, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (errno != 0) {
        PyErr_SetFromErrno(PyExc_OSError);
        return false;
    }
    pthread_detach(thread);
    has_collector = true;
    return true;
}

PyObject *wp_close(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    closed = true;
    for (unsigned i = 0; i < NAPS_AT_EXIT && visitors > 0; i++)
        WP_RELEASE(nap());
    Py_RETURN_NONE;
}

/* The parent's chores would give its GPU memory back to a driver that the child cannot use. */
void wp_interpreter_reset_after_fork(void)
{
    visitors = 0;
    chores = NULL;
    has_collector = false;
}
