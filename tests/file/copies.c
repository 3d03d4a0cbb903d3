/* Every kind of copy, to and from files, against a naive model. */
#include "tests/file/rig.h"
#include "tests/support/graphs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const weir_memory memories[] = {WEIR_MEMORY_DEVICE, WEIR_MEMORY_PINNED, WEIR_MEMORY_PAGEABLE,
                                       WEIR_MEMORY_FILE};

typedef struct trial {
    rng random;
    weir_stream *stream;
    known dst;
    known src;
    weir_copy_options options;
} trial;

/* At least one side is a file. */
static trial begin_trial(weir_device *device, unsigned seed, size_t size)
{
    static const uint64_t flags[] = {0, WEIR_FILE_CACHED, WEIR_FILE_BLOCKING, WEIR_FILE_BLOCKING};
    trial made = {{seed}, new_stream(device), .options = {sizeof made.options}};
    rng *random = &made.random;
    const bool reads = seed % 2 == 0;
    const weir_memory other = memories[seed / 2 % COUNT_OF(memories)];
    tap_context("seed %u", seed);
    made.dst = new_known(device, reads ? other : WEIR_MEMORY_FILE, size,
                         flags[rng_below(random, COUNT_OF(flags))], random);
    made.src = new_known(device, reads ? WEIR_MEMORY_FILE : other, size,
                         flags[rng_below(random, COUNT_OF(flags))], random);
    if (rng_chance(random, 30))
        evict(&made.src);
    made.options.flags = rng_chance(random, 25) ? WEIR_COPY_NO_KERNELS : 0;
    made.options.staging_bytes = rng_chance(random, 25) ? size / 4 : 0;
    return made;
}

static void end_trial(trial *done)
{
    CHECK_OK(weir_stream_synchronize(done->stream));
    check_and_free(&done->dst);
    check_and_free(&done->src);
    weir_stream_release(done->stream);
}

/* Lays out three axes in any order and direction, with or without gaps. */
static weir_view random_view(rng *random, const known *memory, uint32_t element_size,
                             const int64_t *shape, bool may_repeat)
{
    weir_view view = {memory->buffer, rng_below(random, 5000), element_size, 3};
    const uint32_t innermost = rng_chance(random, 60) ? 2 : rng_below(random, 2);
    int64_t stride = element_size;
    for (uint32_t i = 0; i < 3; i++) {
        const uint32_t axis = (innermost + 3 - i) % 3;
        stride *= rng_chance(random, i == 0 ? 10 : 40) ? 2 : 1;
        view.shape[axis] = shape[axis];
        view.strides[axis] = may_repeat && rng_chance(random, 8) ? 0 : stride;
        if (rng_chance(random, 15)) {
            view.offset += (size_t)((shape[axis] - 1) * view.strides[axis]);
            view.strides[axis] *= -1;
        }
        stride *= shape[axis];
    }
    return view;
}

static int64_t offset_of(const weir_view *view, int64_t index)
{
    int64_t offset = (int64_t)view->offset;
    for (uint32_t axis = view->rank; axis-- > 0; index /= view->shape[axis])
        offset += index % view->shape[axis] * view->strides[axis];
    return offset;
}

static void model_copy(char *to, const weir_view *dst, const char *from, const weir_view *src)
{
    for (int64_t i = 0; i < dst->shape[0] * dst->shape[1] * dst->shape[2]; i++)
        memcpy(to + offset_of(dst, i), from + offset_of(src, i), dst->element_size);
}

static void views_of_any_layout(weir_device *device)
{
    for (unsigned seed = 0; seed < GREATER(tap_cases(96), 8); seed++) {
        trial t = begin_trial(device, seed, 2 * (size_t)MIB);
        const uint32_t element_size = 1U << rng_below(&t.random, 4);
        const int64_t shape[] = {rng_between(&t.random, 1, 5), rng_between(&t.random, 1, 12),
                                 rng_between(&t.random, 1, 4000 / element_size)};
        const weir_view dst = random_view(&t.random, &t.dst, element_size, shape, false);
        const weir_view src = random_view(&t.random, &t.src, element_size, shape, true);
        CHECK_OK(weir_stream_copy_view(t.stream, &dst, &src, &t.options));
        model_copy(t.dst.expected, &dst, t.src.expected, &src);
        end_trial(&t);
    }
}

