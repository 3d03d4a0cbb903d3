#include "tools/clash.h"

#include "tools/command.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The inode of a file or, for one that is yet to be created, that of its directory and a name. */
typedef struct identity {
    dev_t device;
    ino_t inode;
    const char *name;
    const file_use *use;
} identity;

static bool identify(const file_use *use, identity *out)
{
    const char *name = "";
    struct stat facts;
    if (strcmp(use->path, "-") == 0) {
        if (fstat(use->is_written ? STDOUT_FILENO : STDIN_FILENO, &facts) != 0)
            return false;
    } else if (stat(use->path, &facts) != 0) {
        const char *slash = strrchr(use->path, '/');
        char directory[PATH_MAX];
        name = slash ? slash + 1 : use->path;
        snprintf(directory, sizeof directory, "%.*s.", (int)(name - use->path), use->path);
        if (stat(directory, &facts) != 0)
            return false;
    }
    *out = (identity){facts.st_dev, facts.st_ino, name, use};
    return *name != '\0' || S_ISREG(facts.st_mode);
}

static int compare_files(const identity *a, const identity *b)
{
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    if (a->inode != b->inode)
        return a->inode < b->inode ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* Among the uses of one file, those that read come first. */
static int compare_uses(const void *left, const void *right)
{
    const identity *a = left;
    const identity *b = right;
    const int order = compare_files(a, b);
    if (order != 0)
        return order;
    if (a->use->is_written != b->use->is_written)
        return a->use->is_written ? 1 : -1;
    return (a->use > b->use) - (a->use < b->use);
}

weir_status refuse_clashes(const file_use *uses, size_t count)
{
    identity *files = calloc(count, sizeof *files);
    if (!files)
        return fail(WEIR_OUT_OF_MEMORY, "no memory to compare %zu files", count);
    size_t known = 0;
    for (size_t i = 0; i < count; i++)
        known += uses[i].path && identify(&uses[i], &files[known]);
    qsort(files, known, sizeof *files, compare_uses);

    weir_status status = WEIR_OK;
    for (size_t i = 1; i < known && status == WEIR_OK; i++) {
        const file_use *earlier = files[i - 1].use;
        const file_use *later = files[i].use;
        if (later->is_written && compare_files(&files[i - 1], &files[i]) == 0)
            status = fail(WEIR_INVALID_ARGUMENT, "%s %s would overwrite %s %s: they are one file",
                          later->role, later->path, earlier->role, earlier->path);
    }
    free(files);
    return status;
}
