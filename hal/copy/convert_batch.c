#include "hal/copy/convert_batch.h"

#include "hal/copy/view.h"
#include "hal/tensor/view.h"

typedef struct converting_batch {
    const wr_conversion *conversion;
    const weir_piece *pieces;
    size_t count;
} converting_batch;

static weir_view side_of(const wr_conversion *conversion, const weir_piece *piece, bool dst)
{
    const uint32_t size = dst ? conversion->types.dst_size : conversion->types.src_size;
    return (weir_view){dst ? piece->dst : piece->src,
                       dst ? piece->dst_offset : piece->src_offset,
                       size,
                       1,
                       {(int64_t)(piece->size / conversion->types.dst_size)},
                       {size}};
}

static weir_status check_piece(const wr_conversion *conversion, const weir_piece *piece)
{
    const weir_view dst = side_of(conversion, piece, true);
    const weir_view src = side_of(conversion, piece, false);
    WR_TRY(
        wr_buffer_check(piece->dst, piece->dst_offset, piece->size, WEIR_WRITE, "the destination"));
    if (piece->size % dst.element_size != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT, "%zu bytes are no whole number of %s elements",
                       piece->size, weir_type_name(conversion->types.dst_type));
    WR_TRY(wr_view_check(&src, "the source"));
    return wr_views_check_conversion(conversion, &dst, &src);
}

static weir_status convert_pieces(wr_copier *copier, void *context)
{
    const converting_batch *work = context;
    const size_t most = WR_MIN(work->count, WR_PAIRS_AT_ONCE);
    if (most == 0)
        return WEIR_OK;
    weir_view *views = wr_allocate(2 * most, sizeof *views);
    weir_status status = views ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    for (size_t first = 0; status == WEIR_OK && first < work->count; first += most) {
        const size_t count = WR_MIN(most, work->count - first);
        for (size_t i = 0; i < count; i++) {
            views[i] = side_of(work->conversion, &work->pieces[first + i], true);
            views[most + i] = side_of(work->conversion, &work->pieces[first + i], false);
        }
        status = wr_copy_views(copier, work->conversion, views, views + most, count);
    }
    free(views);
    return status;
}

weir_status wr_convert_batch(weir_stream *stream, const wr_conversion *conversion,
                             const weir_piece *pieces, size_t count,
                             const weir_copy_options *options)
{
    const weir_view *scale = conversion->scale;
    if (scale && wr_element_count(scale->rank, scale->shape) != 1)
        return wr_fail(WEIR_INVALID_ARGUMENT, "a batch of pieces takes a scale of one element");
    for (size_t i = 0; i < count; i++) {
        const weir_status status = check_piece(conversion, &pieces[i]);
        if (status != WEIR_OK)
            return wr_fail_in(status, "piece %zu", i);
    }
    return wr_copier_run(stream, "copy batch", options, convert_pieces,
                         &(converting_batch){conversion, pieces, count});
}
