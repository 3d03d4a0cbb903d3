/* The system calls that copies of files make, and what comes of their failures. The linker sends
 * those calls here, and the test says what is cached, so that no file system decides the result. */
#include "hal/file/transfer.h"
#include "tests/file/rig.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct system_state {
    bool cached;
    size_t most; /* Bytes that one call moves, or 0 for any number. */
    int error;   /* Of calls that reach past `bad_offset`, or 0. */
    off_t bad_offset;
    bool refuses_direct;
    int fd, direct_fd;
    atomic_size_t calls, bytes, direct_bytes, misaligned;
} system_state;

static system_state posed;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
ssize_t __real_pread(int fd, void *bytes, size_t size, off_t offset);
ssize_t __real_pwrite(int fd, const void *bytes, size_t size, off_t offset);
ssize_t __wrap_pread(int fd, void *bytes, size_t size, off_t offset);
ssize_t __wrap_pwrite(int fd, const void *bytes, size_t size, off_t offset);
int __wrap_mincore(void *address, size_t size, unsigned char *pages);

static ssize_t call(int fd, bool writes, void *bytes, size_t size, off_t offset)
{
    const bool direct = fd == posed.direct_fd;
    if (posed.fd != 0 && (direct || fd == posed.fd)) {
        posed.misaligned += direct && ((uintptr_t)bytes | size | (size_t)offset) % 4096 != 0;
        errno = direct && posed.refuses_direct ? EINVAL
                : offset >= posed.bad_offset   ? posed.error
                                               : 0;
        if (posed.most != 0 && posed.calls++ % 3 == 0)
            errno = EINTR;
        if (errno != 0)
            return -1;
        size = posed.most != 0 ? LESSER(size, posed.most) : size;
        size = posed.error != 0 ? LESSER(size, (size_t)(posed.bad_offset - offset)) : size;
        posed.calls += posed.most == 0;
        posed.bytes += size;
        posed.direct_bytes += direct ? size : 0;
        fd = posed.fd;
    }
    return writes ? __real_pwrite(fd, bytes, size, offset) : __real_pread(fd, bytes, size, offset);
}

ssize_t __wrap_pread(int fd, void *bytes, size_t size, off_t offset)
{
    return call(fd, false, bytes, size, offset);
}

ssize_t __wrap_pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    return call(fd, true, (void *)bytes, size, offset);
}

int __wrap_mincore(void *address, size_t size, unsigned char *pages)
{
    (void)address;
    memset(pages, posed.cached, size / (size_t)sysconf(_SC_PAGESIZE));
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier) */

enum {
    SIZE = 4 * MIB
};

typedef struct bench {
    weir_device *device;
    weir_stream *stream;
    known file;
    known memory;
} bench;

static bench begin(system_state state)
{
    rng random = {0};
    posed = (system_state){0};
    bench made = {open_device("host")};
    made.stream = new_stream(made.device);
    made.memory = new_known(made.device, WEIR_MEMORY_DEVICE, SIZE, 0, &random);
    made.file = (known){NULL, malloc(SIZE), SIZE, new_file()};
    CHECK(made.file.expected);
    rng_fill(&random, made.file.expected, SIZE);
    CHECK_EQUAL(write(made.file.fd, made.file.expected, SIZE), SIZE);
    CHECK_OK(weir_buffer_from_file(made.device, made.file.fd, 0, SIZE, NULL, &made.file.buffer));
    CHECK_OK(weir_buffer_set_name(made.file.buffer, "weights"));
    wr_file_of(made.file.buffer)->direct = true;
    wr_file_descriptors *file = wr_file_of(made.file.buffer)->descriptors;
    if (file->direct_fd < 0)
        file->direct_fd = dup(file->fd);
    posed = state;
    posed.fd = file->fd;
    posed.direct_fd = file->direct_fd;
    return made;
}

static void end(bench *done)
{
    CHECK_EQUAL(posed.misaligned, 0);
    posed = (system_state){0};
    check_and_free(&done->file);
    check_and_free(&done->memory);
    weir_stream_release(done->stream);
    weir_device_release(done->device);
}

static void copy_pieces(bench *on, const weir_piece *pieces, size_t count)
{
    CHECK_OK(weir_stream_copy_batch(on->stream, pieces, count, NULL));
    CHECK_OK(weir_stream_synchronize(on->stream));
    const bool writes = pieces->dst == on->file.buffer;
    for (const weir_piece *piece = pieces; piece < pieces + count; piece++)
        memcpy((writes ? on->file : on->memory).expected + piece->dst_offset,
               (writes ? on->memory : on->file).expected + piece->src_offset, piece->size);
}

static void neighbouring_pieces_merge(void)
{
    enum {
        COUNT = 500,
        PIECE = 8000
    };
    for (int way = 0; way < 3; way++) {
        bench on = begin((system_state){.cached = way == 0});
        weir_piece pieces[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            const size_t in_file = 100 + i * 7 % COUNT * PIECE;
            pieces[i] =
                way == 2
                    ? (weir_piece){on.file.buffer, in_file, on.memory.buffer, i * PIECE, PIECE}
                    : (weir_piece){on.memory.buffer, i * PIECE, on.file.buffer, in_file, PIECE};
        }
        tap_context("way %d", way);
        copy_pieces(&on, pieces, COUNT);
        CHECK_EQUAL(posed.calls, way == 2 ? 4 : 2); /* The two ends of a write are not direct. */
        CHECK(way == 0 ? posed.direct_bytes == 0 : posed.direct_bytes > COUNT * PIECE - 8192);
        end(&on);
    }
}

