/* The files that a run writes its results to: out0.npy, out1.npy and so on, in one directory. */
#ifndef WEIR_TOOLS_RESULTS_H
#define WEIR_TOOLS_RESULTS_H

#include <weir/status.h>

typedef struct result_files {
    const char *directory;
    char **paths;
    size_t count;
} result_files;

/* Sets `paths` and `count`. Call result_files_free() whatever the outcome. */
weir_status result_files_name(result_files *files, size_t count);

/* Fails if the directory holds an outN.npy beyond these, which would pass for one of them. */
weir_status result_files_refuse_stale(const result_files *files);

void result_files_free(result_files *files);

#endif
