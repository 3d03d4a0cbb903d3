/* Joins callers to their callees, and checks the graph that they form. */
#include "hal/base/arithmetic.h"
#include "hal/hlo/read/reader.h"

/* A computation's height is the length of the longest chain of calls that it begins, or one of: */
enum {
    UNVISITED = 0,
    ON_PATH = WR_HLO_MAX_CALL_DEPTH + 1
};

const weir_hlo_computation *wr_read_find_computation(const wr_reader *reader, wr_word name)
{
    const uint64_t hash = wr_hash_bytes(0, name.text, name.length);
    size_t cursor = 0;
    for (uint64_t at; (at = wr_map_next(&reader->computation_names, hash, &cursor)) != WR_MAP_NONE;)
        if (wr_word_is(name, reader->written.items[at]->name))
            return reader->written.items[at];
    return NULL;
}

static weir_status list_computations(wr_reader *r)
{
    weir_hlo_module *module = r->module;
    module->written_count = (uint32_t)r->written.count;
    for (size_t i = 0; i < r->hidden.count; i++)
        WR_TRY(WR_APPEND(&r->written, r->hidden.items[i]));
    module->computation_count = (uint32_t)r->written.count;
    for (uint32_t id = 0; id < module->computation_count; id++)
        r->written.items[id]->id = id;
    module->computations = WR_READ_POP(r, &r->written, 0);
    return module->computations ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

static weir_status measure(wr_reader *r, const weir_hlo_computation *computation, uint32_t depth,
                           uint32_t *heights);

/* `depth` counts the computations on the path, the caller's included. */
static weir_status follow(wr_reader *r, const weir_hlo_instruction *caller,
                          const weir_hlo_computation *callee, uint32_t depth, uint32_t *heights)
{
    if (callee == caller->computation)
        return wr_read_fail_at(r, caller->line, WEIR_MALFORMED,
                               "computation %.200s calls itself; HLO has no recursion",
                               callee->name);
    if (heights[callee->id] == ON_PATH)
        return wr_read_fail_at(
            r, caller->line, WEIR_MALFORMED,
            "computation %.200s calls itself, in a cycle through %.200s; HLO has "
            "no recursion",
            callee->name, caller->computation->name);
    if (depth + WR_MAX(heights[callee->id], 1) > WR_HLO_MAX_CALL_DEPTH)
        return wr_read_fail_at(r, caller->line, WEIR_LIMIT_EXCEEDED,
                               "calls are nested more than %d deep", WR_HLO_MAX_CALL_DEPTH);
    return measure(r, callee, depth + 1, heights);
}

static weir_status measure(wr_reader *r, const weir_hlo_computation *computation, uint32_t depth,
                           uint32_t *heights)
{
    if (heights[computation->id] != UNVISITED)
        return WEIR_OK;
    heights[computation->id] = ON_PATH;
    uint32_t below = 0;
    for (uint32_t i = 0; i < computation->instruction_count; i++) {
        const weir_hlo_instruction *caller = computation->instructions[i];
        for (uint32_t k = 0; k < caller->callee_count; k++) {
            WR_TRY(follow(r, caller, caller->callees[k], depth, heights));
            below = WR_MAX(below, heights[caller->callees[k]->id]);
        }
    }
    heights[computation->id] = below + 1;
    return WEIR_OK;
}

weir_status wr_read_link(wr_reader *reader)
{
    for (size_t i = 0; i < reader->calls.count; i++) {
        const wr_call *call = &reader->calls.items[i];
        *call->result = call->callee ? call->callee : wr_read_find_computation(reader, call->name);
        if (!*call->result)
            return wr_read_fail_at(reader, call->caller->line, WEIR_MALFORMED,
                                   "%.200s calls computation %.*s, which is not defined",
                                   call->caller->name, WR_WORD(call->name));
    }
    WR_TRY(list_computations(reader));
    const weir_hlo_module *module = reader->module;
    uint32_t *heights = wr_allocate(module->computation_count, sizeof *heights);
    weir_status status = heights ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    for (uint32_t id = 0; status == WEIR_OK && id < module->computation_count; id++)
        status = measure(reader, module->computations[id], 1, heights);
    free(heights);
    return status;
}
