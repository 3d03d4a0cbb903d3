/* Blocking files with many workers, and their failures. The linker gives them 16 processors. */
#include "tests/file/rig.h"
#include "tests/support/faults.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's name. */
unsigned __wrap_wr_processor_count(void);

unsigned __wrap_wr_processor_count(void)
{
    return 16;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static const weir_memory memories[] = {WEIR_MEMORY_DEVICE, WEIR_MEMORY_PINNED, WEIR_MEMORY_PAGEABLE,
                                       WEIR_MEMORY_FILE};

enum {
    ROWS = 601,
    COLUMNS = 503,
    ELEMENTS = ROWS * COLUMNS,
    SIZE = 3 * MIB + 5
};

/* Two matrices become floats, the second transposed, with or without a factor for each column. */
static void chunks_are_converted_and_scaled(weir_device *device)
{
    for (unsigned seed = 0; seed < GREATER(tap_cases(15), 5); seed++) {
        rng random = {seed};
        const bool scales = seed % 5 < COUNT_OF(memories);
        weir_stream *stream = new_stream(device);
        known file = new_known(device, WEIR_MEMORY_FILE, SIZE, WEIR_FILE_BLOCKING, &random);
        known memory = new_known(device, memories[seed % 3], SIZE, 0, &random);
        known factors = new_known(device, memories[seed % 5 % COUNT_OF(memories)],
                                  COLUMNS * sizeof(float), WEIR_FILE_BLOCKING, &random);
        for (size_t i = 0; i < COLUMNS; i++)
            memcpy(factors.expected + 4 * i, &(float){(float)(i + 1)}, 4);
        CHECK_OK(weir_stream_upload(stream, factors.buffer, 0, factors.expected, factors.size));
        const weir_view scale = {factors.buffer, 0, 4, 1, {COLUMNS}, {4}};
        const weir_view srcs[] = {{file.buffer, 1, 2, 2, {ROWS, COLUMNS}, {2L * COLUMNS, 2}},
                                  {file.buffer, MIB, 2, 2, {ROWS, COLUMNS}, {2, 2L * ROWS}}};
        weir_view dsts[] = {{memory.buffer, 0, 4, 2, {ROWS, COLUMNS}, {4L * COLUMNS, 4}}, {0}};
        dsts[1] = dsts[0];
        dsts[1].offset = 4L * ELEMENTS;
        for (int64_t i = 0; i < 2L * ELEMENTS; i++) {
            const weir_view *src = &srcs[i / ELEMENTS];
            const int64_t row = i % ELEMENTS / COLUMNS, column = i % COLUMNS;
            int16_t value;
            memcpy(&value,
                   file.expected + src->offset + row * src->strides[0] + column * src->strides[1],
                   2);
            memcpy(memory.expected + 4 * i, &(float){(float)(value * (scales ? column + 1 : 1))},
                   4);
        }
        if (rng_chance(&random, 30))
            evict(&file);
        const weir_conversion conversion = {sizeof conversion, 0, WEIR_F32, WEIR_S16,
                                            scales ? &scale : NULL};
        const weir_copy_options options = {sizeof options,
                                           rng_chance(&random, 30) ? WEIR_COPY_NO_KERNELS : 0,
                                           .convert = &conversion};
        tap_context("seed %u", seed);
        CHECK_OK(weir_stream_copy_views(stream, dsts, srcs, 2, &options));
        CHECK_OK(weir_stream_synchronize(stream));
        check_and_free(&file);
        check_and_free(&memory);
        check_and_free(&factors);
        weir_stream_release(stream);
    }
}

typedef struct load {
    weir_stream *stream;
    known file;
    known memory;
} load;

static load new_load(weir_stream *stream, size_t size, rng *random)
{
    weir_device *device = weir_stream_device(stream);
    return (load){stream, new_known(device, WEIR_MEMORY_FILE, size, WEIR_FILE_BLOCKING, random),
                  new_known(device, WEIR_MEMORY_DEVICE, size, 0, random)};
}

/* The first two pairs share a chunk. */
static weir_status load_all(void *context)
{
    const load *work = context;
    const size_t ends[] = {0, 1000, 3001, work->file.size};
    weir_view dsts[3], srcs[3];
    for (size_t i = 0; i < COUNT_OF(dsts); i++) {
        const int64_t size = (int64_t)(ends[i + 1] - ends[i]);
        dsts[i] = srcs[i] = (weir_view){work->memory.buffer, ends[i], 1, 1, {size}, {1}};
        srcs[i].buffer = work->file.buffer;
    }
    return weir_stream_copy_views(work->stream, dsts, srcs, COUNT_OF(dsts), NULL);
}

static void check_load(load *work)
{
    CHECK_OK(weir_stream_synchronize(work->stream));
    memcpy(work->memory.expected, work->file.expected, work->file.size);
    check_and_free(&work->file);
    check_and_free(&work->memory);
}

static void *load_on_a_thread(void *work)
{
    return load_all(work) == WEIR_OK ? work : NULL;
}

static void threads_load_on_one_stream(weir_device *device)
{
    rng random = {1};
    weir_stream *stream = new_stream(device);
    load loads[3];
    pthread_t threads[COUNT_OF(loads)];
    for (size_t i = 0; i < COUNT_OF(loads); i++)
        loads[i] = new_load(stream, 7 * (size_t)MIB + i, &random);
    evict(&loads[0].file);
    for (size_t i = 0; i < COUNT_OF(loads); i++)
        CHECK(pthread_create(&threads[i], NULL, load_on_a_thread, &loads[i]) == 0);
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        void *loaded;
        CHECK(pthread_join(threads[i], &loaded) == 0 && loaded);
        check_load(&loads[i]);
    }
    weir_stream_release(stream);
}

