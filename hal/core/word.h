/* A pinned 32-bit word through which the host and queued work signal each other. */
#ifndef WEIR_CORE_WORD_H
#define WEIR_CORE_WORD_H

#include "hal/core/buffer.h"
#include "hal/core/cache.h"

static inline void wr_word_write(const weir_buffer *word, uint32_t value)
{
    wr_happens_before(word->host_address);
    __atomic_store_n((uint32_t *)(void *)word->host_address, value, __ATOMIC_RELEASE);
}

static inline uint32_t wr_word_read(const weir_buffer *word)
{
    const uint32_t value =
        __atomic_load_n((const uint32_t *)(const void *)word->host_address, __ATOMIC_ACQUIRE);
    wr_happens_after(word->host_address);
    return value;
}

static inline weir_backend_memory wr_word_addresses(const weir_buffer *word)
{
    return (weir_backend_memory){word->host_address, word->device_address};
}

/* Gives a word that is 0, as a buffer to release. It locks no stream. */
static inline weir_status wr_word_create(weir_device *device, weir_buffer **out_word)
{
    WR_TRY(wr_cache_allocate_idle(device, WEIR_MEMORY_PINNED, sizeof(uint32_t), out_word));
    wr_word_write(*out_word, 0);
    return WEIR_OK;
}

#endif
