/* The race checker's index of accesses: what it forgets, and that its work stays near linear. */
#include "hal/debug/accesses.h"
#include "tests/support/tap.h"

#include <pthread.h>

enum {
    MANY = 100000,
    SMALL_STACK = 256 << 10
};

static const weir_buffer *root_number(size_t number)
{
    return (const weir_buffer *)(uintptr_t)(number << 10);
}

static void add(wr_accesses *set, const weir_buffer *root, int64_t address, bool writes)
{
    const wr_access access = {wr_operation_create("copy", "stream", 1),
                              root,
                              0,
                              writes,
                              true,
                              wr_region_of_view(&(weir_view){.offset = (size_t)address, 8})};
    CHECK(access.operation != NULL);
    CHECK_OK(wr_accesses_add(set, &access));
    wr_operation_release(access.operation);
}

static bool count_visit(void *count, const wr_access *access)
{
    (void)access;
    ++*(size_t *)count;
    return false;
}

static size_t visits(const wr_accesses *set, int64_t address, bool writes)
{
    const wr_access later = {
        .writes = writes, .region = wr_region_of_view(&(weir_view){.offset = (size_t)address, 8})};
    size_t count = 0;
    wr_accesses_search(set, &later, 0, count_visit, &count);
    return count;
}

/* As malloc() does, this puts each buffer a fixed distance from its memory.
 */
static void *add_many_buffers(void *set)
{
    for (size_t i = 1; i <= MANY; i++) {
        add(set, root_number(MANY + i), (int64_t)(MANY + i) << 10 | 512, true);
        add(set, root_number(MANY + 1 - i), (int64_t)(MANY + 1 - i) << 10 | 512, true);
    }
    return NULL;
}

/* The tree is recursive, so one that has become a list overflows a small stack. */
static void the_tree_stays_balanced(void)
{
    wr_accesses set = {0};
    pthread_attr_t small;
    pthread_t thread;
    CHECK(pthread_attr_init(&small) == 0);
    (void)pthread_attr_setstacksize(&small, SMALL_STACK);
    CHECK(pthread_create(&thread, &small, add_many_buffers, &set) == 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&small);
    CHECK_EQUAL(set.count, 2 * MANY);
    CHECK_EQUAL(visits(&set, 77 << 10 | 512, false), 1);
    wr_accesses_free(&set);
}

static void many_wrappers_of_the_same_bytes_are_kept_apart(void)
{
    wr_accesses set = {0};
    for (size_t i = 1; i <= MANY; i++)
        add(&set, root_number(i), 64, i == MANY);
    add(&set, root_number(1), 66, false);
    add(&set, NULL, 64, false);
    add(&set, NULL, 4096, false);
    CHECK_EQUAL(visits(&set, 64, false), 1);
    CHECK_EQUAL(visits(&set, 64, true), MANY + 2);
    for (size_t i = 1; i < MANY; i++)
        wr_accesses_forget_buffer(&set, root_number(i), (wr_span){64, 128});
    CHECK_EQUAL(visits(&set, 64, true), 1);
    CHECK_EQUAL(visits(&set, 4096, true), 1);
    wr_accesses_free(&set);
}

int main(void)
{
    RUN(the_tree_stays_balanced);
    RUN(many_wrappers_of_the_same_bytes_are_kept_apart);
    return tap_finish();
}
