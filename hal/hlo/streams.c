/* XLA's numbering of streams: its ExecutionStreamAssignment, before collectives had their own. */
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/hlo/attribute.h"
#include "hal/hlo/scanner.h"

enum {
    DEFAULT_STREAM_COUNT = 4,
    MAX_TRACE_STEPS = 1024 /* Keeps the search for a start from making the whole quadratic. */
};

/* The streams of an asynchronous instruction. */
typedef struct stream_pair {
    uint64_t source;
    uint64_t destination;
} stream_pair;

/* How a computation was first reached. All its synchronous instructions have its stream. */
typedef struct visit {
    bool reached;
    uint32_t position; /* Among the caller's callees. */
    const weir_hlo_instruction *caller;
    uint64_t stream;
} visit;

struct weir_hlo_streams {
    wr_references references;
    weir_hlo_module *module;
    visit *visits;      /* By computation. */
    stream_pair *pairs; /* By instruction. */
};

/* A large module does not fit a cache, so only one pass goes over it. It lists the few instructions
 * that need another look. */
typedef struct stream_numbering {
    weir_hlo_streams *streams;
    uint64_t stream_count;
    uint64_t last_stream;
    WR_ARRAY(const weir_hlo_computation *) queue;
    WR_ARRAY(const weir_hlo_instruction *) callers; /* Of the current computation. */
    WR_ARRAY(const weir_hlo_instruction *) continuations;
} stream_numbering;

bool weir_hlo_is_async(const weir_hlo_instruction *instruction)
{
    return instruction &&
           (instruction->opcode == WR_HLO_COPY_START || instruction->opcode == WR_HLO_ASYNC_START ||
            instruction->opcode == WR_HLO_ASYNC_UPDATE || instruction->opcode == WR_HLO_ASYNC_DONE);
}

static uint64_t next_stream(stream_numbering *n)
{
    n->last_stream = n->last_stream % n->stream_count + 1;
    return n->last_stream;
}