/* Pieces that follow each other, leave gaps, or overwrite earlier ones. */
static void batches_of_pieces(weir_device *device)
{
    for (unsigned seed = 0; seed < GREATER(tap_cases(24), 4); seed++) {
        trial t = begin_trial(device, seed, 3 * (size_t)MIB);
        weir_piece pieces[60];
        weir_piece next = {t.dst.buffer, 0, t.src.buffer};
        for (size_t i = 0; i < COUNT_OF(pieces); i++) {
            next.size = rng_below(&t.random, rng_chance(&t.random, 10) ? MIB : 9000);
            if (rng_chance(&t.random, 20) || next.dst_offset + next.size > t.dst.size)
                next.dst_offset = rng_below(&t.random, t.dst.size - next.size);
            if (rng_chance(&t.random, 20) || next.src_offset + next.size > t.src.size)
                next.src_offset = rng_below(&t.random, t.src.size - next.size);
            memcpy(t.dst.expected + next.dst_offset, t.src.expected + next.src_offset, next.size);
            pieces[i] = next;
            next.dst_offset += next.size;
            next.src_offset += next.size + (rng_chance(&t.random, 30) ? 100 : 0);
        }
        CHECK_OK(weir_stream_copy_batch(t.stream, pieces, COUNT_OF(pieces), &t.options));
        end_trial(&t);
    }
}

/* Long enough for several streams, or for the workers of a relay. */
static void long_copies(weir_device *device)
{
    enum {
        SIZE = 17 * MIB + 77,
        PIECES = 50,
        PIECE = SIZE / PIECES
    };
    for (unsigned way = 0; way < 2 * LESSER(tap_cases(8), 4); way++) {
        rng random = {way};
        weir_stream *stream = new_stream(device);
        known file =
            new_known(device, WEIR_MEMORY_FILE, SIZE, way < 4 ? WEIR_FILE_BLOCKING : 0, &random);
        known memory = new_known(device, WEIR_MEMORY_DEVICE, SIZE, 0, &random);
        known *dst = way % 2 ? &file : &memory;
        const known *src = way % 2 ? &memory : &file;
        weir_piece pieces[PIECES];
        tap_context("way %u", way);
        for (size_t i = 0; i < PIECES; i++)
            pieces[i] = way % 4 < 2
                            ? (weir_piece){dst->buffer, i * 7 % PIECES * PIECE, src->buffer,
                                           i * PIECE, PIECE - i}
                            : (weir_piece){dst->buffer, 1, src->buffer, 3, i == 0 ? SIZE - 3 : 0};
        for (const weir_piece *piece = pieces; piece < pieces + PIECES; piece++)
            memcpy(dst->expected + piece->dst_offset, src->expected + piece->src_offset,
                   piece->size);
        if (way % 4 == 2)
            evict(&file);
        CHECK_OK(weir_stream_copy_batch(stream, pieces, PIECES, NULL));
        CHECK_OK(weir_stream_synchronize(stream));
        check_and_free(&file);
        check_and_free(&memory);
        weir_stream_release(stream);
    }
}

/* As a checkpoint is loaded: tensors of all sizes, some of them sliced or transposed, in one call.
 * The first two have the same destination, and the last is empty. */
static void a_batch_of_views_is_loaded(weir_device *device)
{
    enum {
        SIZE = 9 * MIB,
        COUNT = 40
    };
    for (unsigned seed = 0; seed < GREATER(tap_cases(12), COUNT_OF(memories)); seed++) {
        rng random = {seed};
        weir_stream *stream = new_stream(device);
        known file = new_known(device, WEIR_MEMORY_FILE, SIZE, WEIR_FILE_BLOCKING, &random);
        known sides[] = {new_known(device, WEIR_MEMORY_DEVICE, SIZE, 0, &random),
                         new_known(device, memories[seed % COUNT_OF(memories)], SIZE, 0, &random)};
        weir_view dsts[COUNT], srcs[COUNT];
        tap_context("seed %u", seed);
        for (size_t i = 0, offset = 0; i < COUNT; i++) {
            known *side = &sides[rng_chance(&random, 20)];
            const int64_t rows =
                i + 1 == COUNT ? 0 : rng_between(&random, 1, i % 8 == 2 ? 900 : 60);
            const int64_t columns = rng_between(&random, 1, 300);
            const int64_t gap = rng_chance(&random, 25) ? rng_between(&random, 1, 2000) : 0;
            dsts[i] = (weir_view){side->buffer, offset, 4, 3, {rows, columns, 1}, {4 * columns, 4}};
            srcs[i] = dsts[i];
            srcs[i].buffer = file.buffer;
            srcs[i].offset = rng_below(&random, 100000);
            srcs[i].strides[0] += 4 * gap;
            if (rng_chance(&random, 15))
                memcpy(dsts[i].strides, (int64_t[]){4, 4 * rows}, 2 * sizeof(int64_t));
            model_copy(side->expected, &dsts[i], file.expected, &srcs[i]);
            offset += i == 0 ? 0 : (size_t)(4 * rows * columns);
        }
        if (rng_chance(&random, 40))
            evict(&file);
        CHECK_OK(weir_stream_copy_views(stream, dsts, srcs, COUNT, NULL));
        CHECK_OK(weir_stream_synchronize(stream));
        check_and_free(&file);
        check_and_free(&sides[0]);
        check_and_free(&sides[1]);
        weir_stream_release(stream);
    }
}

