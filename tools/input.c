#include "tools/input.h"

#include "tools/command.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_CAPACITY = 1 << 16
};

static weir_status fail_to_read(const char *name, int error)
{
    return fail(WEIR_IO_ERROR, "cannot read %s: %s", name, strerror(error));
}

weir_status input_open(const char *path, input *out_input)
{
    const bool is_standard = strcmp(path, "-") == 0;
    const char *name = is_standard ? "<stdin>" : path;
    const int fd = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_to_read(name, errno);
    *out_input = (input){.name = name, .fd = fd};
    struct stat facts;
    if (fstat(fd, &facts) == 0 && S_ISREG(facts.st_mode))
        out_input->expected = (size_t)facts.st_size;
    return WEIR_OK;
}

/* Memory follows what the file really holds, never what its header claims. */
static weir_status grow(input *in, size_t wanted)
{
    size_t capacity = in->expected >= in->size ? in->expected + 1 : in->size + in->size / 2;
    if (capacity < FIRST_CAPACITY)
        capacity = FIRST_CAPACITY;
    if (capacity > wanted)
        capacity = wanted;
    char *bytes = realloc(in->bytes, capacity);
    if (!bytes)
        return fail(WEIR_OUT_OF_MEMORY, "cannot read %s: no memory for %zu bytes", in->name,
                    capacity);
    in->bytes = bytes;
    in->capacity = capacity;
    return WEIR_OK;
}

weir_status input_read(input *in, size_t size)
{
    while (in->size < size) {
        if (in->size == in->capacity)
            TRY(grow(in, size));
        const ssize_t count = read(in->fd, in->bytes + in->size, in->capacity - in->size);
        if (count == 0)
            break;
        if (count > 0)
            in->size += (size_t)count;
        else if (errno != EINTR)
            return fail_to_read(in->name, errno);
    }
    return WEIR_OK;
}

void input_close(input *in)
{
    close(in->fd);
    free(in->bytes);
}
