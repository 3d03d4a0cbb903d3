/* The race checker: each access is tried against other streams' that may still be running. */
#include "hal/base/options.h"
#include "hal/core/buffer.h"
#include "hal/core/observer.h"
#include "hal/core/stream.h"
#include "hal/debug/clocks.h"
#include "hal/debug/report.h"

#include <string.h>
#include <weir/debug.h>

enum {
    MOST_REPORTS = 1000 /* That wait to be taken. */
};

/* One for each device that is checked. */
typedef struct race_checker {
    wr_observer observer;
    uint64_t device; /* Its id. */
    wr_text reports;
    size_t report_count;
    wr_map reported;    /* Their hashes. */
    wr_error pending;   /* What the next wait returns. */
    size_t later_races; /* Races found since that one. */
} race_checker;

/* Work on one device can race with work on another, so all share these clocks. */
static struct {
    pthread_mutex_t lock; /* Of this and of every checker. */
    wr_clocks clocks;
    size_t checkers;
} process = {PTHREAD_MUTEX_INITIALIZER};

/* An access that is being compared with earlier ones. */
typedef struct new_access {
    race_checker *owner;
    const weir_buffer *buffer;
    wr_access access;
    weir_status status;
} new_access;

static int64_t address_of(const weir_buffer *buffer)
{
    return (int64_t)wr_buffer_start(buffer);
}

/* If a table on the device picks the bytes of one access, a conflict is certain only when the other
 * covers all the bytes that the table could pick. */
static bool conflict(const wr_access *a, const wr_access *b, int64_t *out_address)
{
    if (a->space != b->space)
        return false;
    if (a->exact && b->exact)
        return wr_regions_overlap(&a->region, &b->region, out_address) == WR_OVERLAPPING;
    return (a->exact && wr_region_covers(&a->region, &b->region)) ||
           (b->exact && wr_region_covers(&b->region, &a->region));
}

static weir_status report(race_checker *owner, const wr_race *race)
{
    const uint64_t hash = wr_race_hash(race);
    const bool known = wr_map_get(&owner->reported, hash) != WR_MAP_NONE;
    const bool first = owner->pending.status == WEIR_OK;
    wr_text text = {0};
    char *line;
    size_t size;
    owner->later_races += !first && !known;
    if (!first && (known || owner->report_count == MOST_REPORTS))
        return WEIR_OK;
    wr_race_describe(race, &text);
    WR_TRY(wr_text_finish(&text, &line, &size));
    if (first)
        wr_error_save(&owner->pending, wr_fail(WEIR_RACE, "%.*s", (int)size - 1, line));
    const bool keep = !known && owner->report_count < MOST_REPORTS;
    wr_text_append(&owner->reports, line, keep ? size : 0);
    owner->report_count += keep;
    free(line);
    return keep ? wr_map_add(&owner->reported, hash, 0) : WEIR_OK;
}

static bool try_against(void *context, const wr_access *earlier)
{
    new_access *next = context;
    int64_t shared = 0;
    if (!conflict(earlier, &next->access, &shared))
        return false;
    /* A slice without a name goes by its root's, so its bytes are counted from there too. */
    const weir_buffer *named =
        wr_name_get(&next->buffer->name, NULL) ? next->buffer : next->buffer->root;
    next->status = report(next->owner, &(wr_race){earlier, &next->access, wr_buffer_name(named),
                                                  address_of(named), shared});
    return true;
}

/* Tries an access against all work that `timeline` has not waited for, and adds it there. The host
 * has no timeline: what it has waited for is forgotten, and its access ends before later work. */
