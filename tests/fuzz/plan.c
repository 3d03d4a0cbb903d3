/* The plan loader. An input is a Plan message; the envelope and its checksum are made to fit. */
#include "hal/base/memory.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/messages.h"
#include "tests/fuzz/target.h"

#include <weir/wire.h>

typedef struct site {
    const wr_pb_schema *schema;
    void *message;
} site;

typedef struct mutation {
    rng *random;
    wr_arena arena;
    WR_ARRAY(site) sites; /* Every message of the plan. */
} mutation;

static bool run(const uint8_t *bytes, size_t size)
{
    weir_plan *plan = NULL;
    if (weir_plan_recognize(bytes, size) && accepted(weir_plan_decode(bytes, size, &plan)))
        weir_plan_release(plan);
    if (!accepted(plan_from_message(bytes, size, &plan)))
        return false;
    exercise(plan, false);
    weir_plan_release(plan);
    return true;
}

static void note_site(void *user, const wr_pb_schema *schema, void *message)
{
    mutation *change = user;
    CHECK_OK(WR_APPEND(&change->sites, (site){schema, message}));
}

/* A copy of one of the plan's messages of this kind, or else an empty one. */
static void *borrow_message(mutation *change, const wr_pb_schema *schema)
{
    const size_t count = change->sites.count;
    void *copy = wr_arena_allocate(&change->arena, 1, schema->size);
    CHECK(copy);
    for (size_t i = 0, start = rng_below(change->random, count); i < count; i++) {
        const site *found = &change->sites.items[(start + i) % count];
        void *bytes;
        size_t size;
        if (found->schema != schema)
            continue;
        CHECK_OK(wr_pb_encode(schema, found->message, &bytes, &size));
        const void *kept = wr_arena_duplicate(&change->arena, bytes, size, 1);
        free(bytes);
        CHECK_OK(wr_pb_decode(schema, kept, size, &change->arena, copy));
        break;
    }
    return copy;
}

static void mutate_integers(mutation *change, wr_pb_integers *list)
{
    rng *random = change->random;
    if (list->count == 0 || rng_chance(random, 10))
        CHECK_OK(wr_pb_append_integer(&change->arena, list, 1));
    int64_t *item = (int64_t *)&list->items[rng_below(random, list->count)];
    if (rng_chance(random, 10))
        *item = list->items[--list->count];
    else
        *item = mutate_number(random, *item);
}

/* Adds a message, swaps two, or removes one. */
static void mutate_list(mutation *change, const wr_pb_schema *schema, wr_pb_messages *list)
{
    rng *random = change->random;
    const bool adds = list->count == 0 || rng_chance(random, 50);
    if (adds) {
        void *added = borrow_message(change, schema);
        CHECK(wr_pb_append_message(&change->arena, list, 1));
        list->items[list->count - 1] = added;
    }
    void **one = &list->items[rng_below(random, list->count)];
    void *last = list->items[list->count - 1];
    list->items[list->count - 1] = *one;
    *one = last;
    list->count -= !adds && rng_chance(random, 50);
}

static void mutate_field(mutation *change, const wr_pb_field *field, void *member)
{
    rng *random = change->random;
    wr_pb_optional *optional = member;
    wr_pb_bytes *bytes = member;
    switch (field->kind) {
    case WR_PB_INTEGER:
        *(int64_t *)member = mutate_number(random, *(int64_t *)member);
        break;
    case WR_PB_OPTIONAL:
        *optional =
            (wr_pb_optional){rng_chance(random, 90), mutate_number(random, optional->value)};
        break;
    case WR_PB_INTEGERS:
        mutate_integers(change, member);
        break;
    case WR_PB_BYTES:
        *bytes = (wr_pb_bytes){"0123456789abcdef", (size_t)1 << rng_below(random, 6) >> 1};
        break;
    case WR_PB_MESSAGE:
        *(void **)member = rng_chance(random, 90) ? borrow_message(change, field->message) : NULL;
        break;
    case WR_PB_MESSAGES:
        mutate_list(change, field->message, member);
        break;
    case WR_PB_CHOICE:
        *(wr_pb_choice *)member =
            (wr_pb_choice){field->number, borrow_message(change, field->message)};
        break;
    }
}

static size_t mutate(rng *random, uint8_t *bytes, size_t size, size_t capacity)
{
    mutation change = {random};
    wr_pb_plan message = {0};
    void *changed = NULL;
    size_t new_size = 0;
    if (wr_pb_decode(&wr_pb_plan_schema, bytes, size, &change.arena, &message) == WEIR_OK) {
        visit_messages(&wr_pb_plan_schema, &message, note_site, &change);
        const site at = change.sites.items[rng_below(random, change.sites.count)];
        const wr_pb_field *field = &at.schema->fields[rng_below(random, at.schema->field_count)];
        mutate_field(&change, field, (char *)at.message + field->offset);
        CHECK_OK(wr_pb_encode(&wr_pb_plan_schema, &message, &changed, &new_size));
    }
    const bool kept = changed && new_size <= capacity;
    if (kept)
        memcpy(bytes, changed, new_size);
    free(changed);
    free(change.sites.items);
    wr_arena_free(&change.arena);
    return kept ? new_size : 0;
}

const target plan_target = {"plan", run, mutate};
