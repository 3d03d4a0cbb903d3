/* Writes and checks the content of buffers, on all processors. */
#include "tools/bench/data.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum {
    BLOCK_SIZE = 16 * KIB, /* Generated at once, and still in the cache when it is compared. */
    MAX_THREADS = 32
};

#define NO_MISMATCH SIZE_MAX

/* A range of content in host memory, and one thread's work. */
typedef struct share {
    const content *wanted;
    uint8_t *bytes;
    size_t offset, size;
    size_t mismatch; /* The first, as an offset into the content. */
} share;

size_t random_below(uint64_t *seed, size_t limit)
{
    return (size_t)(random_word((*seed)++) % limit);
}

void random_order(uint64_t *seed, size_t *out, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = random_below(seed, i + 1);
        out[i] = other < i ? out[other] : i;
        out[other] = i;
    }
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

void generate_random(const void *unused, size_t offset, size_t size, uint8_t *out)
{
    (void)unused;
    for (size_t done = 0; done < size;) {
        const uint64_t word = random_word((offset + done) / sizeof word);
        const size_t first = (offset + done) % sizeof word;
        const size_t count = smaller(sizeof word - first, size - done);
        if (count == sizeof word)
            memcpy(out + done, &word, sizeof word);
        else
            memcpy(out + done, (const uint8_t *)&word + first, count);
        done += count;
    }
}

void generate_pieces(const void *map, size_t offset, size_t size, uint8_t *out)
{
    const piece_map *pieces = map;
    for (size_t done = 0; done < size;) {
        const size_t origin = pieces->origins[(offset + done) / pieces->piece_size];
        const size_t first = (offset + done) % pieces->piece_size;
        const size_t count = smaller(pieces->piece_size - first, size - done);
        if (origin == UNTOUCHED)
            memset(out + done, POISON, count);
        else
            generate_random(NULL, origin * pieces->piece_size + first, count, out + done);
        done += count;
    }
}

static void *write_share(void *given)
{
    const share *s = given;
    s->wanted->generate(s->wanted->context, s->offset, s->size, s->bytes);
    return NULL;
}

static void *check_share(void *given)
{
    share *s = given;
    uint8_t right[BLOCK_SIZE];
    for (size_t done = 0; done < s->size; done += BLOCK_SIZE) {
        const size_t count = smaller(BLOCK_SIZE, s->size - done);
        s->wanted->generate(s->wanted->context, s->offset + done, count, right);
        if (memcmp(right, s->bytes + done, count) == 0)
            continue;
        size_t first = 0;
        while (right[first] == s->bytes[done + first])
            first++;
        s->mismatch = s->offset + done + first;
        break;
    }
    return NULL;
}

/* Divides `whole` among threads, and returns the first mismatch that they found. */
static size_t share_out(void *(*work)(void *), const share *whole)
{
    const long processors = sysconf(_SC_NPROCESSORS_ONLN);
    const size_t most = smaller(processors > 0 ? (size_t)processors : 1, MAX_THREADS);
    const size_t step = (whole->size / most / MIB + 1) * MIB;
    share shares[MAX_THREADS];
    pthread_t threads[MAX_THREADS];
    bool started[MAX_THREADS];
    size_t count = 0;
    for (size_t done = 0; done < whole->size; done += step, count++) {
        shares[count] = (share){whole->wanted, whole->bytes + done, whole->offset + done,
                                smaller(step, whole->size - done), NO_MISMATCH};
        started[count] = pthread_create(&threads[count], NULL, work, &shares[count]) == 0;
        if (!started[count])
            work(&shares[count]);
    }
    size_t mismatch = NO_MISMATCH;
    for (size_t i = 0; i < count; i++) {
        if (started[i])
            pthread_join(threads[i], NULL);
        mismatch = smaller(mismatch, shares[i].mismatch);
    }
    return mismatch;
}

static weir_status copy_and_wait(bench *b, weir_buffer *dst, size_t dst_offset, weir_buffer *src,
                                 size_t src_offset, size_t size)
{
    TRY(weir_stream_copy(b->stream, dst, dst_offset, src, src_offset, size));
    return weir_stream_synchronize(b->stream);
}

/* Writes or checks the buffer at `offset` of the content, through the window if it must. */
static weir_status visit_buffer(bench *b, const content *wanted, weir_buffer *buffer, size_t offset,
                                bool writing)
{
    const bool direct = weir_buffer_host_address(buffer) != NULL;
    weir_buffer *window = direct ? buffer : b->window;
    const size_t size = weir_buffer_size(buffer);
    for (size_t done = 0; done < size; done += weir_buffer_size(window)) {
        const share part = {wanted, weir_buffer_host_address(window), offset + done,
                            smaller(weir_buffer_size(window), size - done), NO_MISMATCH};
        if (!direct && !writing)
            TRY(copy_and_wait(b, window, 0, buffer, done, part.size));
        const size_t mismatch = share_out(writing ? write_share : check_share, &part);
        if (mismatch != NO_MISMATCH)
            return fail(WEIR_INTERNAL, "wrong bytes, the first at offset %zu", mismatch);
        if (!direct && writing)
            TRY(copy_and_wait(b, buffer, done, window, 0, part.size));
    }
    return WEIR_OK;
}

static weir_status visit_content(bench *b, const content *wanted, bool writing)
{
    size_t offset = 0;
    for (size_t i = 0; i < wanted->buffer_count; i++) {
        TRY(visit_buffer(b, wanted, wanted->buffers[i], offset, writing));
        offset += weir_buffer_size(wanted->buffers[i]);
    }
    if (!writing)
        b->report.current.checked_bytes += offset;
    return WEIR_OK;
}

weir_status write_content(bench *b, const content *wanted)
{
    return visit_content(b, wanted, true);
}

weir_status check_content(bench *b, const content *wanted)
{
    return visit_content(b, wanted, false);
}

weir_status poison_content(bench *b, const content *wanted)
{
    for (size_t i = 0; i < wanted->buffer_count; i++) {
        weir_buffer *buffer = wanted->buffers[i];
        void *bytes = weir_buffer_host_address(buffer);
        if (bytes)
            memset(bytes, POISON, weir_buffer_size(buffer));
        else
            TRY(weir_stream_fill8(b->stream, buffer, 0, weir_buffer_size(buffer), POISON));
    }
    return weir_stream_synchronize(b->stream);
}

weir_status random_buffer(bench *b, weir_memory memory, size_t size, weir_buffer **out_buffer)
{
    TRY(bench_buffer(b, memory, size, out_buffer));
    return write_content(b, &(content){out_buffer, 1, generate_random, NULL});
}
