/* The tracer: what a trace holds, and that its times keep the order of the work. */
#include "hal/base/file.h"
#include "hal/core/registry.h"
#include "tests/support/devices.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir/weir.h>

static char *save(weir_trace *trace)
{
    char path[] = "trace-XXXXXX";
    char *json;
    CHECK(close(mkstemp(path)) == 0);
    CHECK_OK(weir_trace_save(trace, path));
    CHECK_OK(wr_file_read(path, 1 << 20, &json, NULL));
    unlink(path);
    weir_trace_release(trace);
    return json;
}

/* The number under `key` in the event that has `marker`. */
static double number_after(const char *json, const char *marker, const char *key)
{
    const char *event = strstr(json, marker);
    CHECK(event && strstr(event, key));
    return strtod(strstr(event, key) + strlen(key), NULL);
}

static void a_trace_has_the_work_its_streams_and_its_waits(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_TIMING);
    weir_stream *first = new_stream(device);
    weir_stream *second = new_stream(device);
    weir_buffer *buffer = new_buffer(device, WEIR_MEMORY_DEVICE, 1 << 20);
    weir_trace *trace;
    weir_trace *another;
    CHECK_OK(weir_stream_set_name(second, "a \"b\"\n"));
    CHECK_OK(weir_trace_start(device, &trace));
    CHECK_FAILS(weir_trace_start(device, &another), WEIR_FAILED_PRECONDITION, "already");
    CHECK_OK(weir_stream_zero(first, buffer, 0, 1 << 20));
    CHECK_OK(weir_stream_wait_stream(second, first));
    CHECK_OK(weir_stream_record_use(second, "only a mark", NULL, 0));
    CHECK_OK(weir_stream_record_use(second, "gemm", &(weir_use){{buffer, 0, 24}, WEIR_READ}, 1));
    char *json = save(trace);

    CHECK(strstr(json, "{\"name\":\"a \\\"b\\\"\\u000a\"}") && strstr(json, "\"ph\":\"f\""));
    CHECK(!strstr(json, "only a mark"));
    CHECK_EQUAL(number_after(json, "\"fill\"", "\"bytes written\":"), 1 << 20);
    CHECK_EQUAL(number_after(json, "\"gemm\"", "\"bytes read\":"), 24);
    const double fill_end =
        number_after(json, "\"fill\"", "\"ts\":") + number_after(json, "\"fill\"", "\"dur\":");
    CHECK(fill_end > 0 && number_after(json, "\"gemm\"", "\"ts\":") + 0.01 >= fill_end);
    free(json);

    CHECK_OK(weir_stream_zero(second, buffer, 0, 8));
    CHECK_OK(weir_trace_start(device, &trace));
    CHECK_FAILS(weir_trace_save(trace, "no/such/folder.json"), WEIR_IO_ERROR, "no/such");
    json = save(trace);
    CHECK(!strstr(json, "fill"));
    free(json);
    weir_buffer_release(buffer);
    weir_stream_release(second);
    weir_stream_release(first);
}

static pid_t parent;

static void destroy_in_parent(void *device, void *event)
{
    if (getpid() != parent)
        _exit(EXIT_FAILURE);
    wr_host_backend.event_destroy(device, event);
}

static void a_child_of_fork_leaves_the_driver_alone(void)
{
    weir_backend table = wr_host_backend;
    table.name = "parental";
    table.event_destroy = destroy_in_parent;
    CHECK_OK(weir_backend_register(&table));
    weir_device *device = open_device("parental");
    weir_trace *trace;
    int status;
    parent = getpid();
    CHECK_OK(weir_trace_start(device, &trace));
    const pid_t child = fork();
    weir_trace_release(trace);
    if (child == 0)
        _exit(EXIT_SUCCESS);
    weir_device_release(device);
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
}

int main(void)
{
    RUN_ON_DEVICES(a_trace_has_the_work_its_streams_and_its_waits);
    RUN(a_child_of_fork_leaves_the_driver_alone);
    return tap_finish();
}
