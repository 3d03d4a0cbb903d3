/* What exit() does with weir's threads. The destructor of a thread's key runs after the thread's
 * function has returned, as does the freeing of its thread-local storage. */
#include "tests/core/common.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_key_t key;
static atomic_bool ended;
static atomic_bool detached; /* If not, ThreadSanitizer reports the thread at _exit(). */
static weir_device *host;

static void end_slowly(void *unused)
{
    (void)unused;
    sleep_for(50);
    ended = true;
}

static void never_end(void *unused)
{
    (void)unused;
    for (;;)
        pause();
}

static void set_key_on_completion(void *user, weir_status status)
{
    (void)user, (void)status;
    pthread_attr_t attributes;
    int state = PTHREAD_CREATE_JOINABLE;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        (void)pthread_attr_getdetachstate(&attributes, &state);
        pthread_attr_destroy(&attributes);
    }
    detached = state == PTHREAD_CREATE_DETACHED;
    (void)pthread_setspecific(key, &key);
}

static void open_host_and_set_a_key(void (*destructor)(void *))
{
    CHECK(pthread_key_create(&key, destructor) == 0);
    CHECK_OK(weir_device_open("host", NULL, &host));
    weir_stream *stream = new_stream(host);
    CHECK_OK(weir_stream_on_completion(stream, set_key_on_completion, NULL));
    CHECK_OK(weir_stream_synchronize(stream));
    weir_stream_release(stream);
}

/* Exit handlers that are added before weir's first use run after weir's own. */
static void report_whether_ended(void)
{
    _exit(ended && detached ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void report_success(void)
{
    _exit(EXIT_SUCCESS);
}

static void close_host(void)
{
    weir_device_release(host);
}

static void close_before_exit(void)
{
    open_host_and_set_a_key(end_slowly);
    close_host();
}

static void close_in_a_later_handler(void)
{
    CHECK(atexit(close_host) == 0);
    open_host_and_set_a_key(end_slowly);
}

static void close_with_a_thread_that_cannot_end(void)
{
    open_host_and_set_a_key(never_end);
    close_host();
}

static void exit_after(void (*program)(void), void (*last_handler)(void))
{
    int status;
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        CHECK(atexit(last_handler) == 0);
        program();
        exit(EXIT_FAILURE);
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

static void threads_are_awaited_whenever_the_device_closes(void)
{
    exit_after(close_before_exit, report_whether_ended);
    exit_after(close_in_a_later_handler, report_whether_ended);
}

static void a_thread_that_cannot_end_does_not_stop_exit(void)
{
    exit_after(close_with_a_thread_that_cannot_end, report_success);
}

int main(void)
{
    RUN(threads_are_awaited_whenever_the_device_closes);
    RUN(a_thread_that_cannot_end_does_not_stop_exit);
    return tap_finish();
}
