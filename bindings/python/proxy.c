#include "bindings/python/proxy.h"

#include "bindings/python/recent.h"

#include <time.h>

enum {
    PAUSE_NS = 20000,
    MOST_PAUSES = 200
};

/* The GIL guards all of this. */
typedef struct wp_proxy {
    wp_chore chore;
    struct DLManagedTensorVersioned managed;
    weir_dlpack original;
    PyObject *object;
    size_t tensors;
    weir_event *end;                /* Follows the latest use that was noted, or NULL. */
    bool has_other_use;             /* Something that we do not see may still hold the memory. */
    struct wp_proxy *older, *newer; /* NULL unless it is in one of the lists. */
} wp_proxy;

/* The heads of circular lists of proxies without tensors. */
static wp_proxy ending = {.older = &ending, .newer = &ending}; /* Their work may go on. */
static wp_proxy ended = {.older = &ended, .newer = &ended};    /* The work that we saw is over. */
static wp_proxy unused = {.older = &unused, .newer = &unused}; /* And there was no other. */

/* Takes a proxy out of its list, and appends it to `list` unless that is NULL. */
static void move_to(wp_proxy *list, wp_proxy *proxy)
{
    if (proxy->older) {
        proxy->older->newer = proxy->newer;
        proxy->newer->older = proxy->older;
    }
    proxy->older = list ? list->older : NULL;
    proxy->newer = list;
    if (list)
        list->older = proxy->older->newer = proxy;
}

/* The deleter may let other threads run, so the proxy is not touched after it. */
static void delete_original(wp_proxy *proxy)
{
    const weir_dlpack original = proxy->original;
    proxy->original = (weir_dlpack){0};
    move_to(NULL, proxy);
    wp_dl_delete(original);
}

static void destroy(wp_chore *chore)
{
    wp_proxy *proxy = (wp_proxy *)chore;
    delete_original(proxy);
    weir_event_release(proxy->end);
    Py_XDECREF(proxy->object);
    free(proxy);
}

static void delete_later(struct DLManagedTensorVersioned *managed)
{
    wp_postpone(managed->context);
}

/* The copy has no deleter. Of an unknown major version, only that version may be read. */
static struct DLManagedTensorVersioned copy_struct(weir_dlpack original)
{
    if (original.legacy)
        return (struct DLManagedTensorVersioned){{1, 0}, .tensor = original.legacy->tensor};
    const struct DLManagedTensorVersioned *versioned = original.versioned;
    if (versioned->version.major != weir_dlpack_current_version().major)
        return (struct DLManagedTensorVersioned){versioned->version};
    return (struct DLManagedTensorVersioned){versioned->version, .flags = versioned->flags,
                                             .tensor = versioned->tensor};
}

static wp_tensor *import_proxy(wp_proxy *proxy, weir_dlpack original)
{
    const weir_import_options options = {sizeof options, .flags = WEIR_IMPORT_QUICK_DELETER};
    weir_tensor *handle;
    proxy->chore.run = destroy;
    proxy->managed = copy_struct(original);
    proxy->managed.context = proxy;
    proxy->managed.deleter = delete_later;
    if (!WP_EXCHANGE(
            weir_tensor_import((weir_dlpack){.versioned = &proxy->managed}, &options, &handle)))
        return NULL;
    wp_tensor *tensor = wp_tensor_from_handle(handle);
    if (tensor)
        tensor->proxy = wp_proxy_add_tensor(proxy);
    return tensor;
}

wp_tensor *wp_proxy_import(weir_dlpack original, wp_keeper keeper, PyObject *object)
{
    wp_tensor *tensor = NULL;
    wp_proxy *proxy;
    if (keeper == WP_KEPT_BY_STREAM) {
        struct DLManagedTensorVersioned managed = copy_struct(original);
        tensor = wp_import_without_deleter(&managed);
    } else if ((proxy = wp_allocate(1, sizeof *proxy))) {
        if (keeper == WP_KEPT_BY_STRUCT) {
            proxy->original = original;
            return import_proxy(proxy, original);
        }
        proxy->object = Py_NewRef(object);
        tensor = import_proxy(proxy, original);
    }
    wp_delete_struct(original);
    return tensor;
}

void wp_proxy_hold(wp_proxy *proxy, PyObject *object)
{
    PyObject *previous = proxy->object;
    proxy->object = Py_NewRef(object);
    Py_XDECREF(previous);
}

wp_proxy *wp_proxy_add_tensor(wp_proxy *proxy)
{
    if (proxy)
        proxy->tensors++;
    return proxy;
}

void wp_proxy_drop_tensor(wp_proxy *proxy)
{
    if (proxy && --proxy->tensors == 0 && proxy->end)
        move_to(&ending, proxy);
}

void wp_proxy_note_use(wp_proxy *proxy, weir_event *end, bool is_only_use)
{
    weir_event_release(proxy->end);
    proxy->end = weir_event_retain(end);
    proxy->has_other_use = !is_only_use;
}

void wp_proxies_delete_ended(void)
{
    for (wp_proxy *next = ending.newer; next != &ending;) {
        wp_proxy *proxy = next;
        next = proxy->newer;
        if (weir_event_query(proxy->end) == WEIR_OK)
            move_to(proxy->has_other_use ? &ended : &unused, proxy);
    }
    while (unused.newer != &unused)
        delete_original(unused.newer);
    /* Other work may still use these. If none does, weir's threads are about to run their deleters.
     */
    for (unsigned i = 0; i < MOST_PAUSES && ended.newer != &ended; i++)
        WP_RELEASE(nanosleep(&(struct timespec){0, PAUSE_NS}, NULL));
    while (ended.newer != &ended)
        move_to(NULL, ended.newer);
}

void wp_proxies_forget_after_fork(void)
{
    while (ending.newer != &ending)
        move_to(NULL, ending.newer);
    while (unused.newer != &unused)
        move_to(NULL, unused.newer);
}

void wp_delete_struct(weir_dlpack managed)
{
    PyObject *type;
    PyObject *value;
    PyObject *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    wp_dl_delete(managed);
    PyErr_Restore(type, value, traceback);
}
