/* The handler of XLA's custom calls, on every device, with this program in XLA's place. */
#include "bindings/xla/handler.h"

#include "bindings/xla/cache.h"
#include "tests/support/devices.h"

#include <stdio.h>
#include <string.h>

/* Of x and y, it gives reverse(y) in the place of x, and y plus a number. */
static const char program_format[] = "HloModule m, input_output_alias={ {0}: (0, {}, may-alias) }\n"
                                     "ENTRY e {\n"
                                     "  x = s32[4] parameter(0)\n"
                                     "  y = s32[4] parameter(1)\n"
                                     "  r = s32[4] reverse(y), dimensions={0}\n"
                                     "  c = s32[] constant(%d)\n"
                                     "  b = s32[4] broadcast(c), dimensions={}\n"
                                     "  s = s32[4] add(y, b)\n"
                                     "  ROOT t = (s32[4], s32[4]) tuple(r, s)\n"
                                     "}\n";

static char error_text[1024];
static int error_code;

static void *create_error(wr_xla_error_args *args)
{
    snprintf(error_text, sizeof error_text, "%s", args->message);
    error_code = args->code;
    return error_text;
}

static void *get_stream(wr_xla_stream_args *args)
{
    args->stream = weir_stream_native(args->context);
    return NULL;
}

static void *get_ordinal(wr_xla_ordinal_args *args)
{
    args->ordinal = 0;
    return NULL;
}

/* A call on one buffer of three rows, which holds 0 to 11 at first. */
typedef struct trial {
    weir_device *device;
    int rows[4]; /* Of x, y and the two results. */
    int addend;
    int64_t length;
    const char *program; /* In place of the usual one. */
    int32_t values[3][4];
} trial;

/* Gives the message of the handler's error, or NULL. */
static const char *call(trial *one)
{
    static const wr_xla_api api = {
        .create_error = create_error, .get_stream = get_stream, .get_ordinal = get_ordinal};
    const char *backend;
    CHECK_OK(weir_device_query_text(one->device, WEIR_DEVICE_BACKEND, &backend));
    if (strcmp(backend, "minimal") == 0)
        tap_skip("XLA has no such platform");
    weir_stream *stream = new_stream(one->device);
    weir_buffer *buffer = new_buffer(one->device, WEIR_MEMORY_DEVICE, sizeof one->values);
    for (int i = 0; i < 12; i++)
        one->values[i / 4][i % 4] = i;
    write_buffer(buffer, 0, one->values, sizeof one->values);

    int64_t length = one->length ? one->length : 4;
    wr_xla_array arrays[4];
    wr_xla_array *items[4];
    for (size_t i = 0; i < 4; i++) {
        int32_t *row = (int32_t *)weir_buffer_device_address(buffer) + (ptrdiff_t)4 * one->rows[i];
        arrays[i] = (wr_xla_array){.data = row, .rank = 1, .dimensions = &length};
        items[i] = &arrays[i];
    }
    char usual[sizeof program_format + 16];
    snprintf(usual, sizeof usual, program_format, one->addend);
    const char *program = one->program ? one->program : usual;
    wr_xla_frame frame = {
        .api = &api,
        .context = stream,
        .operands = {.count = 2, .items = items},
        .results = {.count = 2, .items = items + 2},
        .attributes = {.count = 2,
                       .kinds = (int[]){WR_XLA_STRING_ATTRIBUTE, WR_XLA_STRING_ATTRIBUTE},
                       .names = (wr_xla_string *[]){&(wr_xla_string){"backend", 7},
                                                    &(wr_xla_string){"program", 7}},
                       .values = (void *[]){&(wr_xla_string){backend, strlen(backend)},
                                            &(wr_xla_string){program, strlen(program)}}},
    };
    const char *error = wr_xla_handle(&frame);
    CHECK_OK(weir_stream_synchronize(stream));
    read_buffer(buffer, 0, one->values, sizeof one->values);
    weir_buffer_release(buffer);
    weir_stream_release(stream);
    return error;
}

static void check_values(const trial *one, const int32_t expected[12])
{
    CHECK_BYTES(one->values, expected, sizeof one->values);
}

static void a_program_runs_in_place(weir_device *device)
{
    trial good = {device, {0, 1, 0, 2}, 100};
    CHECK(!call(&good));
    check_values(&good, (int32_t[]){7, 6, 5, 4, 4, 5, 6, 7, 104, 105, 106, 107});
}

static void an_operand_may_be_under_a_result(weir_device *device)
{
    trial twice = {device, {0, 0, 0, 2}, 100};
    CHECK(!call(&twice));
    check_values(&twice, (int32_t[]){3, 2, 1, 0, 4, 5, 6, 7, 100, 101, 102, 103});
}

/* Each call has a new stream, so programs are dropped after their streams were destroyed. */
static void more_programs_run_than_are_kept(weir_device *device)
{
    for (int i = 0; i < WR_XLA_MAX_PROGRAMS + 20; i++) {
        trial next = {device, {0, 1, 0, 2}, i % (WR_XLA_MAX_PROGRAMS + 10)};
        CHECK(!call(&next));
        CHECK_EQUAL(next.values[2][0], 4 + next.addend);
    }
}

static void check_refused(trial *wrong, int code, const char *words)
{
    const char *error = call(wrong);
    tap_context("%s", error ? error : "no error");
    CHECK(error && strstr(error, words));
    CHECK_EQUAL(error_code, code);
    check_values(wrong, (int32_t[]){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
}

static void a_call_that_differs_from_its_program_is_refused(weir_device *device)
{
    check_refused(&(trial){device, {0, 0, 1, 2}}, WR_XLA_INVALID_ARGUMENT, "aliases");
    check_refused(&(trial){device, {0, 1, 0, 2}, .length = 3}, WR_XLA_INVALID_ARGUMENT, "shape");
    check_refused(&(trial){device, {0, 1, 0, 2}, .program = "HloModule m\nENTRY {"},
                  WR_XLA_INTERNAL, "weir: ");
    check_refused(&(trial){device,
                           {0, 1, 0, 2},
                           .program = "HloModule m\nENTRY e { ROOT x = s32[4] parameter(0) }"},
                  WR_XLA_INVALID_ARGUMENT, "number of results");
}

int main(void)
{
    RUN_ON_DEVICES(a_program_runs_in_place);
    RUN_ON_DEVICES(an_operand_may_be_under_a_result);
    RUN_ON_DEVICES(more_programs_run_than_are_kept);
    RUN_ON_DEVICES(a_call_that_differs_from_its_program_is_refused);
    return tap_finish();
}