static weir_status check_access(race_checker *owner, wr_timeline *timeline, wr_operation *operation,
                                const weir_use *use, bool exact)
{
    const weir_buffer *buffer = use->view.buffer;
    const bool on_device = !buffer->host_address && buffer->memory != WEIR_MEMORY_FILE;
    new_access next = {owner, buffer};
    next.access = (wr_access){.operation = operation,
                              .root = buffer->root->borrowed ? NULL : buffer->root,
                              .space = on_device ? buffer->device->id + 1 : 0,
                              .writes = use->access != WEIR_READ,
                              .exact = exact,
                              .region = wr_region_of_view(&use->view)};
    next.access.region.offset += address_of(buffer);
    if (next.access.region.extent == 0)
        return WEIR_OK;
    for (const wr_timeline *other = process.clocks.timelines; other; other = other->next) {
        if (other != timeline && other->accesses.count > 0)
            wr_accesses_search(&other->accesses, &next.access,
                               timeline ? wr_clocks_seen(timeline, other) : 0, try_against, &next);
        WR_TRY(next.status);
    }
    return timeline ? wr_accesses_add(&timeline->accesses, &next.access) : WEIR_OK;
}

static weir_status check_host_uses(race_checker *owner, const char *name, const weir_use *uses,
                                   size_t count)
{
    wr_operation *operation = wr_operation_create(name, "", WR_ON_HOST);
    weir_status status = operation ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    for (size_t i = 0; i < count && status == WEIR_OK; i++)
        status = check_access(owner, NULL, operation, &uses[i], true);
    wr_operation_release(operation);
    return status;
}

/* Wrappers of one native stream are one queue; a per-thread stream is one for each thread. */
static uint64_t queue_of(const weir_stream *stream)
{
    static _Thread_local char thread;
    const weir_backend *backend = stream->device->backend;
    /* DLPack's number is the same for both handles of a default stream. */
    const uint64_t handle = backend->dlpack_stream_number
                                ? (uint64_t)backend->dlpack_stream_number(stream->native)
                                : (uintptr_t)stream->native;
    return wr_hash_word(
        wr_hash_word(stream->device->id, stream->per_thread ? (uintptr_t)&thread : 0), handle);
}

static weir_status advance(const wr_notice *notice, wr_timeline **out_timeline)
{
    const weir_stream *stream = notice->stream;
    const uint64_t queue = queue_of(stream);
    WR_TRY(wr_clocks_advance(&process.clocks, stream->id, queue, notice->position, out_timeline));
    (*out_timeline)->device = stream->device->id;
    (*out_timeline)->exposed = stream->exposed;
    if (!notice->submission)
        return WEIR_OK;
    (*out_timeline)->queue = queue; /* The next wrapper of that queue follows this timeline. */
    return wr_map_set(&process.clocks.by_queue, queue, stream->id);
}

