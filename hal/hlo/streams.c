/* XLA's numbering of streams: its ExecutionStreamAssignment, before collectives had their own. */
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/hlo/attribute.h"
#include "hal/hlo/scanner.h"

enum {
    DEFAULT_STREAM_COUNT = 4,
    MAX_TRACE_STEPS = 1024 /* Keeps the search for a start from making the whole quadratic. */
};

#define NO_STREAM UINT64_MAX

/* A synchronous instruction has only a source. */
typedef struct stream_pair {
    uint64_t source;
    uint64_t destination;
} stream_pair;

struct weir_hlo_streams {
    wr_references references;
    weir_hlo_module *module;
    stream_pair *pairs; /* By instruction. */
};

/* How a computation was first reached. */
typedef struct visit {
    const weir_hlo_instruction *caller;
    uint32_t place; /* Among that one's callees. */
    uint64_t stream;
} visit;

typedef struct numbering {
    stream_pair *pairs;
    uint64_t stream_count;
    uint64_t last_stream;
    visit *visits; /* By computation. */
    WR_ARRAY(const weir_hlo_computation *) queue;
} numbering;

static bool continues_async(const weir_hlo_instruction *instruction)
{
    return instruction->opcode == WR_HLO_ASYNC_UPDATE || instruction->opcode == WR_HLO_ASYNC_DONE;
}

bool weir_hlo_is_async(const weir_hlo_instruction *instruction)
{
    return instruction &&
           (instruction->opcode == WR_HLO_COPY_START || instruction->opcode == WR_HLO_ASYNC_START ||
            continues_async(instruction));
}

static uint64_t next_stream(numbering *n)
{
    n->last_stream = n->last_stream % n->stream_count + 1;
    return n->last_stream;
}

static weir_status choose_destination(numbering *n, const weir_hlo_instruction *start,
                                      uint64_t *out_stream)
{
    char *annotation;
    const weir_status status = weir_hlo_attribute_string(
        start, "frontend_attributes", "_xla_stream_annotation", &annotation, NULL);
    if (status == WEIR_NOT_FOUND) {
        *out_stream = next_stream(n);
        return WEIR_OK;
    }
    WR_TRY(status);
    wr_scanner in = wr_scanner_of(annotation);
    int64_t stream = -1;
    wr_scan_accept(&in, '+');
    const bool valid =
        wr_scan_integer(&in, &stream) == WEIR_OK && stream >= 0 && wr_scan_peek(&in) == '\0';
    in = wr_scanner_of(annotation);
    const wr_word shown = wr_scan_word(&in);
    if (!valid)
        (void)wr_hlo_fail(start, WEIR_MALFORMED,
                          "_xla_stream_annotation must be a stream's number, not \"%.*s%s\"",
                          WR_WORD(shown), in.at < in.end ? "..." : "");
    free(annotation);
    *out_stream = (uint64_t)stream;
    return valid ? WEIR_OK : WEIR_MALFORMED;
}

static weir_status queue_callees(numbering *n, const weir_hlo_instruction *caller, uint64_t stream)
{
    for (uint32_t place = 0; place < caller->callee_count; place++) {
        const weir_hlo_computation *callee = caller->callees[place];
        if (n->visits[callee->id].caller)
            continue;
        n->visits[callee->id] = (visit){caller, place, stream};
        WR_TRY(WR_APPEND(&n->queue, callee));
    }
    return WEIR_OK;
}

