/*
 * Batches of pieces. A batch goes in rounds, one after another, so only pieces of one round can
 * conflict. A round in which some do is halved until none does.
 */
#include "hal/copy/conflict.h"
#include "hal/copy/convert_batch.h"
#include "hal/copy/dispatch.h"
#include "hal/copy/in_place.h"
#include "hal/copy/piece.h"
#include "hal/copy/touch.h"
#include "hal/copy/tuning.h"

/* The device is idle until all are checked, so pieces like a valid one get a quicker check. */
static const weir_piece *skip_alike(const weir_piece *valid, const weir_piece *end)
{
    const weir_buffer *const dst = valid->dst;
    const weir_buffer *const src = valid->src;
    const size_t size = valid->size;
    const size_t last_dst = dst->size - size;
    const size_t last_src = src->size - size;
    const weir_piece *piece = valid + 1;
    while (piece != end && piece->dst == dst && piece->src == src && piece->size <= size &&
           piece->dst_offset <= last_dst && piece->src_offset <= last_src)
        piece++;
    return piece;
}

static weir_status check_pieces(const weir_piece *pieces, size_t count)
{
    const weir_piece *const end = pieces + count;
    for (const weir_piece *piece = pieces; piece != end; piece = skip_alike(piece, end)) {
        if (wr_piece_is_valid(piece))
            continue;
        const weir_status status = wr_piece_check(piece);
        return wr_fail_in(status, "piece %td", piece - pieces);
    }
    return WEIR_OK;
}

typedef struct batch {
    const weir_piece *pieces;
    size_t count;
    const weir_piece *next;
    const weir_piece *end;
    weir_piece *round;
} batch;

/* Joins two pieces, unless the second reads what the first wrote. */
static bool join(weir_piece *piece, const weir_piece *next)
{
    if (!wr_piece_continues(piece, next))
        return false;
    weir_piece joined = *piece;
    joined.size += next->size;
    if (wr_piece_overlaps_itself(&joined))
        return false;
    *piece = joined;
    return true;
}

static size_t fill_round(batch *work, size_t most)
{
    const weir_piece *next = work->next;
    weir_piece *round = work->round;
    size_t count = 0;
    for (; next != work->end; next++) {
        if (next->size == 0 || (count > 0 && join(&round[count - 1], next)))
            continue;
        if (count == most)
            break;
        round[count++] = *next;
    }
    work->next = next;
    return count;
}

static weir_status copy_in_order(wr_copier *copier, weir_piece *pieces, size_t count, void *room)
{
    if (count <= 1)
        return count == 1 ? wr_copy_piece(copier, pieces) : WEIR_OK;
    if ((copier->options.flags & WEIR_COPY_UNIQUE) || !wr_pieces_conflict(pieces, count, room))
        return wr_copy_pieces(copier, pieces, count, false);
    WR_TRY(copy_in_order(copier, pieces, count / 2, room));
    return copy_in_order(copier, pieces + count / 2, count - count / 2, room);
}

static weir_status copy_batch(wr_copier *copier, void *context)
{
    batch *work = context;
    if (work->count == 0)
        return WEIR_OK;
    const size_t largest = WR_MIN(work->count, WR_LARGEST_ROUND);
    const size_t size = largest * (sizeof *work->round + WR_CONFLICT_ROOM);
    weir_piece *round = malloc(size); /* Clearing it would take as long as using it. */
    if (!round)
        return wr_fail(WEIR_OUT_OF_MEMORY, "cannot allocate %zu bytes", size);
    work->round = round;
    work->next = work->pieces;
    work->end = work->pieces + work->count;
    weir_status status = WEIR_OK;
    for (size_t most = WR_FIRST_ROUND; status == WEIR_OK && work->next != work->end;) {
        status = copy_in_order(copier, round, fill_round(work, most), round + largest);
        most = WR_MIN(WR_ROUND_GROWTH * most, WR_LARGEST_ROUND);
    }
    free(round);
    return status == WEIR_OK ? wr_touch_pieces(copier, work->pieces, work->count) : status;
}

weir_status weir_stream_copy_batch(weir_stream *stream, const weir_piece *pieces, size_t count,
                                   const weir_copy_options *options)
{
    WR_REQUIRE(stream);
    if (count > 0)
        WR_REQUIRE(pieces);
    wr_conversion room;
    const wr_conversion *conversion;
    WR_TRY(wr_conversion_read(options, &room, &conversion));
    if (conversion && conversion->changes_values)
        return wr_convert_batch(stream, conversion, pieces, count, options);
    if (count > 0)
        WR_TRY(check_pieces(pieces, count));
    return wr_copier_run(stream, "copy batch", options, copy_batch, &(batch){pieces, count});
}
