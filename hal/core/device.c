/* An open device: entering it, what it can do, its peers and attachments, and its loss. */
#include "hal/core/device.h"

#include "hal/base/memory.h"
#include "hal/core/failure.h"

/* Both lists only grow, under `attaching`, and are read without a lock. */
typedef struct wr_attachment {
    struct wr_attachment *next;
    const wr_attachment_kind *kind;
    void *state;
} wr_attachment;

typedef struct wr_peer {
    struct wr_peer *next;
    uint64_t id;
} wr_peer;

weir_status wr_device_refuse(const weir_device *device)
{
    if (!wr_device_is_inherited(device))
        return wr_error_raise(&device->loss);
    return wr_fail(WEIR_FAILED_PRECONDITION,
                   "this handle of %s was made before fork(), and cannot be used in the child",
                   device->name);
}

weir_status wr_device_note(weir_device *device, weir_status status)
{
    if (status != WEIR_DEVICE_LOST)
        return status;
    wr_error_prefix("%s is lost", device->name);
    wr_lock();
    if (!device->lost) {
        wr_error_save(&device->loss, status);
        device->lost = true;
        wr_failures_spread();
        wr_threads_wake_watcher(true);
        wr_announce();
    }
    wr_unlock();
    (void)wr_error_raise(&device->loss); /* Everyone is told the first cause. */
    return status;
}

static weir_status enter(weir_device *device, wr_device_scope *scope)
{
    const weir_backend *backend = device->backend;
    *scope = (wr_device_scope){.device = device};
    if (backend->enter)
        WR_TRY(wr_device_note(device, backend->enter(device->native, &scope->previous)));
    if (backend->exchange_capture_mode)
        scope->capture_mode = backend->exchange_capture_mode(device->native, 0);
    return WEIR_OK;
}

weir_status wr_device_enter(weir_device *device, wr_device_scope *scope)
{
    WR_TRY(wr_device_check(device));
    return enter(device, scope);
}

/* A release cannot report a failure, and would leak. So it tries twice. */
bool wr_device_enter_to_free(weir_device *device, wr_device_scope *scope)
{
    for (int attempt = 0; attempt < 2; attempt++)
        if (enter(device, scope) == WEIR_OK)
            return true;
    return false;
}

weir_status wr_device_leave(wr_device_scope *scope, weir_status status)
{
    weir_device *device = scope->device;
    if (device->backend->exchange_capture_mode)
        (void)device->backend->exchange_capture_mode(device->native, scope->capture_mode);
    if (device->backend->leave)
        device->backend->leave(device->native, scope->previous);
    return wr_device_note(device, status);
}

void wr_device_relax_thread(weir_device *device)
{
    wr_device_scope scope;
    if (!device->backend->exchange_capture_mode || wr_device_enter(device, &scope) != WEIR_OK)
        return;
    scope.capture_mode = 0; /* What leaving restores. */
    (void)wr_device_leave(&scope, WEIR_OK);
}

static bool has_functions_for(const weir_backend *backend, weir_device_key key)
{
    switch (key) {
    case WEIR_DEVICE_HAS_HOST_KERNELS:
    case WEIR_DEVICE_HAS_CLUSTERS:
        return backend->launch != NULL;
    case WEIR_DEVICE_HAS_MODULES:
        return backend->module_load != NULL;
    case WEIR_DEVICE_HAS_TIMING:
        return backend->event_elapsed != NULL;
    case WEIR_DEVICE_HAS_CAPTURE:
        return backend->capture_query != NULL;
    case WEIR_DEVICE_HAS_REGISTRATION:
        return backend->memory_register != NULL;
    case WEIR_DEVICE_HAS_COPY_KERNELS:
        return backend->copy_descriptor != NULL;
    case WEIR_DEVICE_HAS_BATCHED_COPIES:
        return backend->copy_batch != NULL;
    default:
        return true;
    }
}

static weir_status learn_key(weir_device *device, weir_device_key key)
{
    int64_t value = 0;
    const weir_status status = device->backend->device_query(device->native, key, &value);
    if (status != WEIR_OK && status != WEIR_UNSUPPORTED)
        return status;
    const bool known = status == WEIR_OK;
    const bool is_capability = key >= WEIR_DEVICE_HAS_HOST_MEMORY;
    if (is_capability)
        device->numbers[key] = known && value != 0 && has_functions_for(device->backend, key);
    else if (known)
        device->numbers[key] = value;
    device->answered |= (uint32_t)(known || is_capability) << key;
    return WEIR_OK;
}

