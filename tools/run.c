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

typedef struct job {
    const char **input_paths;
    size_t input_count;
    result_files results;
    const char *trace_path;
    program program;
    arrays arrays;
    weir_stream *stream;
    weir_trace *trace;
} job;

/* Ctrl-C needs no handler here: nothing has been written, so the signal may just end us. */
static weir_status execute(job *j)
{
    progress shown;
    const weir_run run = {sizeof run, .buffers = j->arrays.bound,
                          .buffer_count = j->arrays.bound_count, .user = &shown,
                          .progress = progress_report};
    progress_start(&shown);
    weir_status status = weir_stream_run(j->stream, j->program.executable, &run);
    if (status == WEIR_OK)
        status = weir_stream_synchronize(j->stream);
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
static weir_status save_trace(const job *j)
{
    const weir_status status = weir_trace_save(j->trace, j->trace_path);
    if (status != WEIR_LIMIT_EXCEEDED)
        return status;
    say("%s", weir_error_message());
    return WEIR_OK;
}

/* Refuses to overwrite a file that the run needs, or to mix its results with an earlier run's. */
static weir_status check_files(const job *j)
{
    const file_use single[] = {{"the program", j->program.path},
                               {"the binder", j->program.binder_path},
                               {"the trace", j->trace_path, .is_written = true}};
    file_use *uses = calloc(j->input_count + j->results.count + COUNT(single), sizeof *uses);
    if (!uses)
        return fail(WEIR_OUT_OF_MEMORY, "no memory to list the files");
    size_t count = 0;
    for (size_t i = 0; i < j->input_count; i++)
        uses[count++] = (file_use){"the input", j->input_paths[i]};
    for (size_t i = 0; i < j->results.count; i++)
        uses[count++] = (file_use){"the result", j->results.paths[i], .is_written = true};
    memcpy(uses + count, single, sizeof single);
    const weir_status status = refuse_clashes(uses, count + COUNT(single));
    free(uses);
    return status == WEIR_OK ? result_files_refuse_stale(&j->results) : status;
}

static weir_status write_files(const job *j, output_set *outputs)
{
    TRY(output_directory(outputs, j->results.directory));
    TRY(check_files(j)); /* Again, for the paths that lead through a directory that is new. */
    TRY(arrays_write(&j->arrays, j->stream, j->results.paths, outputs));
    return j->trace ? save_trace(j) : WEIR_OK;
}

static weir_status run_job(job *j)
{
    size_t result_count;
    TRY(program_load(&j->program));
    weir_plan_results(j->program.plan, &result_count);
    TRY(result_files_name(&j->results, result_count));
    TRY(check_files(j));
    TRY(arrays_read(&j->arrays, j->program.plan, j->input_paths, j->input_count));
    TRY(program_prepare(&j->program));
    const weir_stream_options options = {sizeof options, .name = "main"};
    TRY(weir_stream_create(j->program.device, &options, &j->stream));
    if (j->trace_path)
        TRY(weir_trace_start(j->program.device, &j->trace));
    TRY(arrays_upload(&j->arrays, j->stream));
    const weir_status status = execute(j);
    if (status != WEIR_OK)
        return status == WEIR_RACE ? list_races(j->program.device) : status;

    output_set outputs = {0};
    return output_finish(&outputs, write_files(j, &outputs));
}

static void check_standard_streams(const job *j, const char *command)
{
    size_t readers = strcmp(j->program.path, "-") == 0;
    for (size_t i = 0; i < j->input_count; i++)
        readers += strcmp(j->input_paths[i], "-") == 0;
    if (readers > 1)
        usage_error(command, "only one file can come from standard input");
    if (j->trace_path && strcmp(j->trace_path, "-") == 0)
        usage_error(command, "--trace needs a file, and cannot write to standard output");
}

weir_status run_main(int argc, char **argv)
{
    job j = {.input_paths = calloc((size_t)argc, sizeof(const char *))};
    if (!j.input_paths)
        return fail(WEIR_OUT_OF_MEMORY, "no memory to list the arguments");
    const argument arguments[] = {
        PROGRAM_ARGUMENT(&j.program.path),
        DEVICE_ARGUMENT(&j.program.device_name),
        {"--input", "A.npy", "one for each parameter, in order, with tuples flattened",
         .value = j.input_paths, .count = &j.input_count},
        {"--output-dir", "DIR", "where out0.npy, out1.npy, ... go; created if it is missing",
         .required = true, .value = &j.results.directory},
        BIND_ARGUMENT(&j.program.binder_path),
        {"--check", NULL, "look for races; one that is found is a failure",
         .flag = &j.program.checks_races},
        {"--trace", "F.json", "write a timeline of the run, which Perfetto opens",
         .value = &j.trace_path},
    };
    parse_arguments(argc, argv,
                    "Runs a program, and writes its results in C order, with tuples flattened.\n"
                    "After a failure, nothing has been written.",
                    arguments, COUNT(arguments));
    check_standard_streams(&j, argv[0]);
    const weir_status status = run_job(&j);
    arrays_free(&j.arrays);
    result_files_free(&j.results);
    weir_trace_release(j.trace);
    weir_stream_release(j.stream);
    program_close(&j.program);
    free(j.input_paths);
    return status;
}