enum {
    LAYERS = 3,
    PAGES = 20,
    PAGE = 3000,
    LAYER = PAGES * PAGE
};

static weir_pages *pages_of(const known *memory)
{
    weir_view layers[LAYERS];
    weir_pages *pages;
    for (size_t i = 0; i < LAYERS; i++)
        layers[i] = (weir_view){memory->buffer, i * LAYER, 1, 2, {PAGES, PAGE}, {PAGE, 1}};
    CHECK_OK(weir_pages_create(layers, LAYERS, 0, WEIR_NO_AXIS, &pages));
    return pages;
}

/* Some entries are skipped and some named twice. The source's table is in any memory. */
static void pages_by_tables_anywhere(weir_device *device)
{
    for (unsigned seed = 0; seed < GREATER(tap_cases(40), 8); seed++) {
        trial t = begin_trial(device, seed, (size_t)LAYERS * LAYER);
        int32_t to[12];
        int32_t from[COUNT_OF(to)];
        for (size_t i = 0; i < COUNT_OF(to); i++) {
            to[i] = (int32_t)rng_between(&t.random, -1, PAGES - 1);
            from[i] = (int32_t)rng_below(&t.random, PAGES);
            for (size_t layer = 0; to[i] >= 0 && layer < LAYERS; layer++)
                memcpy(t.dst.expected + layer * LAYER + (size_t)to[i] * PAGE,
                       t.src.expected + layer * LAYER + (size_t)from[i] * PAGE, PAGE);
        }
        known table = new_known(device, memories[rng_below(&t.random, COUNT_OF(memories))],
                                sizeof from + 4, 0, &t.random);
        const size_t aligned = (0 - table.offset) % 4;
        memcpy(table.expected + aligned, from, sizeof from);
        CHECK_OK(weir_stream_upload(t.stream, table.buffer, aligned, from, sizeof from));
        const weir_page_copy copy = {sizeof copy,
                                     pages_of(&t.dst),
                                     pages_of(&t.src),
                                     {to, .type = WEIR_S32},
                                     {seed % 3 == 0 ? from : NULL,
                                      seed % 3 == 0 ? NULL : table.buffer, aligned,
                                      .type = WEIR_S32},
                                     COUNT_OF(to)};
        CHECK_OK(weir_stream_copy_pages(t.stream, &copy, &t.options));
        weir_pages_release(copy.dst);
        weir_pages_release(copy.src);
        end_trial(&t);
        check_and_free(&table);
    }
}

static void two_buffers_of_one_file_overlap(weir_device *device)
{
    rng random = {1};
    weir_stream *stream = new_stream(device);
    known file = new_known(device, WEIR_MEMORY_FILE, 3 * (size_t)MIB, 0, &random);
    known other = new_known(device, WEIR_MEMORY_FILE, 100, 0, &random);
    weir_buffer *later;
    CHECK_OK(
        weir_buffer_from_file(device, file.fd, file.offset + 10, file.size - 10, NULL, &later));
    CHECK_OK(weir_stream_copy(stream, later, 0, file.buffer, 0, file.size - 10));
    memmove(file.expected + 10, file.expected, file.size - 10);
    const weir_view views[] = {{other.buffer, 0, 100}, {file.buffer, 0, MIB}, {later, 0, 1}};
    CHECK_OK(weir_views_check_disjoint(views, 2));
    CHECK_FAILS(weir_views_check_disjoint(views, 3), WEIR_INVALID_ARGUMENT, "views 1 and 2");
    CHECK_OK(weir_stream_synchronize(stream));
    weir_buffer_release(later);
    check_and_free(&file);
    check_and_free(&other);
    weir_stream_release(stream);
}