static weir_status begin(const wr_notice *notice)
{
    wr_timeline *timeline;
    WR_TRY(advance(notice, &timeline));
    wr_operation_release(timeline->operation);
    timeline->operation = wr_operation_create(notice->submission->name,
                                              weir_stream_name(notice->stream), timeline->last);
    return timeline->operation ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

/* An event that was recorded outside weir may have been recorded on any stream whose native handle
 * the caller has, so a wait for it counts as a wait for all of those. */
static weir_status follow_wait(const wr_notice *notice)
{
    wr_clocks *clocks = &process.clocks;
    wr_timeline *timeline;
    WR_TRY(advance(notice, &timeline));
    if (notice->source) {
        const wr_timeline *source = wr_clocks_find(clocks, notice->source->id);
        return source ? wr_clocks_wait(clocks, timeline, source, notice->source_position) : WEIR_OK;
    }
    for (const wr_timeline *other = clocks->timelines; other; other = other->next)
        if (other->exposed)
            WR_TRY(wr_clocks_wait(clocks, timeline, other, other->last));
    return WEIR_OK;
}

static void forget_memory(const weir_buffer *root)
{
    const wr_span span = {address_of(root), address_of(root) + (int64_t)root->size};
    for (wr_timeline *each = process.clocks.timelines; each; each = each->next)
        wr_accesses_forget_buffer(&each->accesses, root, span);
}

/* Pooled memory may still be in use by earlier work on its stream, as if that wrote all of it. */
static weir_status follow_allocation(race_checker *owner, const wr_notice *notice)
{
    weir_buffer *buffer = (weir_buffer *)notice->buffer;
    wr_timeline *timeline = wr_clocks_find(&process.clocks, notice->stream->id);
    if (!timeline || timeline->completed >= timeline->last)
        return WEIR_OK;
    const weir_use use = wr_use_of_range(buffer, 0, buffer->size, WEIR_WRITE);
    wr_operation *operation =
        wr_operation_create("allocation", weir_stream_name(notice->stream), timeline->last);
    const weir_status status =
        operation ? check_access(owner, timeline, operation, &use, true) : WEIR_OUT_OF_MEMORY;
    wr_operation_release(operation);
    return status;
}

static weir_status follow(race_checker *owner, const wr_notice *notice)
{
    wr_timeline *timeline;
    switch (notice->kind) {
    case WR_NOTICE_STREAM_CREATED:
        if (!notice->stream->wrapped) /* Its handle may have been that of an earlier stream. */
            wr_map_remove(&process.clocks.by_queue, queue_of(notice->stream));
        return WEIR_OK;
    case WR_NOTICE_STREAM_ENDED:
        wr_clocks_end(&process.clocks, notice->stream->id);
        return WEIR_OK;
    case WR_NOTICE_BEGIN:
        return begin(notice);
    case WR_NOTICE_TOUCH:
        timeline = wr_clocks_find(&process.clocks, notice->stream->id);
        if (!timeline || !timeline->operation)
            return WEIR_OK;
        return check_access(owner, timeline, timeline->operation, notice->use, notice->exact);
    case WR_NOTICE_RECORDED:
    case WR_NOTICE_EXPOSED:
        return advance(notice, &timeline);
    case WR_NOTICE_WAITED:
        return follow_wait(notice);
    case WR_NOTICE_COMPLETED:
        wr_clocks_complete(&process.clocks, notice->stream->id, notice->position);
        return WEIR_OK;
    case WR_NOTICE_DRAINED:
        wr_clocks_complete_ended(&process.clocks, owner->device);
        return WEIR_OK;
    case WR_NOTICE_MEMORY_ENDED:
        forget_memory(notice->buffer);
        return WEIR_OK;
    case WR_NOTICE_POOLED:
        return follow_allocation(owner, notice);
    case WR_NOTICE_HOST_USE:
        return check_host_uses(owner, notice->name, notice->use, 1);
    default:
        return WEIR_OK;
    }
}

static void notify(wr_observer *observer, const wr_notice *notice)
{
    race_checker *owner = (race_checker *)observer;
    wr_error cause; /* The caller may be on its way out with a failure of its own. */
    const bool enqueued = notice->kind >= WR_NOTICE_BEGIN && notice->kind <= WR_NOTICE_WAITED;
    if (enqueued && notice->submission->capture != 0)
        return; /* It runs only when a graph is launched, which weir does not see. */
    wr_error_save(&cause, WEIR_INTERNAL);
    pthread_mutex_lock(&process.lock);
    const weir_status status = follow(owner, notice);
    if (status != WEIR_OK && owner->pending.status == WEIR_OK)
        wr_error_save(&owner->pending, wr_fail_in(status, "the race checker missed some work"));
    pthread_mutex_unlock(&process.lock);
    (void)wr_error_raise(&cause);
}

static weir_status return_race(wr_observer *observer)
{
    race_checker *owner = (race_checker *)observer;
    pthread_mutex_lock(&process.lock);
    const weir_status status = wr_error_raise(&owner->pending);
    if (status == WEIR_RACE && owner->later_races > 0)
        wr_error_format(0, "%s Other races since then: %zu.", weir_error_message(),
                        owner->later_races);
    owner->pending.status = WEIR_OK;
    owner->later_races = 0;
    pthread_mutex_unlock(&process.lock);
    return status;
}

static void destroy(wr_observer *observer)
{
    race_checker *owner = (race_checker *)observer;
    pthread_mutex_lock(&process.lock);
    if (--process.checkers == 0)
        wr_clocks_free(&process.clocks);
    pthread_mutex_unlock(&process.lock);
    wr_text_free(&owner->reports);
    wr_map_free(&owner->reported);
    free(owner);
}

/* The parent's state may be half changed, and its devices are of no use here. */
static void restart_in_child(void)
{
    pthread_mutex_init(&process.lock, NULL);
    process.clocks = (wr_clocks){0};
    process.checkers = 0;
}

static void watch_for_fork(void)
{
    pthread_atfork(NULL, NULL, restart_in_child);
}

/* NULL if the device is not checked. */
static race_checker *checker_of(const weir_device *device)
{
    wr_observer *observer = device->observers;
    while (observer && observer->notify != notify)
        observer = observer->next;
    return (race_checker *)observer;
}

static weir_status attach(weir_device *device)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    pthread_mutex_lock(&process.lock);
    race_checker *added = checker_of(device) ? NULL : wr_allocate(1, sizeof *added);
    if (added) {
        process.checkers++;
        added->device = device->id;
        added->observer = (wr_observer){notify, return_race, destroy};
        wr_device_observe(device, &added->observer);
    }
    pthread_mutex_unlock(&process.lock);
    return checker_of(device) ? WEIR_OK : WEIR_OUT_OF_MEMORY;
}