static weir_status choose_destination(stream_numbering *n, const weir_hlo_instruction *start,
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

static weir_status queue_callees(stream_numbering *n, const weir_hlo_instruction *caller,
                                 uint64_t stream)
{
    for (uint32_t position = 0; position < caller->callee_count; position++) {
        const weir_hlo_computation *callee = caller->callees[position];
        visit *first = &n->streams->visits[callee->id];
        if (first->reached)
            continue;
        *first = (visit){true, position, caller, stream};
        WR_TRY(WR_APPEND(&n->queue, callee));
    }
    return WEIR_OK;
}

static weir_status number_instruction(stream_numbering *n, const weir_hlo_instruction *instruction,
                                      uint64_t stream)
{
    switch (instruction->opcode) {
    case WR_HLO_CALL:
    case WR_HLO_WHILE:
    case WR_HLO_CONDITIONAL:
    case WR_HLO_ASYNC_START:
        return WR_APPEND(&n->callers, instruction);
    case WR_HLO_ASYNC_UPDATE:
    case WR_HLO_ASYNC_DONE:
        return WR_APPEND(&n->continuations, instruction);
    case WR_HLO_COPY_START:
        n->streams->pairs[instruction->id] = (stream_pair){stream, next_stream(n)};
        return WEIR_OK;
    default:
        return WEIR_OK;
    }
}

/* As in XLA, a computation's copies all get their streams before its other starts do. */
static weir_status number_computation(stream_numbering *n, const weir_hlo_computation *computation)
{
    const visit *reached = &n->streams->visits[computation->id];
    n->callers.count = 0;
    for (uint32_t i = 0; i < computation->instruction_count; i++)
        WR_TRY(number_instruction(n, computation->instructions[i], reached->stream));

    for (size_t i = 0; i < n->callers.count; i++) {
        const weir_hlo_instruction *caller = n->callers.items[i];
        uint64_t stream = reached->stream;
        if (caller->opcode == WR_HLO_ASYNC_START) {
            WR_TRY(choose_destination(n, caller, &stream));
            n->streams->pairs[caller->id] = (stream_pair){reached->stream, stream};
        }
        WR_TRY(queue_callees(n, caller, stream));
    }
    return WEIR_OK;
}

/* The tuple elements that have yet to be taken from a value, the first to be taken on top. */
typedef struct tuple_path {
    uint32_t depth;
    int64_t parts[WR_HLO_MAX_TUPLE_DEPTH];
} tuple_path;

static const weir_hlo_instruction *operand_at(const weir_hlo_instruction *user, int64_t part)
{
    return part >= 0 && part < user->operand_count ? user->operands[part] : NULL;
}

/* Where a value, or its part at `path`, comes from; NULL if it is made here. */
static const weir_hlo_instruction *origin_of(const stream_numbering *n,
                                             const weir_hlo_instruction *value, tuple_path *path)
{
    const visit *reached = &n->streams->visits[value->computation->id];
    switch (value->opcode) {
    case WR_HLO_GET_TUPLE_ELEMENT:
        if (path->depth == WR_HLO_MAX_TUPLE_DEPTH ||
            wr_hlo_attribute_integer(value, "index", &path->parts[path->depth++]) != WEIR_OK)
            return NULL;
        return operand_at(value, 0);
    case WR_HLO_TUPLE:
        return path->depth > 0 ? operand_at(value, path->parts[--path->depth]) : NULL;
    case WR_HLO_PARAMETER:
        if (!reached->caller)
            return NULL;
        return operand_at(reached->caller, reached->caller->opcode == WR_HLO_CONDITIONAL
                                               ? reached->position + 1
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
static const weir_hlo_instruction *find_start(const stream_numbering *n,
                                              const weir_hlo_instruction *step)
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

static weir_status follow_start(const stream_numbering *n, const weir_hlo_instruction *step)
{
    const weir_hlo_instruction *start = find_start(n, step);
    if (!start)
        return wr_hlo_fail(step, WEIR_MALFORMED, "the operand of %s comes from no start",
                           step->opcode_text);
    n->streams->pairs[step->id] = n->streams->pairs[start->id];
    return WEIR_OK;
}

static weir_status number_module(stream_numbering *n, const weir_hlo_module *module)
{
    n->streams->visits = wr_allocate(module->computation_count, sizeof(visit));
    n->streams->pairs = wr_allocate(module->instruction_count, sizeof(stream_pair));
    if (!n->streams->visits || !n->streams->pairs)
        return WEIR_OUT_OF_MEMORY;
    n->streams->visits[module->entry->id].reached = true;
    WR_TRY(WR_APPEND(&n->queue, module->entry));
    for (size_t i = 0; i < n->queue.count; i++)
        WR_TRY(number_computation(n, n->queue.items[i]));
    for (size_t i = 0; i < n->continuations.count; i++)
        WR_TRY(follow_start(n, n->continuations.items[i]));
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
    weir_hlo_streams *streams = wr_allocate(1, sizeof *streams);
    if (!streams)
        return WEIR_OUT_OF_MEMORY;
    atomic_init(&streams->references, 1);
    streams->module = weir_hlo_module_retain((weir_hlo_module *)module);
    stream_numbering n = {streams,
                          chosen.stream_count ? chosen.stream_count : DEFAULT_STREAM_COUNT};
    const weir_status status = number_module(&n, module);
    free(n.queue.items);
    free(n.callers.items);
    free(n.continuations.items);
    if (status == WEIR_OK)
        *out_streams = streams;
    else
        weir_hlo_streams_release(streams);
    return status;
}

weir_hlo_streams *weir_hlo_streams_retain(weir_hlo_streams *streams)
{
    return WR_RETAIN(streams);
}

void weir_hlo_streams_release(weir_hlo_streams *streams)
{
    if (!streams || !wr_reference_drop(&streams->references))
        return;
    weir_hlo_module_release(streams->module);
    free(streams->visits);
    free(streams->pairs);
    free(streams);
}

static weir_status check_numbered(const weir_hlo_streams *streams,
                                  const weir_hlo_instruction *instruction, bool as_async)
{
    if (instruction->computation->module != streams->module)
        return wr_hlo_fail(instruction, WEIR_INVALID_ARGUMENT, "it belongs to another module");
    if (weir_hlo_is_async(instruction) != as_async)
        return wr_hlo_fail(
            instruction,
            instruction->opcode == WR_HLO_COPY_START ? WEIR_NOT_FOUND : WEIR_INVALID_ARGUMENT,
            "%s is %s", instruction->opcode_text, as_async ? "synchronous" : "asynchronous");
    if (!streams->visits[instruction->computation->id].reached)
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
    WR_TRY(check_numbered(streams, instruction, false));
    *out_stream = streams->visits[instruction->computation->id].stream;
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
    WR_TRY(check_numbered(streams, instruction, true));
    const stream_pair *pair = &streams->pairs[instruction->id];
    *out_source = pair->source;
    *out_destination = pair->destination;
    return WEIR_OK;
}
