#include "config.h"

#include "hal/core/registry.h"

#include "hal/base/arithmetic.h"
#include "hal/base/memory.h"
#include "hal/base/options.h"
#include "hal/core/device.h"
#include "hal/core/process.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#ifdef WEIR_WITH_CUDA
#define CUDA_BACKEND (&wr_cuda_backend)
#else
#define CUDA_BACKEND (&(const weir_backend){.name = "cuda"})
#endif
#ifdef WEIR_WITH_HIP
#define HIP_BACKEND (&wr_hip_backend)
#else
#define HIP_BACKEND (&(const weir_backend){.name = "hip"})
#endif

/* The list only grows, so it is read without a lock. */
typedef struct registry_entry {
    const weir_backend *backend;
    struct registry_entry *_Atomic next;
    atomic_uint started; /* 1 + the wr_generation in which its driver found devices. */
    const void *library; /* That it was loaded from, or NULL. */
    const char *failure; /* Why a library in WEIR_BACKENDS gave no backend, or NULL. */
} registry_entry;

typedef struct added_backend {
    registry_entry entry;
    weir_backend table;
} added_backend;

static registry_entry host_entry = {.backend = &wr_host_backend};
static registry_entry hip_entry = {.backend = HIP_BACKEND, .next = &host_entry};
static registry_entry first_entry = {.backend = CUDA_BACKEND, .next = &hip_entry};

static void load_from_environment(void);

/* The list, once it has what WEIR_BACKENDS names. A library may call weir while it is loaded. */
static registry_entry *all_entries(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local bool asked;
    if (!asked) {
        asked = true;
        pthread_once(&once, load_from_environment);
    }
    return &first_entry;
}

size_t weir_backend_count(void)
{
    size_t count = 0;
    for (const registry_entry *at = all_entries(); at; at = at->next)
        count++;
    return count;
}

const weir_backend *wr_backend_at(size_t index)
{
    const registry_entry *at = all_entries();
    for (; at && index > 0; index--)
        at = at->next;
    return at ? at->backend : NULL;
}

const char *weir_backend_name(size_t index)
{
    const weir_backend *backend = wr_backend_at(index);
    return backend ? backend->name : NULL;
}

static weir_status count_devices(registry_entry *found, int *out_count)
{
    const weir_backend *backend = found->backend;
    if (found->failure)
        return wr_fail(WEIR_UNAVAILABLE, "WEIR_BACKENDS: %s", found->failure);
    if (!backend->count_devices)
        return wr_fail(WEIR_UNAVAILABLE, "the %s backend was not built into this library",
                       backend->name);
    WR_TRY(wr_process_prepare());
    const unsigned started = found->started;
    if (started != 0 && started != wr_generation + 1 && !(backend->flags & WEIR_BACKEND_DRIVERLESS))
        return wr_fail(WEIR_UNAVAILABLE,
                       "the %s driver was initialised before fork(), and cannot be used in the "
                       "child; fork first, or start a new program",
                       backend->name);
    int count = 0;
    WR_TRY(backend->count_devices(&count));
    if (count <= 0)
        return wr_fail(WEIR_UNAVAILABLE, "the %s backend found no device", backend->name);
    if (atomic_exchange(&found->started, wr_generation + 1) == 0)
        wr_process_guard_exit();
    *out_count = count;
    return WEIR_OK;
}

/* Also names a library that failed to load, which is the likeliest cause. */
static weir_status refuse_unknown(const char *name)
{
    wr_error_format(0, "there is no backend \"%s\"; try one of", name);
    const char *failure = NULL;
    for (const registry_entry *at = &first_entry; at; at = at->next) {
        failure = failure ? failure : at->failure;
        if (!at->failure)
            wr_error_format(0, "%s%s %s", weir_error_message(), at == &first_entry ? "" : ",",
                            at->backend->name);
    }
    if (failure)
        wr_error_format(0, "%s; WEIR_BACKENDS: %s", weir_error_message(), failure);
    return WEIR_NOT_FOUND;
}

weir_status wr_backend_start(const char *name, const weir_backend **out_backend, int *out_count)
{
    registry_entry *found = all_entries();
    while (found && strcmp(found->backend->name, name) != 0)
        found = found->next;
    if (!found)
        return refuse_unknown(name);
    *out_backend = found->backend;
    return count_devices(found, out_count);
}

weir_status weir_backend_count_devices(const char *backend, int *out_count)
{
    WR_REQUIRE(backend);
    WR_REQUIRE(out_count);
    const weir_backend *unused;
    return wr_backend_start(backend, &unused, out_count);
}

