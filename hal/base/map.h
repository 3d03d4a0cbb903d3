/*
 * A hash table from 64-bit keys to 64-bit values. A key may be added more than once, so a table of
 * strings or structs uses their hash as the key and compares the candidates itself.
 */
#ifndef WEIR_BASE_MAP_H
#define WEIR_BASE_MAP_H

#include <weir/status.h>

/* The one value that cannot be stored. */
#define WR_MAP_NONE UINT64_MAX

/* Zero is an empty map. */
typedef struct wr_map {
    struct wr_map_bucket *buckets;
    size_t capacity; /* A power of two, or 0. */
    size_t count;
} wr_map;

/* Adds an entry, beside any others with this key. */
weir_status wr_map_add(wr_map *map, uint64_t key, uint64_t value);

/* Replaces the first value of a key, or adds it. */
weir_status wr_map_set(wr_map *map, uint64_t key, uint64_t value);

/* The first value of a key, or WR_MAP_NONE. */
uint64_t wr_map_get(const wr_map *map, uint64_t key);

/* The values of a key, one a call, then WR_MAP_NONE. `*cursor` starts at 0. */
uint64_t wr_map_next(const wr_map *map, uint64_t key, size_t *cursor);

/* Starts fetching the bucket of a key, for a call that will come a while later. */
void wr_map_prefetch(const wr_map *map, uint64_t key);

/* Removes the first value of a key, if it has one. */
void wr_map_remove(wr_map *map, uint64_t key);

/* Frees the entries, and leaves the map empty. */
void wr_map_free(wr_map *map);

/* Mixes one more word into a hash. */
static inline uint64_t wr_hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 32;
}

uint64_t wr_hash_bytes(uint64_t hash, const void *bytes, size_t size);

#endif
