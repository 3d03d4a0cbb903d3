/* Two lists under one lock, which is never held while weir might block. Threads that miss at the
 * same time may each add a program; that costs only its memory. */
#include "bindings/xla/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <weir/lower.h>

typedef struct known_stream {
    struct known_stream *next;
    void *native;
    weir_stream *stream;
    char device_name[];
} known_stream;

typedef struct known_program {
    struct known_program *next;
    weir_device *device;
    wr_xla_program program;
    size_t size;
    char text[];
} known_program;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static known_stream *streams;
static known_program *programs; /* The most recently used comes first. */

weir_status wr_xla_out_of_memory(void)
{
    weir_error_set(WEIR_OUT_OF_MEMORY, 0, "out of host memory");
    return WEIR_OUT_OF_MEMORY;
}

static weir_stream *look_up_stream(const char *device_name, const void *native)
{
    pthread_mutex_lock(&lock);
    const known_stream *known = streams;
    while (known && (known->native != native || strcmp(known->device_name, device_name) != 0))
        known = known->next;
    pthread_mutex_unlock(&lock);
    return known ? known->stream : NULL;
}

static weir_status open_stream(const char *device_name, void *native, weir_stream **out_stream)
{
    weir_device *device;
    WR_XLA_TRY(weir_device_open(device_name, NULL, &device));
    const weir_status status = native ? weir_stream_wrap(device, native, out_stream)
                                      : weir_stream_create(device, NULL, out_stream);
    weir_device_release(device);
    return status;
}

weir_status wr_xla_find_stream(const char *device_name, void *native, weir_stream **out_stream)
{
    if ((*out_stream = look_up_stream(device_name, native)))
        return WEIR_OK;
    const size_t name_size = strlen(device_name) + 1;
    known_stream *known = malloc(sizeof *known + name_size);
    if (!known)
        return wr_xla_out_of_memory();
    const weir_status status = open_stream(device_name, native, out_stream);
    if (status != WEIR_OK) {
        free(known);
        return status;
    }
    pthread_mutex_lock(&lock);
    *known = (known_stream){streams, native, *out_stream};
    memcpy(known->device_name, device_name, name_size);
    streams = known;
    pthread_mutex_unlock(&lock);
    return WEIR_OK;
}

static wr_xla_program retain(wr_xla_program program)
{
    return (wr_xla_program){weir_plan_retain(program.plan),
                            weir_executable_retain(program.executable)};
}

void wr_xla_program_release(wr_xla_program program)
{
    weir_executable_release(program.executable);
    weir_plan_release(program.plan);
}

static bool look_up_program(const weir_device *device, wr_xla_string text,
                            wr_xla_program *out_program)
{
    pthread_mutex_lock(&lock);
    known_program **link = &programs;
    while (*link && ((*link)->device != device || (*link)->size != text.size ||
                     memcmp((*link)->text, text.text, text.size) != 0))
        link = &(*link)->next;
    known_program *found = *link;
    if (found) {
        *link = found->next;
        found->next = programs;
        programs = found;
        *out_program = retain(found->program);
    }
    pthread_mutex_unlock(&lock);
    return found != NULL;
}

static weir_status prepare(weir_device *device, wr_xla_string text, wr_xla_program *out_program)
{
    const weir_prepare_options options = {sizeof options, WEIR_PREPARE_ONE_STREAM};
    weir_hlo_module *module;
    WR_XLA_TRY(weir_hlo_read(text.text, text.size, NULL, &module));
    weir_status status = weir_hlo_lower(module, NULL, &out_program->plan);
    weir_hlo_module_release(module);
    WR_XLA_TRY(status);
    status = weir_plan_prepare(out_program->plan, device, &options, &out_program->executable);
    if (status != WEIR_OK)
        weir_plan_release(out_program->plan);
    return status;
}

static void remember(known_program *known)
{
    pthread_mutex_lock(&lock);
    known->next = programs;
    programs = known;
    known_program **link = &programs;
    for (size_t kept = 0; *link && kept < WR_XLA_MAX_PROGRAMS; kept++)
        link = &(*link)->next;
    known_program *oldest = *link;
    *link = NULL;
    pthread_mutex_unlock(&lock);
    if (oldest)
        wr_xla_program_release(oldest->program);
    free(oldest);
}

weir_status wr_xla_find_program(weir_device *device, wr_xla_string text,
                                wr_xla_program *out_program)
{
    if (look_up_program(device, text, out_program))
        return WEIR_OK;
    known_program *known = malloc(sizeof *known + text.size);
    if (!known)
        return wr_xla_out_of_memory();
    const weir_status status = prepare(device, text, out_program);
    if (status != WEIR_OK) {
        free(known);
        return status;
    }
    *known = (known_program){NULL, device, retain(*out_program), text.size};
    memcpy(known->text, text.text, text.size);
    remember(known);
    return WEIR_OK;
}