/* A blocking read, too, sees what the stream has yet to write. */
static void a_file_is_used_in_stream_order(weir_device *device)
{
    rng random = {2};
    weir_stream *stream = new_stream(device);
    known file = new_known(device, WEIR_MEMORY_FILE, MIB, WEIR_FILE_BLOCKING, &random);
    known first = new_known(device, WEIR_MEMORY_DEVICE, MIB, 0, &random);
    known second = new_known(device, WEIR_MEMORY_DEVICE, MIB, 0, &random);
    char downloaded[100];
    weir_buffer *queued;
    CHECK_OK(weir_buffer_from_file(device, file.fd, file.offset, MIB, NULL, &queued));
    gate *closed = close_gate(stream);
    CHECK_OK(weir_stream_copy(stream, queued, 0, first.buffer, 0, MIB));
    CHECK_EQUAL(pread(file.fd, downloaded, 100, (off_t)file.offset), 100);
    open_gate(closed);
    CHECK_OK(weir_stream_fill_view(stream, &(weir_view){file.buffer, 8, 2, 1, {2}, {4}}, "ab"));
    CHECK_OK(weir_stream_copy(stream, second.buffer, 0, file.buffer, 0, MIB));
    CHECK_BYTES(downloaded, file.expected, 100);
    memcpy(file.expected, first.expected, MIB);
    file.expected[8] = file.expected[12] = 'a';
    file.expected[9] = file.expected[13] = 'b';
    memcpy(second.expected, file.expected, MIB);
    CHECK_OK(weir_stream_download(stream, downloaded, file.buffer, 0, 100));
    CHECK_BYTES(downloaded, file.expected, 100);
    weir_buffer_release(queued);
    check_and_free(&file);
    check_and_free(&first);
    check_and_free(&second);
    weir_stream_release(stream);
}

static void a_graph_reads_the_file_anew(weir_device *device)
{
    NEED(device, WEIR_DEVICE_HAS_CAPTURE);
    rng random = {3};
    weir_stream *stream = new_stream(device);
    known file = new_known(device, WEIR_MEMORY_FILE, MIB, WEIR_FILE_BLOCKING, &random);
    known memory = new_known(device, WEIR_MEMORY_DEVICE, MIB, 0, &random);
    void *native = weir_stream_native(stream);
    begin_capture(device, native);
    CHECK_OK(weir_stream_copy(stream, memory.buffer, 0, file.buffer, 0, MIB));
    void *graph = end_capture(device, native);
    for (int replay = 0; replay < 2; replay++) {
        rng_fill(&random, file.expected, MIB);
        CHECK_EQUAL(pwrite(file.fd, file.expected, MIB, (off_t)file.offset), MIB);
        replay_graph(device, graph, native);
    }
    destroy_graph(device, graph);
    memcpy(memory.expected, file.expected, MIB);
    check_and_free(&file);
    check_and_free(&memory);
    weir_stream_release(stream);
}

