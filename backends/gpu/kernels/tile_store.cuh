/* Writes a tile from shared memory. A thread keeps to its columns, and goes down the rows. */
#ifndef WEIR_GPU_KERNELS_TILE_STORE_CUH
#define WEIR_GPU_KERNELS_TILE_STORE_CUH

#include "backends/gpu/kernels/walk.cuh"

/* A position in the table of rows, or of columns. */
struct alignas(WR_ROW_BYTES) packed_position {
    uint32_t low;  /* Of the offset. */
    uint32_t high; /* The shared offset, over 16 more bits of the other. */
};

struct alignas(WR_VECTOR) row_batch {
    packed_position rows[WR_ROW_BATCH];
};

/* The `high` of a row that only pads the table. */
constexpr uint32_t NO_ROW = UINT32_MAX;

WR_DEVICE uint32_t shared_of(packed_position entry)
{
    return entry.high >> 16;
}

WR_DEVICE uint64_t offset_of(packed_position entry)
{
    return (uint64_t)(entry.high & UINT16_MAX) << 32 | entry.low;
}

WR_DEVICE packed_position entry_of(const position &found)
{
    return {(uint32_t)found.offset, found.shared << 16 | (uint16_t)(found.offset >> 32)};
}

/* Past the last row, the walk starts again: a few may be written twice. */
WR_DEVICE void list_rows(const wr_tiles &tiles)
{
    WR_NO_UNROLL
    for (uint32_t at = threadIdx.x; at < tiles.table_rows; at += blockDim.x) {
        uint32_t group = at;
        const uint32_t member = take_digit(group, tiles.padded_group);
        const packed_position entry =
            entry_of(walk_to(tiles, tiles.rows, group * tiles.row_group + member));
        shared_at<packed_position>(tiles.table_offset + at * WR_ROW_BYTES) =
            member < tiles.row_group ? entry : packed_position{0, NO_ROW};
    }
}

/* Words need only the shared offsets, of a few columns more than there are. */
WR_DEVICE void list_columns(const wr_tiles &tiles)
{
    const bool words = tiles.store != WR_STORE_UNITS;
    WR_NO_UNROLL
    for (uint32_t at = threadIdx.x; at < tiles.columns.count + (words ? WR_WORD : 0);
         at += blockDim.x) {
        const position found = walk_to(tiles, tiles.columns, at);
        if (words)
            shared_at<uint16_t>(tiles.columns_offset + at * sizeof(uint16_t)) =
                (uint16_t)found.shared;
        else
            shared_at<packed_position>(tiles.columns_offset + at * WR_ROW_BYTES) = entry_of(found);
    }
}

WR_DEVICE uint32_t column_at(const wr_tiles &tiles, uint32_t column)
{
    return shared_at<uint16_t>(tiles.columns_offset + column * sizeof(uint16_t));
}

/* A thread's first row, over 16 bits of its number among the threads of a row. */
WR_DEVICE uint32_t find_seat(const wr_tiles &tiles)
{
    uint32_t team = threadIdx.x;
    const uint32_t in_row = take_digit(team, tiles.row_threads);
    const uint32_t first = team * WR_ROW_BATCH;
    return (first < tiles.row_step ? first : tiles.table_rows) << 16 | in_row;
}

/* What a thread writes of a tile. */
struct thread_share {
    uint64_t dst; /* Of the tile. */
    uint32_t in_row;
    uint32_t first_row; /* Beyond the table, if the thread is spare. */
};

/* Calls `write` with each batch of rows that is this thread's. */
template <typename Write>
WR_DEVICE void for_each_batch(const wr_tiles &tiles, const thread_share &mine, Write write)
{
    WR_NO_UNROLL
    for (uint32_t at = mine.first_row; at < tiles.table_rows; at += tiles.row_step)
        write(shared_at<row_batch>(tiles.table_offset + at * WR_ROW_BYTES));
}

