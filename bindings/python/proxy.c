#include "bindings/python/proxy.h"

#include "bindings/python/dlpack.h"

typedef struct wp_proxy {
    wp_chore chore;
    struct DLManagedTensorVersioned managed;
    weir_dlpack original;
    PyObject *object;
    weir_event *end; /* While it has one, it is in the list of `ending`. */
    struct wp_proxy *older, *newer;
} wp_proxy;

/* The head of a circular list, which the GIL guards. */
static wp_proxy ending = {.older = &ending, .newer = &ending};

/* The deleter may let other threads run, so the proxy is not touched after it. */
static void delete_original(wp_proxy *proxy)
{
    const weir_dlpack original = proxy->original;
    proxy->original = (weir_dlpack){0};
    if (proxy->end) {
        proxy->older->newer = proxy->newer;
        proxy->newer->older = proxy->older;
        weir_event_release(proxy->end);
        proxy->end = NULL;
    }
    wp_dl_delete(original);
}

static void destroy(wp_chore *chore)
{
    wp_proxy *proxy = (wp_proxy *)chore;
    delete_original(proxy);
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

static const weir_import_options options = {sizeof options, .flags = WEIR_IMPORT_QUICK_DELETER};

static wp_tensor *import_proxy(wp_proxy *proxy, weir_dlpack original)
{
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
        tensor->proxy = proxy;
    return tensor;
}

/* Its device is open already, so the import cannot block, and we keep the GIL. */
static wp_tensor *import_without_deleter(weir_dlpack original)
{
    struct DLManagedTensorVersioned managed = copy_struct(original);
    weir_tensor *handle;
    const weir_status status =
        weir_tensor_import((weir_dlpack){.versioned = &managed}, &options, &handle);
    if (status == WEIR_OK)
        return wp_tensor_from_handle(handle);
    wp_raise(status, "from_exchange");
    return NULL;
}

wp_tensor *wp_proxy_import(weir_dlpack original, wp_keeper keeper, PyObject *object)
{
    wp_tensor *tensor = NULL;
    wp_proxy *proxy;
    if (keeper == WP_KEPT_BY_STREAM) {
        tensor = import_without_deleter(original);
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

void wp_proxy_ends_with(wp_proxy *proxy, weir_event *end)
{
    if (proxy->end)
        return;
    proxy->end = weir_event_retain(end);
    proxy->older = ending.older;
    proxy->newer = &ending;
    proxy->older->newer = proxy;
    ending.older = proxy;
}

void wp_proxies_delete_ended(void)
{
    for (wp_proxy *proxy = ending.newer; proxy != &ending; proxy = proxy->newer) {
        if (weir_event_query(proxy->end) == WEIR_OK) {
            delete_original(proxy);
            proxy = &ending; /* The list may have changed. */
        }
    }
}

void wp_proxies_forget_after_fork(void)
{
    ending.older = ending.newer = &ending;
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