/* This call is here and not in core because its one option is the checker. */
weir_status weir_device_open(const char *name, const weir_device_options *options,
                             weir_device **out_device)
{
    WR_REQUIRE(out_device);
    weir_device_options chosen;
    WR_TRY(WR_READ_STRUCT(&chosen, options));
    WR_TRY(wr_check_flags(chosen.flags, WEIR_DEVICE_CHECK_RACES, "options->flags"));
    const char *setting = getenv("WEIR_CHECK");
    const bool checked = (chosen.flags & WEIR_DEVICE_CHECK_RACES) ||
                         (setting && *setting && strcmp(setting, "0") != 0);
    weir_device *device;
    WR_TRY(wr_device_open(name, &device));
    const weir_status status = checked ? attach(device) : WEIR_OK;
    if (status == WEIR_OK)
        *out_device = device;
    else
        weir_device_release(device);
    return status;
}

bool weir_device_is_checked(const weir_device *device)
{
    return checker_of(device) != NULL;
}

weir_status weir_device_record_host_use(weir_device *device, const char *name, const weir_use *uses,
                                        size_t use_count)
{
    WR_REQUIRE(device);
    race_checker *owner = checker_of(device);
    if (!owner || use_count == 0)
        return WEIR_OK;
    WR_REQUIRE(uses);
    WR_TRY(wr_uses_check(uses, use_count));
    pthread_mutex_lock(&process.lock);
    const weir_status status = check_host_uses(owner, name ? name : "host code", uses, use_count);
    pthread_mutex_unlock(&process.lock);
    WR_TRY(status);
    return return_race(&owner->observer);
}

weir_status weir_device_take_races(weir_device *device, char **out_text, size_t *out_count)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_text);
    WR_REQUIRE(out_count);
    race_checker *owner = checker_of(device);
    if (!owner)
        return wr_fail(WEIR_FAILED_PRECONDITION, "%s was opened without WEIR_DEVICE_CHECK_RACES",
                       device->name);
    pthread_mutex_lock(&process.lock);
    const weir_status status = wr_text_finish(&owner->reports, out_text, NULL);
    if (status == WEIR_OK)
        *out_count = owner->report_count;
    if (owner->pending.status == WEIR_RACE)
        owner->pending.status = WEIR_OK;
    owner->report_count = owner->later_races = 0;
    wr_map_free(&owner->reported);
    pthread_mutex_unlock(&process.lock);
    return status;
}