template <typename Unit> WR_DEVICE void store_units(const wr_tiles &tiles, const thread_share &mine)
{
    const packed_position column =
        shared_at<packed_position>(tiles.columns_offset + mine.in_row * WR_ROW_BYTES);
    const uint64_t dst = opaque(mine.dst + offset_of(column));
    for_each_batch(tiles, mine, [&](const row_batch batch) {
        WR_UNROLL
        for (const packed_position entry : batch.rows)
            *global<Unit>(dst + offset_of(entry)) =
                shared_at<Unit>(shared_of(column) + shared_of(entry));
    });
}

/* The bytes of a row that come before its first whole word. */
WR_DEVICE int32_t head_of(uint64_t dst, packed_position entry)
{
    return (0 - (uint32_t)dst - entry.low) % WR_WORD;
}

/* Writes the units at both ends of each row that are in no whole word. */
template <typename Unit> WR_DEVICE void store_edges(const wr_tiles &tiles, const thread_share &mine)
{
    constexpr uint32_t UNITS = WR_WORD / sizeof(Unit);
    const uint32_t thread = opaque<uint32_t>(threadIdx.x);
    const uint32_t in_row = thread % (2 * UNITS);
    const uint32_t column = in_row < UNITS ? in_row : tiles.columns.count - 2 * UNITS + in_row;
    const uint32_t shared = column_at(tiles, column);
    const int32_t byte = column * sizeof(Unit);
    const int32_t bytes = tiles.columns.count * sizeof(Unit);
    WR_NO_UNROLL
    for (uint32_t at = thread / (2 * UNITS); at < tiles.table_rows;
         at += blockDim.x / (2 * UNITS)) {
        const packed_position entry =
            shared_at<packed_position>(tiles.table_offset + at * WR_ROW_BYTES);
        const int32_t head = head_of(mine.dst, entry);
        const uint64_t address = mine.dst + byte + offset_of(entry);
        const bool in_no_word =
            (uint32_t)(byte - head) >= (uint32_t)(bytes - head) / WR_WORD * WR_WORD;
        if (in_no_word & (entry.high != NO_ROW))
            *global<Unit>(address) = shared_at<Unit>(shared + shared_of(entry));
    }
}

/* The columns from which a thread makes its word of a row. A head puts that up to 3 bytes later. */
template <typename Unit, bool RAGGED> struct word_columns {
    static constexpr int UNITS = WR_WORD / sizeof(Unit);
    static constexpr int COUNT = RAGGED ? 2 * UNITS - 1 : UNITS;
    uint32_t shared[COUNT];
};

template <typename Unit, bool RAGGED>
WR_DEVICE word_columns<Unit, RAGGED> find_columns(const wr_tiles &tiles, const thread_share &mine)
{
    word_columns<Unit, RAGGED> columns;
    WR_UNROLL
    for (int k = 0; k < columns.COUNT; k++)
        columns.shared[k] = column_at(tiles, mine.in_row * columns.UNITS + k);
    return columns;
}

/* Writes this thread's word of a row, out of the two that it may straddle. */
template <typename Unit, bool RAGGED>
WR_DEVICE void store_word(const wr_tiles &tiles, const thread_share &mine, packed_position entry,
                          uint32_t low, uint32_t high, bool wanted)
{
    const int32_t head = RAGGED ? head_of(mine.dst, entry) : 0;
    const uint32_t byte = mine.in_row * WR_WORD + head;
    const uint64_t address = mine.dst + mine.in_row * WR_WORD + offset_of(entry) + (uint32_t)head;
    const uint32_t word = RAGGED ? __funnelshift_r(low, high, head * 8) : low;
    const bool inside = !RAGGED || byte <= tiles.columns.count * (uint32_t)sizeof(Unit) - WR_WORD;
    if (wanted & inside)
        *global<uint32_t>(address) = word;
}