static void a_load_that_failed_can_be_repeated(weir_device *device)
{
    rng random = {2};
    load work = new_load(new_stream(device), SIZE, &random);
    CHECK(ftruncate(work.file.fd, 2L * MIB) == 0);
    CHECK_FAILS(load_all(&work), WEIR_IO_ERROR, "the file has only 2097152 bytes");
    CHECK_EQUAL(pwrite(work.file.fd, work.file.expected, SIZE, (off_t)work.file.offset), SIZE);
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, load_all, &work) > 0);
    check_load(&work);
    weir_stream_release(work.stream);
}

static weir_status save_all(void *context)
{
    const load *work = context;
    return weir_stream_copy(work->stream, work->file.buffer, 0, work->memory.buffer, 0, SIZE);
}

/* The write follows the stream's earlier work, and is made when the call returns. */
static void a_save_is_in_the_file_at_once(weir_device *device)
{
    rng random = {5};
    load work = new_load(new_stream(device), SIZE, &random);
    char last;
    CHECK(fail_each(fail_allocation, WEIR_OUT_OF_MEMORY, save_all, &work) > 0);
    CHECK_OK(weir_stream_fill_view(work.stream,
                                   &(weir_view){work.memory.buffer, 0, 1, 1, {SIZE}, {1}}, "x"));
    CHECK_OK(save_all(&work));
    CHECK_EQUAL(pread(work.file.fd, &last, 1, (off_t)work.file.offset + SIZE - 1), 1);
    CHECK_EQUAL(last, 'x');
    memset(work.file.expected, 'x', SIZE);
    check_load(&work);
    weir_stream_release(work.stream);
}

/* Bit 0 of `inherited` takes the parent's file, and bit 1 its memory. */
static bool is_refused(const load *parents, unsigned inherited, size_t pieces)
{
    rng random = {3};
    weir_device *device;
    CHECK_OK(weir_device_open("host", NULL, &device));
    const load ours = new_load(new_stream(device), MIB, &random);
    const weir_piece batch[] = {{(inherited & 2 ? parents : &ours)->memory.buffer, 0,
                                 (inherited & 1 ? parents : &ours)->file.buffer, 0, 100},
                                {ours.memory.buffer, 500, ours.file.buffer, 500, 100}};
    const weir_piece reversed[] = {batch[1], batch[0]};
    return weir_stream_copy_batch(ours.stream, pieces == 1 ? batch : reversed, pieces, NULL) ==
           WEIR_FAILED_PRECONDITION;
}

static void a_child_of_fork_is_refused_inherited_buffers(void)
{
    if (dlsym(RTLD_DEFAULT, "__tsan_init"))
        tap_skip("ThreadSanitizer lets no child of fork() start a thread");
    rng random = {4};
    weir_device *device = open_device("host");
    load parents = new_load(new_stream(device), MIB, &random);
    int status;
    (void)usleep(20000); /* A sanitizer's own locks must be free. */
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(!(is_refused(&parents, 1, 1) && is_refused(&parents, 2, 1) &&
                is_refused(&parents, 1, 2) && is_refused(&parents, 2, 2)));
    }
    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    CHECK_EQUAL(status, 0);
    CHECK_OK(load_all(&parents));
    check_load(&parents);
    weir_stream_release(parents.stream);
    weir_device_release(device);
}

int main(void)
{
    RUN(a_child_of_fork_is_refused_inherited_buffers);
    RUN_ON_DEVICES(chunks_are_converted_and_scaled);
    RUN_ON_DEVICES(threads_load_on_one_stream);
    RUN_ON_DEVICES(a_load_that_failed_can_be_repeated);
    RUN_ON_DEVICES(a_save_is_in_the_file_at_once);
    return tap_finish();
}
