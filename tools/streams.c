/* `weir streams`: XLA's numbering of a module's streams. */
#include "tools/command.h"
#include "tools/program.h"

#include <inttypes.h>

typedef struct row {
    weir_hlo_instruction_info instruction;
    bool is_async;
    uint64_t source;
    uint64_t destination;
} row;

/* Answers WEIR_NOT_FOUND for an instruction without a stream. */
static weir_status describe(const weir_hlo_streams *streams,
                            const weir_hlo_instruction *instruction, row *out)
{
    *out = (row){{sizeof out->instruction}, .is_async = weir_hlo_is_async(instruction)};
    TRY(weir_hlo_instruction_describe(instruction, &out->instruction));
    if (out->is_async)
        return weir_hlo_streams_get_async(streams, instruction, &out->source, &out->destination);
    return weir_hlo_streams_get_sync(streams, instruction, &out->source);
}

static void print_json_row(const row *r, bool is_first)
{
    printf("%s\n    ", is_first ? "" : ",");
    print_json_string(r->instruction.name);
    if (r->is_async)
        printf(": {\"source\": %" PRIu64 ", \"destination\": %" PRIu64 "}", r->source,
               r->destination);
    else
        printf(": {\"stream\": %" PRIu64 "}", r->source);
}

static void print_text_row(const row *r)
{
    char streams[64];
    if (r->is_async)
        snprintf(streams, sizeof streams, "%" PRIu64 " -> %" PRIu64, r->source, r->destination);
    else
        snprintf(streams, sizeof streams, "%" PRIu64, r->source);
    printf("  %-8s %s (%s)\n", streams, r->instruction.name, r->instruction.opcode);
}

static weir_status print_computation(const weir_hlo_streams *streams,
                                     const weir_hlo_computation_info *computation, bool json)
{
    if (json) {
        print_json_string(computation->name);
        printf(": {");
    } else {
        printf("%s\n", computation->name);
    }
    for (size_t i = 0; i < computation->instruction_count; i++) {
        row r;
        TRY(describe(streams, computation->instructions[i], &r));
        if (json)
            print_json_row(&r, i == 0);
        else
            print_text_row(&r);
    }
    if (json)
        printf("\n  }");
    return WEIR_OK;
}

static weir_status print_module(const weir_hlo_module *module, const weir_hlo_streams *streams,
                                bool json)
{
    weir_hlo_module_info info = {sizeof info};
    TRY(weir_hlo_module_describe(module, &info));
    const char *separator = json ? "{\n  " : "";
    for (size_t i = 0; i < info.computation_count; i++) {
        weir_hlo_computation_info computation = {sizeof computation};
        TRY(weir_hlo_computation_describe(info.computations[i], &computation));
        row first; /* A computation's instructions all have streams, or none has. */
        if (describe(streams, computation.instructions[0], &first) == WEIR_NOT_FOUND)
            continue;
        fputs(separator, stdout);
        separator = json ? ",\n  " : "\n";
        TRY(print_computation(streams, &computation, json));
    }
    if (json)
        printf("\n}\n");
    return WEIR_OK;
}

weir_status streams_main(int argc, char **argv)
{
    const char *path = NULL;
    const char *count = NULL;
    bool json = false;
    const argument arguments[] = {
        MODULE_ARGUMENT(&path),
        {"--streams", "N", "take streams 1 to N in turn; by default 4", .value = &count},
        {"--json", NULL, "print one JSON object", .flag = &json},
    };
    parse_arguments(
        argc, argv,
        "Shows the stream that XLA gives each instruction: SOURCE -> DESTINATION if it\n"
        "is asynchronous. What is unreachable, or only fused or applied, has none.",
        arguments, COUNT(arguments));
    const weir_hlo_streams_options options = {
        sizeof options,
        .stream_count = count ? parse_count(argv[0], "--streams", count, INT32_MAX) : 0,
    };
    weir_hlo_module *module = NULL;
    weir_hlo_streams *streams = NULL;
    weir_status status = program_read(path, &module, NULL);
    if (status == WEIR_OK)
        status = weir_hlo_streams_create(module, &options, &streams);
    if (status == WEIR_OK)
        status = print_module(module, streams, json);
    weir_hlo_streams_release(streams);
    weir_hlo_module_release(module);
    return status;
}