template <typename Unit, bool RAGGED>
WR_DEVICE void store_gathered(const wr_tiles &tiles, const thread_share &mine)
{
    constexpr int SIZE = sizeof(Unit);
    constexpr int UNITS = WR_WORD / SIZE;
    const auto columns = find_columns<Unit, RAGGED>(tiles, mine);
    for_each_batch(tiles, mine, [&](const row_batch batch) {
        WR_UNROLL
        for (const packed_position entry : batch.rows) {
            /* Each unit goes where it would be without a head, and the word is then rotated. */
            uint32_t word = 0;
            WR_UNROLL
            for (int k = 0; k < UNITS; k++) {
                const uint32_t later = columns.shared[k + UNITS < columns.COUNT ? k + UNITS : k];
                const uint32_t column =
                    k * SIZE < head_of(mine.dst, entry) ? later : columns.shared[k];
                word += (uint32_t)shared_at<Unit>(column + shared_of(entry)) << k * SIZE * 8;
            }
            store_word<Unit, RAGGED>(tiles, mine, entry, word, word, true);
        }
    });
}

WR_DEVICE void transpose(uint32_t (&words)[2])
{
    const uint32_t first = __byte_perm(words[0], words[1], 0x5410);
    words[1] = __byte_perm(words[0], words[1], 0x7632);
    words[0] = first;
}

WR_DEVICE void transpose(uint32_t (&words)[4])
{
    uint32_t low[] = {__byte_perm(words[0], words[1], 0x5140),
                      __byte_perm(words[2], words[3], 0x5140)};
    uint32_t high[] = {__byte_perm(words[0], words[1], 0x7362),
                       __byte_perm(words[2], words[3], 0x7362)};
    transpose(low);
    transpose(high);
    words[0] = low[0];
    words[1] = low[1];
    words[2] = high[0];
    words[3] = high[1];
}

/* Here a word of shared memory holds one column of several rows, which a thread writes together. */
template <typename Unit, bool RAGGED>
WR_DEVICE void store_transposed(const wr_tiles &tiles, const thread_share &mine)
{
    constexpr int UNITS = WR_WORD / sizeof(Unit);
    const auto columns = find_columns<Unit, RAGGED>(tiles, mine);
    for_each_batch(tiles, mine, [&](const row_batch batch) {
        WR_UNROLL
        for (int first = 0; first < WR_ROW_BATCH; first += UNITS) {
            const packed_position *rows = batch.rows + first;
            uint32_t squares[2][UNITS] = {};
            WR_UNROLL
            for (int k = 0; k < columns.COUNT; k++)
                squares[k / UNITS][k % UNITS] =
                    shared_at<uint32_t>(columns.shared[k] + shared_of(rows[0]));
            transpose(squares[0]);
            transpose(squares[1]);
            WR_UNROLL
            for (int k = 0; k < UNITS; k++)
                store_word<Unit, RAGGED>(tiles, mine, rows[k], squares[0][k], squares[1][k],
                                         k == 0 || rows[k].high != NO_ROW);
        }
    });
}

template <typename Unit, bool RAGGED>
WR_DEVICE void store_words(const wr_tiles &tiles, const thread_share &mine)
{
    if (tiles.store == WR_STORE_TRANSPOSED)
        store_transposed<Unit, RAGGED>(tiles, mine);
    else
        store_gathered<Unit, RAGGED>(tiles, mine);
    if (RAGGED)
        store_edges<Unit>(tiles, mine);
}

template <typename Unit>
WR_DEVICE void store_narrow(const wr_tiles &tiles, const thread_share &mine)
{
    if (tiles.store == WR_STORE_UNITS)
        store_units<Unit>(tiles, mine);
    else if (tiles.ragged_rows)
        store_words<Unit, true>(tiles, mine);
    else
        store_words<Unit, false>(tiles, mine);
}

WR_DEVICE void store_tile(const wr_tiles &tiles, uint32_t seat, uint64_t dst)
{
    const thread_share mine = {dst, seat & UINT16_MAX, seat >> 16};
    if (tiles.unit == 4)
        store_units<uint32_t>(tiles, mine);
    else if (tiles.unit == 2)
        store_narrow<uint16_t>(tiles, mine);
    else
        store_narrow<uint8_t>(tiles, mine);
}

#endif
