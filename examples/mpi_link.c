/*
 * A link over MPI. Rank 0 has a cache in pages of 16 tokens, and rank 1 receives one request's
 * tokens into pages of 32, with the heads outermost.
 *
 *     mpicc mpi_link.c $(pkg-config --cflags --libs weir) && mpiexec -n 2 ./a.out [DEVICE]
 */
#include "example.h"

#include <mpi.h>

enum {
    PAGES = 8,
    HEADS = 4,
    WIDTH = 64,
    TOKENS = 70,
    SLOT = HEADS * WIDTH
};

/* This is the whole transport. */
static weir_status exchange(void *user, const weir_exchange *messages)
{
    const int peer = *(const int *)user;
    const int code = MPI_Sendrecv(messages->send, (int)messages->send_size, MPI_BYTE,
                                  messages->send_size > 0 ? peer : MPI_PROC_NULL, 0,
                                  messages->receive, (int)messages->receive_size, MPI_BYTE,
                                  messages->receive_size > 0 ? peer : MPI_PROC_NULL, 0,
                                  MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    char cause[MPI_MAX_ERROR_STRING];
    if (code == MPI_SUCCESS)
        return WEIR_OK;
    MPI_Error_string(code, cause, &(int){0});
    return weir_error_set(WEIR_IO_ERROR, code, cause);
}

/* Element `index` of a token, in a view of [pages, slots, heads, width]. */
static uint32_t *element(const weir_view *pool, const int32_t *table, int token, int index)
{
    const int64_t offset = table[token / pool->shape[1]] * pool->strides[0] +
                           token % pool->shape[1] * pool->strides[1] +
                           index / WIDTH * pool->strides[2] + index % WIDTH * pool->strides[3];
    return (uint32_t *)weir_buffer_host_address(pool->buffer) + offset / (int64_t)sizeof(uint32_t);
}

static weir_view create_pool(weir_device *device, bool receiving)
{
    const int64_t by_token[] = {PAGES, 16, HEADS, WIDTH};
    const int64_t by_head[] = {PAGES, HEADS, 32, WIDTH};
    weir_buffer *buffer;
    weir_view pool;
    check(weir_buffer_allocate(device, WEIR_MEMORY_PINNED, sizeof(uint32_t) * PAGES * 32 * SLOT,
                               &buffer));
    check(weir_view_dense(buffer, 0, sizeof(uint32_t), 4, receiving ? by_head : by_token, &pool));
    if (receiving)
        check(weir_view_permute(&pool, (const uint32_t[]){0, 2, 1, 3}));
    return pool;
}

int main(int argc, char **argv)
{
    static const int32_t tables[2][5] = {{6, 1, 4, 0, 3}, {2, 7, 5}};
    int rank;
    int ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks != 2)
        fail("run it with two ranks");

    int peer = 1 - rank;
    const weir_transport transport = {sizeof transport, .user = &peer, .exchange = exchange};
    weir_device *device;
    weir_stream *stream;
    weir_link *link;
    check(weir_device_open(argc > 1 ? argv[1] : "host", NULL, &device));
    check(weir_stream_create(device, NULL, &stream));
    check(weir_link_create(device, &transport, NULL, &link));

    const weir_view pool = create_pool(device, rank == 1);
    weir_payload request = {sizeof request, .table = {tables[rank], .type = WEIR_S32},
                            .count = TOKENS, .type = WEIR_U32};
    check(weir_pages_create(&pool, 1, 0, 1, &request.pages));
    if (rank == 0) {
        for (int i = 0; i < TOKENS * SLOT; i++)
            *element(&pool, tables[0], i / SLOT, i % SLOT) = (uint32_t)i;
        check(weir_stream_send(stream, link, &request));
    } else {
        check(weir_stream_receive(stream, link, &request));
        check(weir_stream_synchronize(stream));
        for (int i = 0; i < TOKENS * SLOT; i++)
            if (*element(&pool, tables[1], i / SLOT, i % SLOT) != (uint32_t)i)
                fail("an element is wrong");
        printf("%d tokens arrived in their pages\n", TOKENS);
    }

    weir_link_destroy(link);
    weir_pages_release(request.pages);
    weir_buffer_release(pool.buffer);
    weir_stream_release(stream);
    weir_device_release(device);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
