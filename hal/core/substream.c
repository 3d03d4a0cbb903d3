/* Lending substreams, and taking them back. stream.c ends those that nobody has. */
#include "hal/core/failure.h"
#include "hal/core/submit.h"

#include <stdio.h>

/* A spare on another device is kept by that device, since the parent must not keep it open. */
static weir_stream **spares_of(weir_stream *parent, weir_device *device)
{
    return device == parent->device ? &parent->spares : &device->peer_substreams;
}

bool wr_stream_return_to_parent(weir_stream *stream)
{
    weir_stream *parent = stream->parent;
    wr_lock();
    const bool returned = parent->lends && !wr_has_failed(stream->failure);
    if (returned) {
        weir_stream **spares = spares_of(parent, stream->device);
        stream->keeps_open = false; /* A spare must not keep its device from closing. */
        stream->next_spare = *spares;
        *spares = stream;
    }
    wr_unlock();
    return returned;
}

static weir_stream *take_spare(weir_stream *parent, weir_device *device)
{
    wr_lock();
    weir_stream **link = spares_of(parent, device);
    while (*link && (*link)->parent != parent)
        link = &(*link)->next_spare;
    weir_stream *spare = *link;
    if (spare) {
        *link = spare->next_spare;
        spare->keeps_open = true;
        weir_device_retain(spare->device);
        spare->references = 1;
    }
    wr_unlock();
    return spare;
}

/* Whether a spare can be lent. One that is still in a capture can take only work that `follows` its
 * parent, and only if the parent is in the same capture. */
static bool is_fit(weir_stream *spare, bool follows)
{
    uint64_t capture, of_parent;
    /* Looking for a failure that is not yet latched reads the fault word of each queued copy. Work
     * that the parent will join skips that, since the join passes the failure on. */
    const bool failed = follows ? wr_has_failed(spare->failure)
                                : wr_failure_up_to(spare->failure, WR_NEVER) != WEIR_OK;
    if (failed || wr_stream_capture(spare, &capture) != WEIR_OK)
        return false;
    return capture == 0 || (follows && wr_stream_capture(spare->parent, &of_parent) == WEIR_OK &&
                            of_parent == capture);
}

static weir_stream *take_fit_spare(weir_stream *parent, weir_device *device, bool follows)
{
    weir_stream *spare, *unfit = NULL;
    while ((spare = take_spare(parent, device)) && !is_fit(spare, follows)) {
        spare->next_spare = unfit;
        unfit = spare;
    }
    for (weir_stream *next; unfit; unfit = next) {
        next = unfit->next_spare;
        weir_stream_release(unfit);
    }
    return spare;
}

static weir_status create_substream(weir_stream *parent, weir_device *device,
                                    weir_stream **out_stream)
{
    const bool for_peer = device != parent->device;
    char name[128];
    (void)snprintf(name, sizeof name, "substream of %s", weir_stream_name(parent));
    const weir_stream_options options = {sizeof options, name, WEIR_PRIORITY_NUMBER,
                                         for_peer ? 0 : parent->priority};
    if (for_peer)
        wr_device_end_peer_substreams(device, true);
    weir_stream *stream;
    WR_TRY(weir_stream_create(device, &options, &stream));
    /* Made now so that a join cannot fail for want of an event: in a capture it has no fallback. */
    const weir_status status = wr_stream_create_tail(stream);
    if (status != WEIR_OK) {
        wr_error cause;
        wr_error_save(&cause, status);
        weir_stream_release(stream);
        return wr_error_raise(&cause);
    }
    stream->parent = wr_stream_weak_retain(parent);
    stream->serves_peer = for_peer || parent->serves_peer;
    *out_stream = stream;
    return WEIR_OK;
}

static weir_status lend(weir_stream *parent, weir_device *device, bool follows,
                        weir_stream **out_stream)
{
    WR_TRY(wr_device_check(device));
    weir_stream *spare = take_fit_spare(parent, device, follows);
    if (!spare)
        return create_substream(parent, device, out_stream);
    *out_stream = spare;
    return WEIR_OK;
}

weir_status weir_stream_substream(weir_stream *parent, weir_stream **out_stream)
{
    WR_REQUIRE(parent);
    WR_REQUIRE(out_stream);
    return lend(parent, parent->device, false, out_stream);
}

weir_status wr_stream_borrow(weir_stream *parent, weir_device *device, weir_stream **out_side)
{
    return lend(parent, device, true, out_side);
}
