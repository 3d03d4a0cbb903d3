/* `weir run`: runs a program on arrays in .npy files. */
#include "tools/arrays.h"
#include "tools/clash.h"
#include "tools/command.h"
#include "tools/program.h"
#include "tools/progress.h"
#include "tools/results.h"

#include <stdlib.h>
#include <string.h>
#include <weir/debug.h>

typedef struct invocation {
    const char **input_paths;
    size_t input_count;
    result_files results;
    const char *trace_path;
    program program;
    arrays arrays;
    weir_stream *stream;
    weir_trace *trace;
} invocation;

/* Ctrl-C needs no handler here: nothing has been written, so the signal may just end us. */
static weir_status execute(invocation *self)
{
    progress shown;
    const weir_run run = {sizeof run, .buffers = self->arrays.bound,
                          .buffer_count = self->arrays.bound_count, .user = &shown,
                          .progress = progress_report};
    progress_start(&shown);
    weir_status status = weir_stream_run(self->stream, self->program.executable, &run);
    if (status == WEIR_OK)
        status = weir_stream_synchronize(self->stream);
    progress_stop(&shown);
    return status;
}

/* The failure names only the first race, so this lists them all in its place. */
static weir_status list_races(weir_device *device)
{
    char *reports;
    size_t count;
    TRY(weir_device_take_races(device, &reports, &count));
    char *rest = reports;
    for (char *line; (line = strtok_r(rest, "\n", &rest));)
        say("%s", line);
    weir_free(reports);
    return fail(WEIR_RACE, "the run has %zu %s", count, count == 1 ? "race" : "races");
}

/* A timeline that is cut short is still of use, and no reason to lose a long run's results. */
static weir_status save_trace(const invocation *self)
{
    const weir_status status = weir_trace_save(self->trace, self->trace_path);
    if (status != WEIR_LIMIT_EXCEEDED)
        return status;
    say("%s", weir_error_message());
    return WEIR_OK;
}

/* Refuses to overwrite a file that the run needs, or to mix its results with an earlier run's. */
static weir_status check_files(const invocation *self)
{
    const file_use single[] = {{"the program", self->program.path},
                               {"the binder", self->program.binder_path},
                               {"the trace", self->trace_path, .is_written = true}};
    file_use *uses = calloc(self->input_count + self->results.count + COUNT(single), sizeof *uses);
    if (!uses)
        return fail(WEIR_OUT_OF_MEMORY, "no memory to list the files");
    size_t count = 0;
    for (size_t i = 0; i < self->input_count; i++)
        uses[count++] = (file_use){"the input", self->input_paths[i]};
    for (size_t i = 0; i < self->results.count; i++)
        uses[count++] = (file_use){"the result", self->results.paths[i], .is_written = true};
    memcpy(uses + count, single, sizeof single);
    const weir_status status = refuse_clashes(uses, count + COUNT(single));
    free(uses);
    return status == WEIR_OK ? result_files_refuse_stale(&self->results) : status;
}

static weir_status write_files(const invocation *self, output_set *outputs)
{
    TRY(output_directory(outputs, self->results.directory));
    TRY(check_files(self)); /* Again, for the paths that lead through a directory that is new. */
    TRY(arrays_write(&self->arrays, self->stream, self->results.paths, outputs));
    return self->trace ? save_trace(self) : WEIR_OK;
}

static weir_status run_program(invocation *self)
{
    size_t result_count;
    TRY(program_load(&self->program));
    weir_plan_results(self->program.plan, &result_count);
    TRY(result_files_name(&self->results, result_count));
    TRY(check_files(self));
    TRY(arrays_read(&self->arrays, self->program.plan, self->input_paths, self->input_count));
    TRY(program_prepare(&self->program));
    const weir_stream_options options = {sizeof options, .name = "main"};
    TRY(weir_stream_create(self->program.device, &options, &self->stream));
    if (self->trace_path)
        TRY(weir_trace_start(self->program.device, &self->trace));
    TRY(arrays_upload(&self->arrays, self->stream));
    const weir_status status = execute(self);
    if (status != WEIR_OK)
        return status == WEIR_RACE ? list_races(self->program.device) : status;

    output_set outputs = {0};
    return output_finish(&outputs, write_files(self, &outputs));
}

static void check_standard_streams(const invocation *self, const char *command)
{
    size_t readers = strcmp(self->program.path, "-") == 0;
    for (size_t i = 0; i < self->input_count; i++)
        readers += strcmp(self->input_paths[i], "-") == 0;
    if (readers > 1)
        usage_error(command, "only one file can come from standard input");
    if (self->trace_path && strcmp(self->trace_path, "-") == 0)
        usage_error(command, "--trace needs a file, and cannot write to standard output");
}

weir_status run_main(int argc, char **argv)
{
    invocation self = {.input_paths = calloc((size_t)argc, sizeof(const char *))};
    if (!self.input_paths)
        return fail(WEIR_OUT_OF_MEMORY, "no memory to list the arguments");
    const argument arguments[] = {
        PROGRAM_ARGUMENT(&self.program.path),
        DEVICE_ARGUMENT(&self.program.device_name),
        {"--input", "A.npy", "one for each parameter, in order, with tuples flattened",
         .value = self.input_paths, .count = &self.input_count},
        {"--output-dir", "DIR", "where out0.npy, out1.npy, ... go; created if it is missing",
         .required = true, .value = &self.results.directory},
        BIND_ARGUMENT(&self.program.binder_path),
        {"--check", NULL, "look for races; one that is found is a failure",
         .flag = &self.program.checks_races},
        {"--trace", "F.json", "write a timeline of the run, which Perfetto opens",
         .value = &self.trace_path},
    };
    parse_arguments(argc, argv,
                    "Runs a program, and writes its results in C order, with tuples flattened.\n"
                    "After a failure, nothing has been written.",
                    arguments, COUNT(arguments));
    check_standard_streams(&self, argv[0]);
    const weir_status status = run_program(&self);
    arrays_free(&self.arrays);
    result_files_free(&self.results);
    weir_trace_release(self.trace);
    weir_stream_release(self.stream);
    program_close(&self.program);
    free(self.input_paths);
    return status;
}
