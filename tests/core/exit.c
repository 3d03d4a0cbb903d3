/* What exit() does with weir's threads. The destructor of a thread's key runs after the thread's
 * function has returned, so only a join waits for it. */
#include "hal/base/thread.h"
#include "tests/core/common.h"

#include <sys/wait.h>
#include <unistd.h>

static pthread_key_t key;
static atomic_bool ending, ended;
static weir_device *host;

static void end_slowly(void *unused)
{
    (void)unused;
    ending = true;
    sleep_for(50);
    ended = true;
}

static void never_end(void *unused)
{
    (void)unused;
    for (;;)
        pause();
}

static void set_key(void)
{
    (void)pthread_setspecific(key, &key);
}

static void set_key_on_completion(void *user, weir_status status)
{
    (void)user, (void)status;
    set_key();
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
static void report_whether_joined(void)
{
    _exit(ended ? EXIT_SUCCESS : EXIT_FAILURE);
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

static void leave_open_with_a_thread_that_has_ended(void)
{
    static const wr_background kind = {"test", set_key};
    CHECK(pthread_key_create(&key, end_slowly) == 0);
    CHECK_OK(weir_device_open("host", NULL, &host));
    CHECK_OK(wr_background_start(&kind));
    while (!ending)
        sleep_for(1);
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

static void threads_are_joined_whenever_the_device_closes(void)
{
    exit_after(close_before_exit, report_whether_joined);
    exit_after(close_in_a_later_handler, report_whether_joined);
}

static void an_ended_thread_is_joined_while_a_device_is_open(void)
{
    exit_after(leave_open_with_a_thread_that_has_ended, report_whether_joined);
}

static void a_thread_that_cannot_end_does_not_stop_exit(void)
{
    exit_after(close_with_a_thread_that_cannot_end, report_success);
}

int main(void)
{
    RUN(threads_are_joined_whenever_the_device_closes);
    RUN(an_ended_thread_is_joined_while_a_device_is_open);
    RUN(a_thread_that_cannot_end_does_not_stop_exit);
    return tap_finish();
}