weir_status wr_device_learn(weir_device *device)
{
    device->numbers[WEIR_DEVICE_ORDINAL] = device->ordinal;
    device->answered = 1 << WEIR_DEVICE_ORDINAL;
    wr_device_scope scope;
    WR_TRY(wr_device_enter(device, &scope));
    weir_status status = WEIR_OK;
    for (int key = WEIR_DEVICE_ORDINAL + 1; key < WR_DEVICE_KEY_COUNT && status == WEIR_OK; key++)
        status = learn_key(device, (weir_device_key)key);
    return wr_device_leave(&scope, status);
}

const char *weir_device_name(const weir_device *device)
{
    return device->name;
}

weir_status weir_device_query(weir_device *device, weir_device_key key, int64_t *out_value)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_value);
    if ((unsigned)key >= WR_DEVICE_KEY_COUNT || !(device->answered >> key & 1))
        return wr_fail(WEIR_UNSUPPORTED, "%s has no number for key %d", device->name, (int)key);
    int64_t value = device->numbers[key];
    if (key == WEIR_DEVICE_FREE_MEMORY)
        WR_TRY_ON(device, device->backend->device_query(device->native, key, &value));
    *out_value = value;
    return WEIR_OK;
}

weir_status weir_device_query_text(weir_device *device, weir_device_text_key key,
                                   const char **out_text)
{
    WR_REQUIRE(device);
    WR_REQUIRE(out_text);
    const weir_backend *backend = device->backend;
    const char *text = backend->name;
    if (key != WEIR_DEVICE_BACKEND) {
        if (!backend->device_query_text)
            return wr_fail(WEIR_UNSUPPORTED, "%s has no text for key %d", device->name, (int)key);
        WR_TRY_ON(device, backend->device_query_text(device->native, key, &text));
    }
    *out_text = text;
    return WEIR_OK;
}

bool wr_device_reaches(const weir_device *device, const weir_device *peer)
{
    if (device == peer || (wr_device_has(device, WEIR_DEVICE_HAS_HOST_MEMORY) &&
                           wr_device_has(peer, WEIR_DEVICE_HAS_HOST_MEMORY)))
        return true;
    const wr_peer *known = device->peers;
    while (known && known->id != peer->id)
        known = known->next;
    return known != NULL;
}

static weir_status add_peer(weir_device *device, weir_device *peer)
{
    if (wr_device_reaches(device, peer))
        return WEIR_OK;
    if (device->backend != peer->backend || !device->backend->device_enable_peer)
        return wr_fail(WEIR_UNSUPPORTED, "%s cannot reach the memory of %s", device->name,
                       peer->name);
    WR_TRY_ON(device, device->backend->device_enable_peer(device->native, peer->native));
    wr_peer *added = wr_allocate(1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    *added = (wr_peer){device->peers, peer->id};
    device->peers = added;
    return WEIR_OK;
}

weir_status weir_device_enable_peer(weir_device *device, weir_device *peer)
{
    WR_REQUIRE(device);
    WR_REQUIRE(peer);
    WR_TRY(wr_device_check(device));
    WR_TRY(wr_device_check(peer));
    pthread_mutex_lock(&device->attaching);
    const weir_status status = add_peer(device, peer);
    pthread_mutex_unlock(&device->attaching);
    return status;
}

static bool find_attachment(const weir_device *device, const wr_attachment_kind *kind,
                            void **out_state)
{
    const wr_attachment *found = device->attachments;
    wr_happens_after(&device->attachments);
    while (found && found->kind != kind)
        found = found->next;
    if (found)
        *out_state = found->state;
    return found != NULL;
}

static weir_status attach(weir_device *device, const wr_attachment_kind *kind, void **out_state)
{
    wr_attachment *added = wr_allocate(1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    *added = (wr_attachment){.next = device->attachments, .kind = kind};
    const weir_status status = kind->create(device, &added->state);
    if (status != WEIR_OK) {
        free(added);
        return status;
    }
    wr_happens_before(&device->attachments);
    device->attachments = added;
    *out_state = added->state;
    return WEIR_OK;
}

weir_status wr_device_attachment(weir_device *device, const wr_attachment_kind *kind,
                                 void **out_state)
{
    WR_TRY(wr_device_check(device));
    if (find_attachment(device, kind, out_state))
        return WEIR_OK;
    pthread_mutex_lock(&device->attaching);
    const weir_status status =
        find_attachment(device, kind, out_state) ? WEIR_OK : attach(device, kind, out_state);
    pthread_mutex_unlock(&device->attaching);
    return status;
}

void wr_device_detach_all(weir_device *device)
{
    for (wr_attachment *attachment; (attachment = device->attachments); free(attachment)) {
        device->attachments = attachment->next;
        if (attachment->kind->destroy)
            attachment->kind->destroy(attachment->state);
    }
    for (wr_peer *peer; (peer = device->peers); free(peer))
        device->peers = peer->next;
}