static void a_prefetcher_streams_from_a_file(weir_device *device)
{
    enum {
        ITEMS = 6,
        ITEM = 64 * KIB
    };
    rng random = {4};
    weir_stream *stream = new_stream(device);
    known file = new_known(device, WEIR_MEMORY_FILE, (size_t)ITEMS * ITEM, 0, &random);
    known seen = new_known(device, WEIR_MEMORY_DEVICE, file.size, 0, &random);
    weir_buffer *memory = new_buffer(device, WEIR_MEMORY_DEVICE, 2 * (size_t)ITEM);
    weir_prefetcher *prefetcher;
    CHECK_OK(weir_prefetcher_create(memory, &prefetcher));
    for (size_t i = 0, item; i < ITEMS; i++) {
        weir_buffer *slice;
        CHECK_OK(weir_buffer_slice(file.buffer, i * ITEM, ITEM, &slice));
        CHECK_OK(weir_prefetcher_add_item(prefetcher, &slice, 1, &item));
        weir_buffer_release(slice);
    }
    for (size_t turn = 0; turn < 2 * (size_t)ITEMS; turn++) {
        const size_t item = turn % ITEMS;
        weir_view view;
        CHECK_OK(weir_prefetcher_acquire_item(prefetcher, item, stream, &view));
        CHECK_OK(
            weir_stream_copy(stream, seen.buffer, item * ITEM, view.buffer, view.offset, ITEM));
        if (turn < ITEMS) {
            CHECK_OK(weir_stream_fill8(stream, view.buffer, view.offset + 5, 9, 7));
            CHECK_OK(weir_prefetcher_write_back(prefetcher, item, stream, 5, 9));
            memset(file.expected + item * ITEM + 5, 7, 9);
        }
        CHECK_OK(weir_prefetcher_release_item(prefetcher, item, stream));
    }
    CHECK_OK(weir_prefetcher_synchronize(prefetcher));
    CHECK_OK(weir_stream_synchronize(stream));
    memcpy(seen.expected, file.expected, file.size);
    weir_prefetcher_release(prefetcher);
    weir_buffer_release(memory);
    check_and_free(&file);
    check_and_free(&seen);
    weir_stream_release(stream);
}

static void floats_are_converted_on_the_way(weir_device *device)
{
    for (unsigned seed = 0; seed < GREATER(tap_cases(48), 8); seed++) {
        trial t = begin_trial(device, seed, MIB);
        const bool widens = rng_chance(&t.random, 50);
        const weir_conversion conversion = {sizeof conversion, 0, widens ? WEIR_F64 : WEIR_F32,
                                            widens ? WEIR_S16 : WEIR_F64};
        const int64_t shape[] = {3, rng_between(&t.random, 1, 9), rng_between(&t.random, 1, 500)};
        const weir_view dst = random_view(&t.random, &t.dst, widens ? 8 : 4, shape, false);
        const weir_view src = random_view(&t.random, &t.src, widens ? 2 : 8, shape, true);
        for (int64_t i = 0; !widens && i < shape[0] * shape[1] * shape[2]; i++)
            memcpy(t.src.expected + offset_of(&src, i), &(double){(double)i / 3}, 8);
        CHECK_OK(weir_stream_upload(t.stream, src.buffer, 0, t.src.expected, MIB));
        for (int64_t i = 0; i < shape[0] * shape[1] * shape[2]; i++) {
            union {
                int16_t integer;
                double wide;
            } from;
            char *to = t.dst.expected + offset_of(&dst, i);
            memcpy(&from, t.src.expected + offset_of(&src, i), src.element_size);
            if (widens)
                memcpy(to, &(double){from.integer}, 8);
            else
                memcpy(to, &(float){(float)from.wide}, 4);
        }
        t.options.convert = &conversion;
        CHECK_OK(weir_stream_copy_view(t.stream, &dst, &src, &t.options));
        end_trial(&t);
    }
}

/* It knows one file through two buffers, and tells it from another. */
static void the_race_checker_sees_files(void)
{
    rng random = {5};
    weir_device *device;
    CHECK_OK(weir_device_open(
        "host", &(weir_device_options){sizeof(weir_device_options), WEIR_DEVICE_CHECK_RACES},
        &device));
    weir_stream *streams[] = {new_stream(device), new_stream(device)};
    known files[] = {new_known(device, WEIR_MEMORY_FILE, 100, 0, &random),
                     new_known(device, WEIR_MEMORY_FILE, 100, 0, &random)};
    weir_buffer *again;
    CHECK_OK(weir_buffer_from_file(device, files[0].fd, files[0].offset + 50, 50, NULL, &again));
    for (size_t i = 0; i < 2; i++) {
        CHECK_OK(weir_stream_copy(streams[i], files[i].buffer, 0, files[i].buffer, 50, 50));
        memcpy(files[i].expected, files[i].expected + 50, 50);
    }
    CHECK_OK(weir_stream_synchronize(streams[1]));
    CHECK_OK(
        weir_stream_record_use(streams[1], "a write", &(weir_use){{again, 0, 1}, WEIR_WRITE}, 1));
    CHECK_FAILS(weir_stream_synchronize(streams[0]), WEIR_RACE, "weir-test-");
    weir_buffer_release(again);
    for (size_t i = 0; i < 2; i++) {
        check_and_free(&files[i]);
        weir_stream_release(streams[i]);
    }
    weir_device_release(device);
}

