#include "hal/core/name.h"

#include "hal/base/memory.h"
#include "hal/base/thread.h"

#include <string.h>

typedef struct wr_name_entry {
    struct wr_name_entry *next;
    char text[];
} wr_name_entry;

weir_status wr_name_set(wr_name *name, const char *text)
{
    wr_name_entry *entry = name->entries;
    wr_happens_after(name);
    while (entry && strcmp(entry->text, text) != 0)
        entry = entry->next;
    if (!entry) {
        const size_t size = strlen(text) + 1;
        entry = wr_allocate(1, sizeof *entry + size);
        if (!entry)
            return WEIR_OUT_OF_MEMORY;
        memcpy(entry->text, text, size);
        wr_happens_before(name);
        while (!atomic_compare_exchange_weak(&name->entries, &entry->next, entry)) {
        }
    }
    name->current = entry->text;
    return WEIR_OK;
}

const char *wr_name_get(const wr_name *name, const char *otherwise)
{
    const char *current = name->current;
    wr_happens_after(name);
    return current ? current : otherwise;
}

void wr_name_free(wr_name *name)
{
    wr_name_entry *entry = name->entries;
    if (!entry)
        return;
    name->current = NULL;
    name->entries = NULL;
    while (entry) {
        wr_name_entry *next = entry->next;
        free(entry);
        entry = next;
    }
}