/* A write through the page cache would make all direct ones wait. */
static void a_relay_writes_whole_blocks(void)
{
    enum {
        COUNT = 7,
        PIECE = SIZE / COUNT - 100
    };
    bench on = begin((system_state){0});
    wr_file_of(on.file.buffer)->blocking = true;
    weir_piece pieces[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        pieces[i] = (weir_piece){on.file.buffer, 100 + i * PIECE, on.memory.buffer,
                                 (COUNT - 1 - i) * PIECE, PIECE};
    copy_pieces(&on, pieces, COUNT);
    CHECK_EQUAL(posed.bytes - posed.direct_bytes, 4096 - 100 + (100 + COUNT * PIECE) % 4096);
    end(&on);
}

static void a_column_slice_reads_only_its_blocks(void)
{
    enum {
        ROW = 32 * KIB,
        ROWS = SIZE / ROW,
        FIRST = 8 * KIB + 100,
        WIDTH = 8 * KIB
    };
    for (int cached = 0; cached < 2; cached++) {
        bench on = begin((system_state){.cached = cached});
        const weir_view dst = {on.memory.buffer, 0, 1, 2, {ROWS, WIDTH}, {WIDTH, 1}};
        const weir_view src = {on.file.buffer, FIRST, 1, 2, {ROWS, WIDTH}, {ROW, 1}};
        CHECK_OK(weir_stream_copy_view(on.stream, &dst, &src, NULL));
        CHECK_OK(weir_stream_synchronize(on.stream));
        for (size_t row = 0; row < ROWS; row++)
            memcpy(on.memory.expected + row * WIDTH, on.file.expected + row * ROW + FIRST, WIDTH);
        CHECK_EQUAL(posed.calls, ROWS);
        CHECK_EQUAL(posed.bytes, ROWS * (cached ? WIDTH : WIDTH + 4096));
        end(&on);
    }
}

static void a_transpose_reads_the_file_in_its_own_order(void)
{
    bench on = begin((system_state){.cached = true});
    const weir_view dst = {on.memory.buffer, 0, 4, 2, {1024, 1024}, {4096, 4}};
    const weir_view src = {on.file.buffer, 0, 4, 2, {1024, 1024}, {4, 4096}};
    CHECK_OK(weir_stream_copy_view(on.stream, &dst, &src, NULL));
    CHECK_OK(weir_stream_synchronize(on.stream));
    for (size_t i = 0; i < SIZE / 4; i++)
        memcpy(on.memory.expected + 4 * i, on.file.expected + i / 1024 * 4 + i % 1024 * 4096, 4);
    CHECK_EQUAL(posed.calls, 2);
    end(&on);
}

/* Few machines that run the tests have the processors for a load to choose this way. */
static void a_crowded_read_gives_the_same_bytes(void)
{
    for (int cached = 0; cached < 2; cached++) {
        bench on = begin((system_state){.cached = cached});
        wr_file_extent block = {wr_file_of(on.file.buffer), 77,
                                (char *)weir_buffer_host_address(on.memory.buffer) + 5, SIZE - 99};
        CHECK_OK(wr_file_transfer_run(&(wr_file_transfer){.crowded = true, .blocks = {&block, 1}}));
        memcpy(on.memory.expected + 5, on.file.expected + 77, SIZE - 99);
        CHECK_EQUAL(posed.calls, 2);
        end(&on);
    }
}

static void short_calls_and_refused_direct_ones_do_no_harm(void)
{
    for (int way = 0; way < 4; way++) {
        bench on = begin((system_state){.most = 12288, .refuses_direct = way >= 2});
        const weir_piece piece = {(way % 2 ? on.file : on.memory).buffer, 5,
                                  (way % 2 ? on.memory : on.file).buffer, 9, SIZE - 20};
        copy_pieces(&on, &piece, 1);
        end(&on);
    }
}

static void a_failure_has_its_offset_and_cause(void)
{
    for (int writes = 0; writes < 2; writes++) {
        const int code = writes ? ENOSPC : EIO;
        bench on = begin((system_state){.error = code, .bad_offset = SIZE - 8192});
        known *dst = writes ? &on.file : &on.memory;
        const known *src = writes ? &on.memory : &on.file;
        CHECK_OK(weir_stream_copy(on.stream, dst->buffer, 0, src->buffer, 0, SIZE));
        CHECK_FAILS(weir_stream_synchronize(on.stream), WEIR_IO_ERROR,
                    writes ? "cannot write \"weights\" at offset 4186112: No space left on device"
                           : "cannot read \"weights\" at offset 4186112: ");
        CHECK_EQUAL(weir_error_native_code(), code);
        posed.error = 0;
        CHECK_OK(weir_stream_clear_failure(on.stream));
        copy_pieces(&on, &(weir_piece){dst->buffer, 0, src->buffer, 0, SIZE}, 1);
        end(&on);
    }
}

int main(void)
{
    RUN(neighbouring_pieces_merge);
    RUN(a_relay_writes_whole_blocks);
    RUN(a_column_slice_reads_only_its_blocks);
    RUN(a_transpose_reads_the_file_in_its_own_order);
    RUN(a_crowded_read_gives_the_same_bytes);
    RUN(short_calls_and_refused_direct_ones_do_no_harm);
    RUN(a_failure_has_its_offset_and_cause);
    return tap_finish();
}