static void a_file_that_shrank_is_a_failure(weir_device *device)
{
    for (uint64_t flags = 0; flags <= WEIR_FILE_BLOCKING; flags += WEIR_FILE_BLOCKING) {
        const int fd = new_file();
        weir_stream *stream = new_stream(device);
        weir_buffer *memory = new_buffer(device, WEIR_MEMORY_DEVICE, 9000);
        weir_buffer *file;
        CHECK_OK(weir_buffer_from_file(
            device, fd, 0, 9000, &(weir_file_options){sizeof(weir_file_options), flags}, &file));
        CHECK(ftruncate(fd, 5000) == 0 && close(fd) == 0);
        CHECK_OK(weir_buffer_set_name(file, "weights"));
        const weir_status status = weir_stream_copy(stream, memory, 0, file, 0, 9000);
        CHECK_FAILS(status != WEIR_OK ? status : weir_stream_synchronize(stream), WEIR_IO_ERROR,
                    "cannot read \"weights\" at offset 5000: the file has only 5000 bytes");
        weir_buffer_release(file);
        weir_buffer_release(memory);
        weir_stream_release(stream);
    }
}

static void what_cannot_work_is_refused(void)
{
    weir_device *device = open_device("host");
    weir_stream *stream = new_stream(device);
    const weir_file_options read_only = {sizeof read_only, WEIR_FILE_READ_ONLY};
    const int fd = new_file();
    int ends[2];
    weir_buffer *file;
    CHECK(pipe(ends) == 0);
    CHECK_FAILS(weir_buffer_from_file(device, -1, 0, 1, NULL, &file), WEIR_IO_ERROR, "descriptor");
    CHECK_FAILS(weir_buffer_from_file(device, ends[0], 0, 1, NULL, &file), WEIR_INVALID_ARGUMENT,
                "not a regular file");
    CHECK_FAILS(weir_buffer_from_file(device, fd, UINT64_MAX, 2, NULL, &file), WEIR_LIMIT_EXCEEDED,
                "64 TiB");
    CHECK_FAILS(weir_buffer_from_file(device, fd, 3, 4, &read_only, &file), WEIR_OUT_OF_RANGE,
                "has 0 bytes, but the range ends at 7");
    CHECK_OK(weir_buffer_from_file(device, fd, 3, 4, NULL, &file));
    CHECK_EQUAL(lseek(fd, 0, SEEK_END), 7);
    CHECK_FAILS(weir_stream_zero(stream, file, 0, 4), WEIR_UNSUPPORTED, "weir_stream_fill_view");
    weir_buffer_release(file);
    CHECK_OK(weir_buffer_from_file(device, fd, 0, 7, &read_only, &file));
    CHECK_EQUAL(weir_buffer_memory(file), WEIR_MEMORY_FILE);
    CHECK_FAILS(weir_stream_copy(stream, file, 0, file, 1, 1), WEIR_INVALID_ARGUMENT, "read-only");
    weir_buffer_release(file);
    CHECK(fcntl(fd, F_SETFL, O_APPEND) == 0);
    CHECK_FAILS(weir_buffer_from_file(device, fd, 0, 7, NULL, &file), WEIR_INVALID_ARGUMENT,
                "O_APPEND");
    CHECK(close(fd) == 0 && close(ends[0]) == 0 && close(ends[1]) == 0);
    weir_stream_release(stream);
    weir_device_release(device);
}

int main(void)
{
    RUN_ON_DEVICES(views_of_any_layout);
    RUN_ON_DEVICES(batches_of_pieces);
    RUN_ON_DEVICES(long_copies);
    RUN_ON_DEVICES(a_batch_of_views_is_loaded);
    RUN_ON_DEVICES(pages_by_tables_anywhere);
    RUN_ON_DEVICES(two_buffers_of_one_file_overlap);
    RUN_ON_DEVICES(a_file_is_used_in_stream_order);
    RUN_ON_DEVICES(a_graph_reads_the_file_anew);
    RUN_ON_DEVICES(a_prefetcher_streams_from_a_file);
    RUN_ON_DEVICES(floats_are_converted_on_the_way);
    RUN(the_race_checker_sees_files);
    RUN_ON_DEVICES(a_file_that_shrank_is_a_failure);
    RUN(what_cannot_work_is_refused);
    return tap_finish();
}