static weir_status number_computation(numbering *n, const weir_hlo_computation *computation)
{
    const uint64_t stream = n->visits[computation->id].stream;
    for (uint32_t i = 0; i < computation->instruction_count; i++) {
        const weir_hlo_instruction *instruction = computation->instructions[i];
        if (!continues_async(instruction))
            n->pairs[instruction->id].source = stream;
        if (instruction->opcode == WR_HLO_COPY_START)
            n->pairs[instruction->id].destination = next_stream(n);
    }
    for (uint32_t i = 0; i < computation->instruction_count; i++) {
        const weir_hlo_instruction *instruction = computation->instructions[i];
        const wr_hlo_opcode opcode = instruction->opcode;
        if (opcode == WR_HLO_ASYNC_START) {
            uint64_t *destination = &n->pairs[instruction->id].destination;
            WR_TRY(choose_destination(n, instruction, destination));
            WR_TRY(queue_callees(n, instruction, *destination));
        } else if (opcode == WR_HLO_CALL || opcode == WR_HLO_WHILE ||
                   opcode == WR_HLO_CONDITIONAL) {
            WR_TRY(queue_callees(n, instruction, stream));
        }
    }
    return WEIR_OK;
}

/* The tuple elements that have yet to be taken from a value, the first to be taken on top. */
typedef struct tuple_path {
    uint32_t depth;
    int64_t indices[WR_HLO_MAX_TUPLE_DEPTH];
} tuple_path;

static const weir_hlo_instruction *operand_at(const weir_hlo_instruction *user, int64_t index)
{
    return index >= 0 && index < user->operand_count ? user->operands[index] : NULL;
}

/* Where a value, or its part at `path`, comes from; NULL if it is made here. */
static const weir_hlo_instruction *origin_of(const numbering *n, const weir_hlo_instruction *value,
                                             tuple_path *path)
{
    const visit *reached = &n->visits[value->computation->id];
    switch (value->opcode) {
    case WR_HLO_GET_TUPLE_ELEMENT:
        if (path->depth == WR_HLO_MAX_TUPLE_DEPTH ||
            wr_hlo_attribute_integer(value, "index", &path->indices[path->depth++]) != WEIR_OK)
            return NULL;
        return operand_at(value, 0);
    case WR_HLO_TUPLE:
        return path->depth > 0 ? operand_at(value, path->indices[--path->depth]) : NULL;
    case WR_HLO_PARAMETER:
        if (!reached->caller)
            return NULL;
        return operand_at(reached->caller, reached->caller->opcode == WR_HLO_CONDITIONAL
                                               ? reached->place + 1
                                               : value->parameter_number);
    case WR_HLO_WHILE:
    case WR_HLO_CALL:
    case WR_HLO_CONDITIONAL:
        return value->callees[0]->root;
    case WR_HLO_ASYNC_UPDATE:
    case WR_HLO_OPT_BARRIER:
    case WR_HLO_DOMAIN:
    case WR_HLO_COPY:
    case WR_HLO_CUSTOM_CALL: /* Such as Sharding. */
        return operand_at(value, 0);
    default:
        return NULL;
    }
}

/* Follows a pipelined operation back through tuples, loops and calls. */
static const weir_hlo_instruction *find_start(const numbering *n, const weir_hlo_instruction *step)
{
    if (step->start)
        return step->start;
    tuple_path path = {0};
    const weir_hlo_instruction *value = step->operands[0];
    for (unsigned steps = 0; value && steps < MAX_TRACE_STEPS; steps++) {
        if (value->opcode == WR_HLO_ASYNC_START)
            return value;
        value = origin_of(n, value, &path);
    }
    return NULL;
}

static weir_status follow_starts(numbering *n, const weir_hlo_computation *computation)
{
    for (uint32_t i = 0; i < computation->instruction_count; i++) {
        const weir_hlo_instruction *step = computation->instructions[i];
        if (!continues_async(step))
            continue;
        const weir_hlo_instruction *start = find_start(n, step);
        if (!start)
            return wr_hlo_fail(step, WEIR_MALFORMED, "the operand of %s comes from no start",
                               step->opcode_text);
        n->pairs[step->id] = n->pairs[start->id];
    }
    return WEIR_OK;
}

