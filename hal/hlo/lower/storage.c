/* Declares the plan's buffers. */
#include "hal/hlo/lower/storage.h"

#include "hal/base/text.h"
#include "hal/hlo/lower/lazy.h"
#include "hal/tensor/view.h"

#include <inttypes.h>
#include <string.h>

enum {
    HOST_MEMORY_SPACE = 5,
    MAX_NAME_LENGTH = 256
};

wr_placement wr_placement_of(const weir_hlo_shape *shape, bool pinned)
{
    pinned |= shape->memory_space == HOST_MEMORY_SPACE;
    return (wr_placement){pinned ? WEIR_MEMORY_PINNED : WEIR_MEMORY_DEVICE, shape->minor_to_major};
}

static void axis_order(wr_placement placement, uint32_t rank, uint32_t *out_order)
{
    for (uint32_t i = 0; i < rank; i++)
        out_order[i] =
            placement.minor_to_major ? (uint32_t)placement.minor_to_major[i] : rank - 1 - i;
}

void wr_placement_strides(wr_placement placement, weir_type type, uint32_t rank,
                          const int64_t *dimensions, int64_t *out_strides)
{
    uint32_t order[WEIR_MAX_RANK];
    axis_order(placement, rank, order);
    wr_dense_strides(weir_type_size(type), rank, dimensions, order, out_strides);
}

/* Buffers with one name are told apart as NAME, NAME#2 and so on. The caller frees the result. */
static char *unique_name(wr_lowering *l, const char *name)
{
    const uint64_t before = wr_map_get(&l->names, (uintptr_t)name);
    const uint64_t number = before == WR_MAP_NONE ? 1 : before + 1;
    wr_text text = {0};
    char *unique = NULL;
    wr_text_format(&text, "%.*s", MAX_NAME_LENGTH, name);
    if (number > 1)
        wr_text_format(&text, "#%" PRIu64, number);
    wr_lowering_note(l, wr_text_finish(&text, &unique, NULL));
    wr_lowering_note(l, wr_map_set(&l->names, (uintptr_t)name, number));
    return unique;
}

static void declare(wr_lowering *l, wr_storage *storage, const weir_shape *shape,
                    wr_placement placement)
{
    uint32_t order[WEIR_MAX_RANK];
    axis_order(placement, shape->rank, order);
    const weir_plan_buffer_options options = {.struct_size = sizeof options,
                                              .minor_to_major = order,
                                              .data = storage->bytes,
                                              .memory = placement.memory};
    char *name = unique_name(l, storage->name);
    weir_builder_buffer(l->builder, name, storage->role, shape, &options);
    free(name);
    storage->declared = true;
    storage->buffer = (uint32_t)l->storages.count;
    wr_lowering_note(l, WR_APPEND(&l->storages, storage));
}

static wr_lazy *create(wr_lowering *l, const wr_storage *description, uint32_t rank,
                       const int64_t *dimensions, wr_placement placement)
{
    const uint32_t element_size = weir_type_size(description->type);
    wr_storage *storage = wr_lowering_allocate(l, 1, sizeof *storage);
    if (!storage || !wr_lowering_note(l, wr_dimensions_check(element_size, rank, dimensions)))
        return l->nothing;
    *storage = *description;
    storage->memory = placement.memory;
    storage->size = wr_element_count(rank, dimensions) * element_size;

    wr_strided whole = {.storage = storage};
    int64_t strides[WEIR_MAX_RANK];
    wr_placement_strides(placement, storage->type, rank, dimensions, strides);
    whole.strides = strides;
    return wr_lazy_view(l, storage->type, rank, dimensions, &whole);
}

wr_lazy *wr_storage_create(wr_lowering *l, const char *name, weir_role role, weir_type type,
                           uint32_t rank, const int64_t *dimensions, wr_placement placement)
{
    const wr_storage description = {.role = role,
                                    .owner = role == WEIR_ROLE_INPUT ? NULL : l->scope,
                                    .probe_only = l->probing,
                                    .name = name,
                                    .type = type};
    wr_lazy *view = create(l, &description, rank, dimensions, placement);
    if (view->kind == WR_LAZY_VIEW && !l->probing) {
        weir_shape shape = {.type = type, .rank = rank};
        memcpy(shape.dimensions, view->dimensions, rank * sizeof *dimensions);
        declare(l, view->view.storage, &shape, placement);
    }
    return view;
}

wr_lazy *wr_storage_scratch(wr_lowering *l, const wr_lazy *like, wr_placement placement)
{
    return wr_storage_create(l, l->site.instruction->name, WEIR_ROLE_SCRATCH, like->type,
                             like->rank, like->dimensions, placement);
}

wr_lazy *wr_storage_for(wr_lowering *l, const weir_hlo_shape *shape)
{
    if (shape->kind != WEIR_HLO_ARRAY)
        return l->nothing;
    return wr_storage_create(l, l->site.instruction->name, WEIR_ROLE_SCRATCH, shape->type,
                             shape->rank, shape->dimensions, wr_placement_of(shape, false));
}

wr_lazy *wr_storage_constant(wr_lowering *l, weir_type type, uint32_t rank,
                             const int64_t *dimensions, const void *bytes)
{
    const wr_storage description = {.role = WEIR_ROLE_CONSTANT,
                                    .name = l->site.instruction->name,
                                    .type = type,
                                    .bytes = bytes};
    return create(l, &description, rank, dimensions, (wr_placement){0});
}

wr_lazy *wr_storage_zero(wr_lowering *l, weir_type type)
{
    static const unsigned char zero[WR_MAX_ELEMENT_SIZE];
    return wr_storage_constant(l, type, 0, NULL, zero);
}

uint32_t wr_storage_buffer(wr_lowering *l, wr_storage *storage)
{
    if (!storage->declared) {
        const weir_shape shape = {
            storage->type, 1, {storage->size / weir_type_size(storage->type)}};
        declare(l, storage, &shape, (wr_placement){0});
    }
    return storage->buffer;
}

wr_storage *wr_storage_behind(const wr_lazy *lazy)
{
    if (!wr_lazy_is_whole(lazy))
        return NULL;
    return lazy->view.storage->probe_only ? lazy->view.storage->origin : lazy->view.storage;
}
