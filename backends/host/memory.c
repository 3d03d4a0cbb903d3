#include "backends/host/memory.h"

#include "hal/base/error.h"
#include "hal/base/memory.h"
#include "hal/base/thread.h"

#include <search.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    ALIGNMENT = 256,
    HUGE_PAGE = 2 << 20
};

typedef struct range {
    uintptr_t first;
    size_t size;
    bool registered;
} range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *ranges; /* A tree of ranges that do not overlap. */

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void prepare_for_fork(void)
{
    (void)pthread_atfork(take_lock, drop_lock, drop_lock);
}

static void lock_ranges(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_fork);
    take_lock();
}

/* Ranges that overlap are equal. */
static int compare(const void *a, const void *b)
{
    const range *x = a;
    const range *y = b;
    return (x->first >= y->first + y->size) - (y->first >= x->first + x->size);
}

/* A registration that meets a listed range is left out. */
static weir_status list(void *address, size_t size, bool registered)
{
    range *added = wr_duplicate(&(range){(uintptr_t)address, size, registered}, 1, sizeof *added);
    if (!added)
        return WEIR_OUT_OF_MEMORY;
    lock_ranges();
    range *const *node = tsearch(added, &ranges, compare);
    const bool listed = node && *node == added;
    drop_lock();
    if (!listed)
        free(added);
    return node ? WEIR_OK : wr_fail(WEIR_OUT_OF_MEMORY, "cannot list %zu bytes on the host", size);
}

static void unlist(void *address, bool registered)
{
    const range key = {(uintptr_t)address, 1};
    lock_ranges();
    range *const *node = tfind(&key, &ranges, compare);
    range *found = node ? *node : NULL;
    if (found && found->first == key.first && found->registered == registered) {
        (void)tdelete(&key, &ranges, compare);
        free(found);
    }
    drop_lock();
}

int64_t wr_host_memory_in_pages(int pages)
{
    return (int64_t)sysconf(pages) * sysconf(_SC_PAGESIZE);
}

weir_status wr_host_memory_allocate(void *device, weir_memory memory, size_t size,
                                    weir_backend_memory *out_memory)
{
    (void)device;
    (void)memory;
    const bool huge = size / 2 >= HUGE_PAGE;
    void *address;
    /* The system would promise more than it has, and end the process when that is touched. */
    if ((huge && size > (uint64_t)wr_host_memory_in_pages(_SC_PHYS_PAGES)) ||
        posix_memalign(&address, huge ? HUGE_PAGE : ALIGNMENT, size) != 0)
        return wr_fail(WEIR_OUT_OF_MEMORY, "cannot allocate %zu bytes on the host", size);
    if (huge)
        (void)madvise(address, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    const weir_status status = list(address, size, false);
    if (status != WEIR_OK)
        free(address);
    else
        *out_memory = (weir_backend_memory){address, address};
    return status;
}

void wr_host_memory_free(void *device, weir_memory memory, weir_backend_memory allocation)
{
    (void)device;
    (void)memory;
    unlist(allocation.host_address, false);
    free(allocation.host_address);
}

weir_status wr_host_memory_register(void *device, void *host_address, size_t size, bool read_only,
                                    weir_backend_memory *out_memory)
{
    (void)device;
    (void)read_only;
    *out_memory = (weir_backend_memory){host_address, host_address};
    return list(host_address, size, true);
}

void wr_host_memory_unregister(void *device, void *host_address)
{
    (void)device;
    unlist(host_address, true);
}

/* A registration may be part of a longer array, so its size says nothing of the allocation. */
weir_status wr_host_memory_query(void *device, const void *address, weir_pointer_info *out_info)
{
    (void)device;
    *out_info = (weir_pointer_info){sizeof *out_info, WEIR_MEMORY_DEVICE, 0, (void *)address,
                                    (void *)address};
    lock_ranges();
    range *const *node = tfind(&(range){(uintptr_t)address, 1}, &ranges, compare);
    if (node) {
        out_info->base = (void *)(*node)->first;
        out_info->size = (*node)->registered ? 0 : (*node)->size;
    }
    drop_lock();
    return WEIR_OK;
}
