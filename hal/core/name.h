/* A name that can be changed while other threads read it: earlier ones stay until the end. */
#ifndef WEIR_CORE_NAME_H
#define WEIR_CORE_NAME_H

#include <stdatomic.h>
#include <weir/status.h>

/* Zero is no name. */
typedef struct wr_name {
    const char *_Atomic current;
    struct wr_name_entry *_Atomic entries;
} wr_name;

weir_status wr_name_set(wr_name *name, const char *text);

/* The name, or `otherwise` if none was set. */
const char *wr_name_get(const wr_name *name, const char *otherwise);

/* Frees all names, and leaves none set. */
void wr_name_free(wr_name *name);

#endif
