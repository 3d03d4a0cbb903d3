#include "backends/gpu/huge_pages.h"

#include "hal/base/arithmetic.h"
#include "hal/base/workers.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
    LEAST_SIZE = 8 * HUGE_PAGE, /* Of which rounding up wastes little. */
    SMALL_PAGE = 4096,
    DEFAULT_POLICY = 0, /* MPOL_DEFAULT and MPOL_PREFERRED, whose header libc lacks. */
    PREFERRED_NODE = 1
};

typedef struct mapping {
    struct mapping *next;
    char *start;
    size_t size;
} mapping;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static mapping *mappings;

static char *first_page(const mapping *pages)
{
    return pages->start + -(uintptr_t)pages->start % HUGE_PAGE;
}

/* Asks for the NUMA node that the pages would get if the calling thread touched them. */
static bool keep_on_callers_node(char *first, size_t size)
{
    int policy;
    unsigned node;
    return syscall(SYS_get_mempolicy, &policy, NULL, 0L, NULL, 0L) == 0 &&
           policy == DEFAULT_POLICY && syscall(SYS_getcpu, NULL, &node, NULL) == 0 && node < 64 &&
           syscall(SYS_mbind, first, size, (long)PREFERRED_NODE, &(uint64_t){UINT64_C(1) << node},
                   65L, 0L) == 0;
}

/* The system may have given small pages after all. */
static void touch_page(void *first, size_t index, unsigned worker)
{
    (void)worker;
    for (size_t offset = 0; offset < HUGE_PAGE; offset += SMALL_PAGE)
        ((volatile char *)first)[index * HUGE_PAGE + offset] = 0;
}

/* A child of fork() gets none of the pages, as with the driver's own. It would have to copy them.
 */
static bool pin(const wr_gpu *gpu, char *first, size_t size)
{
    if (madvise(first, size, MADV_HUGEPAGE) != 0 || madvise(first, size, MADV_DONTFORK) != 0)
        return false;
    if (keep_on_callers_node(first, size))
        wr_parallel_for(size / HUGE_PAGE, 0, touch_page, first);
    const wr_gpu_result result =
        gpu->driver->host_register(first, size, WR_GPU_HOST_PORTABLE_MAPPED);
    wr_gpu_ignore(gpu, result);
    return result == 0;
}

static void unmap(mapping *pages)
{
    if (pages->start != MAP_FAILED)
        (void)munmap(pages->start, pages->size);
    free(pages);
}

/* The system would promise more than it has, so the driver judges the largest requests. */
void *wr_gpu_pin_huge_pages(const wr_gpu *gpu, size_t size)
{
    if (!gpu->pins_huge_pages || size < LEAST_SIZE ||
        size / (size_t)sysconf(_SC_PAGESIZE) > (size_t)sysconf(_SC_PHYS_PAGES) / 2)
        return NULL;
    mapping *pages = malloc(sizeof *pages);
    if (!pages)
        return NULL;
    size += -size % HUGE_PAGE;
    pages->size = size + HUGE_PAGE;
    pages->start =
        mmap(NULL, pages->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages->start == MAP_FAILED || !pin(gpu, first_page(pages), size)) {
        unmap(pages);
        return NULL;
    }
    pthread_mutex_lock(&mutex);
    pages->next = mappings;
    mappings = pages;
    pthread_mutex_unlock(&mutex);
    return first_page(pages);
}

bool wr_gpu_free_huge_pages(const wr_gpu *gpu, void *address)
{
    pthread_mutex_lock(&mutex);
    mapping **link = &mappings;
    while (*link && first_page(*link) != address)
        link = &(*link)->next;
    mapping *pages = *link;
    if (pages)
        *link = pages->next;
    pthread_mutex_unlock(&mutex);
    if (!pages)
        return false;
    const wr_gpu_result result = gpu->driver->host_unregister(address);
    wr_gpu_ignore(gpu, result);
    if (result == 0)
        unmap(pages);
    else
        free(pages); /* The driver would take whatever got these addresses next for pinned. */
    return true;
}
