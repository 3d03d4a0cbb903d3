/* Describes a thunk: its kind, its children, its arrays and the bytes that it uses. */
#include "hal/base/error.h"
#include "hal/base/options.h"
#include "hal/plan/footprint.h"
#include "hal/plan/index/analysis.h"

const char *wr_thunk_kind_name(weir_thunk_kind kind)
{
    static const char *const names[] = {
        [WEIR_THUNK_SEQUENCE] = "sequence",
        [WEIR_THUNK_WHILE] = "loop",
        [WEIR_THUNK_CONDITIONAL] = "conditional",
        [WEIR_THUNK_COPY] = "copy",
        [WEIR_THUNK_DYNAMIC_MEMCPY] = "dynamic memcpy",
        [WEIR_THUNK_STRIDED_COPY] = "strided copy",
        [WEIR_THUNK_INDEXED_COPY] = "indexed copy",
        [WEIR_THUNK_FILL] = "fill",
        [WEIR_THUNK_STORE] = "store",
        [WEIR_THUNK_LAUNCH] = "launch",
        [WEIR_THUNK_FOREIGN_CALL] = "foreign call",
        [WEIR_THUNK_HOST_CALLBACK] = "host callback",
        [WEIR_THUNK_ASYNC_START] = "async start",
        [WEIR_THUNK_ASYNC_DONE] = "async done",
    };
    return names[kind];
}

weir_status wr_fail_in_thunk(weir_status status, const weir_thunk *thunk)
{
    const char *name = *thunk->annotation ? thunk->annotation : wr_thunk_kind_name(thunk->kind);
    return wr_fail_in(status, "thunk %lld (%.200s)", (long long)thunk->id, name);
}

weir_status weir_thunk_describe(const weir_thunk *thunk, weir_thunk_info *out_info)
{
    WR_REQUIRE(thunk);
    WR_REQUIRE(out_info);
    weir_thunk_info info = {
        .annotation = thunk->annotation,
        .id = thunk->id,
        .kind = thunk->kind,
        .stream = thunk->stream,
        .child_count = thunk->child_count,
    };
    if (wr_thunk_is_move(thunk))
        info.size = (size_t)wr_slice_size(wr_plan_slice(thunk->plan, thunk->move.dst));
    return WR_WRITE_STRUCT(out_info, &info);
}

const weir_thunk *weir_thunk_child(const weir_thunk *thunk, size_t index)
{
    return thunk && index < thunk->child_count ? thunk->children[index] : NULL;
}

static weir_shaped_slice shaped_slice(const weir_plan *plan, uint32_t array)
{
    const wr_slice *slice = wr_plan_slice(plan, array);
    return (weir_shaped_slice){slice->buffer, (size_t)slice->offset, (size_t)wr_slice_size(slice),
                               wr_slice_shape(slice)};
}

weir_status weir_thunk_source(const weir_thunk *thunk, weir_shaped_slice *out_slice)
{
    WR_REQUIRE(thunk);
    WR_REQUIRE(out_slice);
    if (!wr_thunk_is_copy(thunk))
        return wr_fail(WEIR_INVALID_ARGUMENT, "this %s has no source",
                       wr_thunk_kind_name(thunk->kind));
    *out_slice = shaped_slice(thunk->plan, thunk->move.src_array);
    return WEIR_OK;
}

weir_status weir_thunk_destination(const weir_thunk *thunk, weir_shaped_slice *out_slice)
{
    WR_REQUIRE(thunk);
    WR_REQUIRE(out_slice);
    if (!wr_thunk_is_move(thunk))
        return wr_fail(WEIR_INVALID_ARGUMENT, "this %s has no destination",
                       wr_thunk_kind_name(thunk->kind));
    *out_slice = shaped_slice(thunk->plan, thunk->move.dst_array);
    return WEIR_OK;
}

typedef struct use_list {
    const weir_plan *plan;
    WR_ARRAY(weir_thunk_use) uses;
} use_list;

static weir_status add_use(use_list *list, uint32_t number, weir_access access)
{
    if (number == 0)
        return WEIR_OK;
    const wr_slice *slice = wr_plan_slice(list->plan, number);
    const wr_region reach = wr_slice_reach(list->plan, slice);
    return WR_APPEND(&list->uses,
                     (weir_thunk_use){slice->buffer, access, wr_region_view(&reach, NULL)});
}

static weir_status add_load(void *list, const wr_node *load)
{
    return add_use(list, (uint32_t)load->value, WEIR_READ);
}

static weir_status add_loads(void *context, const wr_index *roots, size_t count)
{
    use_list *list = context;
    return wr_index_visit(&list->plan->indices, roots, count, true, add_load, list);
}

/* Adds the slices that a thunk and all below it touch, in order, loads included. */
static weir_status add_uses(use_list *list, const weir_thunk *thunk)
{
    WR_TRY(wr_thunk_visit_indices(thunk, add_loads, list));
    if (wr_thunk_is_move(thunk)) {
        WR_TRY(add_use(list, thunk->move.src, WEIR_READ));
        WR_TRY(add_use(list, thunk->move.dst, WEIR_WRITE));
    }
    for (size_t i = 0; wr_thunk_is_call(thunk) && i < thunk->call->operand_count; i++)
        WR_TRY(add_use(list, thunk->call->operands[i].slice.id, thunk->call->operands[i].access));
    for (size_t i = 0; i < thunk->child_count; i++)
        WR_TRY(add_uses(list, thunk->children[i]));
    return WEIR_OK;
}

weir_status weir_thunk_uses(const weir_thunk *thunk, weir_thunk_use **out_uses, size_t *out_count)
{
    WR_REQUIRE(thunk);
    WR_REQUIRE(out_uses);
    WR_REQUIRE(out_count);
    use_list list = {thunk->plan};
    const weir_status status = add_uses(&list, thunk);
    if (status != WEIR_OK) {
        free(list.uses.items);
        return status;
    }
    *out_uses = list.uses.items;
    *out_count = list.uses.count;
    return WEIR_OK;
}
