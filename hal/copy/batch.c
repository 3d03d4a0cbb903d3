/*
 * A batch goes in waves, one after another, so only pieces within a wave can be in each other's
 * way. A wave in which some are is halved until none is.
 */
#include "hal/base/memory.h"
#include "hal/copy/conflict.h"
#include "hal/copy/route.h"
#include "hal/copy/touch.h"
#include "hal/copy/tuning.h"
#include "hal/copy/wave.h"

/* The device waits for the checks, so pieces that have the buffers of a valid one get few. */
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
    wr_copier copier;
    const weir_piece *next;
    const weir_piece *end;
    weir_piece *wave;
    void *room;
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

static size_t fill_wave(batch *work, size_t most)
{
    const weir_piece *next = work->next;
    weir_piece *wave = work->wave;
    size_t count = 0;
    for (; next != work->end; next++) {
        if (next->size == 0 || (count > 0 && join(&wave[count - 1], next)))
            continue;
        if (count == most)
            break;
        wave[count++] = *next;
    }
    work->next = next;
    return count;
}

static weir_status copy_in_order(batch *work, weir_piece *pieces, size_t count)
{
    if (count <= 1)
        return count == 1 ? wr_copy_piece(&work->copier, pieces) : WEIR_OK;
    if ((work->copier.options.flags & WEIR_COPY_UNIQUE) ||
        !wr_pieces_conflict(pieces, count, work->room))
        return wr_copy_wave(&work->copier, pieces, count);
    WR_TRY(copy_in_order(work, pieces, count / 2));
    return copy_in_order(work, pieces + count / 2, count - count / 2);
}

static weir_status copy_batch(batch *work, const weir_piece *pieces, size_t count)
{
    const size_t largest = WR_MIN(count, WR_LARGEST_WAVE);
    const size_t each = sizeof *work->wave + WR_CONFLICT_ROOM;
    /* Clearing this would take as long as using it. */
    weir_piece *wave = malloc(largest * each);
    if (!wave)
        return wr_fail(WEIR_OUT_OF_MEMORY, "cannot allocate %zu bytes", largest * each);
    work->wave = wave;
    work->room = wave + largest;
    work->next = pieces;
    work->end = pieces + count;
    weir_status status = WEIR_OK;
    for (size_t most = WR_FIRST_WAVE; status == WEIR_OK && work->next != work->end;) {
        status = copy_in_order(work, work->wave, fill_wave(work, most));
        most = WR_MIN(WR_WAVE_GROWTH * most, WR_LARGEST_WAVE);
    }
    free(wave);
    return status == WEIR_OK ? wr_touch_pieces(&work->copier, pieces, count) : status;
}

weir_status weir_stream_copy_batch(weir_stream *stream, const weir_piece *pieces, size_t count,
                                   const weir_copy_options *options)
{
    weir_copy_options ours;
    batch work;
    WR_REQUIRE(stream);
    WR_TRY(wr_copy_options_read(&ours, options));
    if (count > 0) {
        WR_REQUIRE(pieces);
        WR_TRY(check_pieces(pieces, count));
    }
    wr_copier_begin(&work.copier, stream, "copy batch", &ours);
    return wr_copier_end(&work.copier, count > 0 ? copy_batch(&work, pieces, count) : WEIR_OK);
}