static weir_status check_functions(const weir_backend *table)
{
/* clang-format off */
#define REQUIRED(member) {#member, table->member != NULL}
#define NEEDED_BY(other, member) {#member ", which " #other " needs", table->member || !table->other}
    /* clang-format on */
    const struct {
        const char *name;
        bool present;
    } functions[] = {
        REQUIRED(count_devices),
        REQUIRED(device_open),
        REQUIRED(device_close),
        REQUIRED(device_query),
        REQUIRED(memory_allocate),
        REQUIRED(memory_free),
        REQUIRED(stream_create),
        REQUIRED(stream_destroy),
        REQUIRED(stream_synchronize),
        REQUIRED(stream_wait_event),
        REQUIRED(event_create),
        REQUIRED(event_destroy),
        REQUIRED(event_record),
        REQUIRED(event_query),
        REQUIRED(event_synchronize),
        REQUIRED(copy),
        REQUIRED(fill),
        REQUIRED(callback),
        NEEDED_BY(enter, leave),
        NEEDED_BY(leave, enter),
        NEEDED_BY(memory_register, memory_unregister),
        NEEDED_BY(module_load, module_unload),
        NEEDED_BY(module_load, module_find),
        NEEDED_BY(module_load, launch),
        NEEDED_BY(capture_query, capture_attach),
    };
#undef REQUIRED
#undef NEEDED_BY
    for (size_t i = 0; i < WR_COUNT(functions); i++)
        if (!functions[i].present)
            return wr_fail(WEIR_INVALID_ARGUMENT, "the backend %s lacks the function %s",
                           table->name, functions[i].name);
    return WEIR_OK;
}

static weir_status check_table(const weir_backend *table)
{
    const char *name = table->name ? table->name : "";
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (length == 0 || length >= WR_BACKEND_NAME_CAPACITY || name[length] != '\0')
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "a backend's name is 1 to %d lower-case letters, digits and underscores, "
                       "not \"%s\"",
                       WR_BACKEND_NAME_CAPACITY - 1, name);
    WR_TRY(wr_check_flags(table->flags,
                          WEIR_BACKEND_FRESH_EVENTS | WEIR_BACKEND_DRIVERLESS |
                              WEIR_BACKEND_NO_PINNED_FILLS,
                          "backend->flags"));
    return check_functions(table);
}

/* Gives the entry that has its name: `added`, unless there was one. */
static const registry_entry *append(registry_entry *added)
{
    registry_entry *at = &first_entry;
    while (strcmp(at->backend->name, added->backend->name) != 0) {
        registry_entry *next = NULL;
        at = atomic_compare_exchange_strong(&at->next, &next, added) ? added : next;
    }
    return at;
}

static weir_status add(const weir_backend *table, const void *library)
{
    WR_TRY(check_table(table));
    added_backend *added = wr_allocate(1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    added->table = *table;
    added->entry.backend = &added->table;
    added->entry.library = library;
    const registry_entry *listed = append(&added->entry);
    if (listed == &added->entry)
        return WEIR_OK;
    free(added);
    if (library && listed->library == library)
        return WEIR_OK;
    return wr_fail(WEIR_FAILED_PRECONDITION, "there is already a backend %s", table->name);
}

weir_status weir_backend_register(const weir_backend *backend)
{
    WR_REQUIRE(backend);
    weir_backend table;
    WR_TRY(WR_READ_STRUCT(&table, backend));
    return add(&table, NULL);
}

/* The library is never closed: its constructors have run, and may have started threads. */
static weir_status load(const char *path)
{
    if (*path == '\0') /* To dlopen() that is the program itself. */
        return wr_fail(WEIR_INVALID_ARGUMENT, "the path is empty");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return wr_fail(WEIR_UNAVAILABLE, "%s", dlerror());
    const void *symbol = dlsym(library, "weir_backend_entry");
    if (!symbol)
        return wr_fail(WEIR_NOT_FOUND, "it does not define weir_backend_entry");
    const weir_backend *(*get_table)(weir_error_set_fn);
    memcpy((void *)&get_table, (const void *)&symbol, sizeof symbol);
    wr_error_format(0, "its weir_backend_entry returned NULL"); /* Unless it says more. */
    const weir_backend *table = get_table(weir_error_set);
    if (!table)
        return WEIR_UNAVAILABLE;
    /* While the table is experimental, a release may add functions in the middle of it. */
    if (table->struct_size != sizeof *table)
        return wr_fail(WEIR_UNSUPPORTED,
                       "its table has %zu bytes, and that of weir %s has %zu; build it again",
                       table->struct_size, weir_version(), sizeof *table);
    return add(table, library);
}

weir_status weir_backend_load(const char *path)
{
    WR_REQUIRE(path);
    const weir_status status = load(path);
    return status == WEIR_OK ? WEIR_OK : wr_fail_in(status, "cannot load the backend %s", path);
}

/* Lists a library that failed to load as a backend without devices, named by its path. A path
 * without a slash or a dot is quoted, so that it cannot take the name of a real backend. */
static void list_failure(const char *path)
{
    const size_t name_size = strlen(path) + sizeof "\"\"";
    const size_t failure_size = strlen(weir_error_message()) + 1;
    added_backend *added = calloc(1, sizeof *added + name_size + failure_size);
    if (!added)
        return;
    char *name = (char *)(added + 1);
    (void)snprintf(name, name_size, strpbrk(path, "/.") ? "%s" : "\"%s\"", path);
    added->table.name = name;
    added->entry.backend = &added->table;
    added->entry.failure = memcpy(name + name_size, weir_error_message(), failure_size);
    if (append(&added->entry) != &added->entry)
        free(added);
}

static void load_from_environment(void)
{
    const char *list = secure_getenv("WEIR_BACKENDS");
    char *paths = list ? strdup(list) : NULL;
    for (char *rest = paths, *path; (path = strsep(&rest, ":"));)
        if (*path != '\0' && weir_backend_load(path) != WEIR_OK)
            list_failure(path);
    free(paths);
}
