#include "hal/base/map.h"

#include "hal/base/error.h"
#include "hal/base/memory.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 16
};

typedef struct wr_map_bucket {
    uint64_t key;
    uint64_t stored; /* The value plus one, so that zeroed memory is empty. */
} bucket;

static bucket *probe(const wr_map *map, uint64_t key, size_t step)
{
    return &map->buckets[(wr_hash_word(0, key) + step) & (map->capacity - 1)];
}

static bucket *find(const wr_map *map, uint64_t key, size_t *cursor)
{
    while (map->count > 0) {
        bucket *candidate = probe(map, key, *cursor);
        if (candidate->stored == 0)
            break;
        ++*cursor;
        if (candidate->key == key)
            return candidate;
    }
    return NULL;
}

static void insert(wr_map *map, bucket entry)
{
    size_t step = 0;
    while (probe(map, entry.key, step)->stored != 0)
        step++;
    *probe(map, entry.key, step) = entry;
    map->count++;
}

static weir_status grow(wr_map *map)
{
    wr_map grown = {.capacity = map->capacity ? map->capacity * 2 : FIRST_CAPACITY};
    grown.buckets = wr_allocate(grown.capacity, sizeof *grown.buckets);
    if (!grown.buckets)
        return WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < map->capacity; i++)
        if (map->buckets[i].stored != 0)
            insert(&grown, map->buckets[i]);
    free(map->buckets);
    *map = grown;
    return WEIR_OK;
}

weir_status wr_map_add(wr_map *map, uint64_t key, uint64_t value)
{
    if (map->count >= map->capacity / 2)
        WR_TRY(grow(map));
    insert(map, (bucket){key, value + 1});
    return WEIR_OK;
}

weir_status wr_map_set(wr_map *map, uint64_t key, uint64_t value)
{
    size_t cursor = 0;
    bucket *found = find(map, key, &cursor);
    if (!found)
        return wr_map_add(map, key, value);
    found->stored = value + 1;
    return WEIR_OK;
}

uint64_t wr_map_next(const wr_map *map, uint64_t key, size_t *cursor)
{
    const bucket *found = find(map, key, cursor);
    return found ? found->stored - 1 : WR_MAP_NONE;
}

uint64_t wr_map_get(const wr_map *map, uint64_t key)
{
    size_t cursor = 0;
    return wr_map_next(map, key, &cursor);
}

void wr_map_prefetch(const wr_map *map, uint64_t key)
{
    if (map->capacity > 0)
        __builtin_prefetch(probe(map, key, 0));
}

void wr_map_remove(wr_map *map, uint64_t key)
{
    size_t cursor = 0;
    bucket *found = find(map, key, &cursor);
    if (!found)
        return;
    found->stored = 0;
    map->count--;
    /* The gap would hide the entries that follow it, so they are inserted again. */
    for (bucket *next; (next = probe(map, key, cursor++))->stored != 0;) {
        const bucket moved = *next;
        next->stored = 0;
        map->count--;
        insert(map, moved);
    }
}

void wr_map_free(wr_map *map)
{
    free(map->buckets);
    *map = (wr_map){0};
}

uint64_t wr_hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    const unsigned char *next = bytes;
    uint64_t word;
    hash = wr_hash_word(hash, size);
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = wr_hash_word(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *next++;
    return wr_hash_word(hash, word);
}