static weir_status number_module(numbering *n, const weir_hlo_module *module)
{
    for (uint32_t id = 0; id < module->instruction_count; id++)
        n->pairs[id] = (stream_pair){NO_STREAM, NO_STREAM};
    WR_TRY(WR_APPEND(&n->queue, module->entry));
    for (size_t i = 0; i < n->queue.count; i++)
        WR_TRY(number_computation(n, n->queue.items[i]));
    for (size_t i = 0; i < n->queue.count; i++)
        WR_TRY(follow_starts(n, n->queue.items[i]));
    return WEIR_OK;
}

weir_status weir_hlo_streams_create(const weir_hlo_module *module,
                                    const weir_hlo_streams_options *options,
                                    weir_hlo_streams **out_streams)
{
    WR_REQUIRE(module);
    WR_REQUIRE(out_streams);
    weir_hlo_streams_options chosen;
    WR_TRY(WR_READ_STRUCT(&chosen, options));
    numbering n = {
        .pairs = wr_allocate(module->instruction_count, sizeof *n.pairs),
        .stream_count = chosen.stream_count ? chosen.stream_count : DEFAULT_STREAM_COUNT,
        .visits = wr_allocate(module->computation_count, sizeof *n.visits),
    };
    weir_hlo_streams *streams = wr_allocate(1, sizeof *streams);
    const weir_status status =
        streams && n.pairs && n.visits ? number_module(&n, module) : WEIR_OUT_OF_MEMORY;
    free(n.visits);
    free(n.queue.items);
    if (status != WEIR_OK) {
        free(n.pairs);
        free(streams);
        return status;
    }
    atomic_init(&streams->references, 1);
    streams->module = weir_hlo_module_retain((weir_hlo_module *)module);
    streams->pairs = n.pairs;
    *out_streams = streams;
    return WEIR_OK;
}

weir_hlo_streams *weir_hlo_streams_retain(weir_hlo_streams *streams)
{
    if (streams)
        wr_reference_add(&streams->references);
    return streams;
}

void weir_hlo_streams_release(weir_hlo_streams *streams)
{
    if (!streams || !wr_reference_drop(&streams->references))
        return;
    weir_hlo_module_release(streams->module);
    free(streams->pairs);
    free(streams);
}

static weir_status look_up(const weir_hlo_streams *streams, const weir_hlo_instruction *instruction,
                           bool as_async, stream_pair *out_pair)
{
    if (instruction->computation->module != streams->module)
        return wr_hlo_fail(instruction, WEIR_INVALID_ARGUMENT, "it belongs to another module");
    if (weir_hlo_is_async(instruction) != as_async)
        return wr_hlo_fail(
            instruction,
            instruction->opcode == WR_HLO_COPY_START ? WEIR_NOT_FOUND : WEIR_INVALID_ARGUMENT,
            "%s is %s", instruction->opcode_text, as_async ? "synchronous" : "asynchronous");
    *out_pair = streams->pairs[instruction->id];
    if (out_pair->source == NO_STREAM)
        return wr_hlo_fail(instruction, WEIR_NOT_FOUND,
                           "it has no stream: its computation is unreachable, or only embedded");
    return WEIR_OK;
}

weir_status weir_hlo_streams_get_sync(const weir_hlo_streams *streams,
                                      const weir_hlo_instruction *instruction, uint64_t *out_stream)
{
    WR_REQUIRE(streams);
    WR_REQUIRE(instruction);
    WR_REQUIRE(out_stream);
    stream_pair pair;
    WR_TRY(look_up(streams, instruction, false, &pair));
    *out_stream = pair.source;
    return WEIR_OK;
}

weir_status weir_hlo_streams_get_async(const weir_hlo_streams *streams,
                                       const weir_hlo_instruction *instruction,
                                       uint64_t *out_source, uint64_t *out_destination)
{
    WR_REQUIRE(streams);
    WR_REQUIRE(instruction);
    WR_REQUIRE(out_source);
    WR_REQUIRE(out_destination);
    stream_pair pair;
    WR_TRY(look_up(streams, instruction, true, &pair));
    *out_source = pair.source;
    *out_destination = pair.destination;
    return WEIR_OK;
}
