#include "tools/results.h"

#include "tools/command.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

weir_status result_files_name(result_files *files, size_t count)
{
    files->paths = calloc(count + 1, sizeof *files->paths);
    while (files->paths && files->count < count &&
           asprintf(&files->paths[files->count], "%s/out%zu.npy", files->directory, files->count) >=
               0)
        files->count++;
    return files->count == count ? WEIR_OK
                                 : fail(WEIR_OUT_OF_MEMORY, "no memory to name %zu results", count);
}

/* Whether a run could have written a file of this name, as a result after the first `count`. */
static bool is_later_result(const char *name, size_t count)
{
    if (strncmp(name, "out", strlen("out")) != 0)
        return false;
    const char *number = name + strlen("out");
    const size_t digits = strspn(number, "0123456789");
    return digits > 0 && (digits == 1 || *number != '0') && strcmp(number + digits, ".npy") == 0 &&
           strtoull(number, NULL, 10) >= count;
}

weir_status result_files_refuse_stale(const result_files *files)
{
    DIR *directory = opendir(files->directory);
    if (!directory)
        return WEIR_OK; /* It is yet to be created, or else writing to it will say what is wrong. */
    weir_status status = WEIR_OK;
    for (const struct dirent *entry; status == WEIR_OK && (entry = readdir(directory));)
        if (is_later_result(entry->d_name, files->count))
            status = fail(WEIR_FAILED_PRECONDITION,
                          "%s/%s would be left among the results, and this program has %zu: "
                          "remove the earlier results, or choose another --output-dir",
                          files->directory, entry->d_name, files->count);
    closedir(directory);
    return status;
}

void result_files_free(result_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->paths[i]);
    free(files->paths);
}
