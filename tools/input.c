#include "tools/input.h"

#include "tools/command.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <weir/wire.h>

enum {
    FIRST_CAPACITY = 1 << 16,
    LARGEST_UNRECOGNISED = 256 << 20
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

static bool is_binary(const input *in)
{
    const bool is_utf16 = in->size > 0 && (unsigned char)in->bytes[0] >= 0xfe;
    return !is_utf16 && memchr(in->bytes, '\0', in->size);
}

/* Some other binary, such as a model's weights, may be huge or endless: its start is enough for a
 * message. A small one is read whole, since a plan's fields may come in any order. */
static bool is_worth_reading(const input *in)
{
    return !is_binary(in) || weir_plan_recognize(in->bytes, in->size) ||
           (in->expected > 0 && in->expected <= LARGEST_UNRECOGNISED);
}

static weir_status read_module(const input *in, bool may_be_plan, weir_hlo_module **out_module)
{
    const weir_status status = weir_hlo_read(in->bytes, in->size, in->name, out_module);
    if (status == WEIR_MALFORMED && may_be_plan && is_binary(in))
        return fail(status, "%s. If it is a saved plan, its first bytes are damaged",
                    weir_error_message());
    return status;
}

weir_status input_read_program(input *in, weir_hlo_module **out_module, weir_plan **out_plan)
{
    TRY(input_read(in, FIRST_CAPACITY));
    if (is_worth_reading(in))
        TRY(input_read(in, UINT32_MAX));
    if (!weir_plan_recognize(in->bytes, in->size))
        return read_module(in, out_plan != NULL, out_module);
    if (!out_plan)
        return fail(WEIR_INVALID_ARGUMENT,
                    "%s is a saved plan, not HLO text: give it to weir run or weir explain",
                    in->name);
    const weir_status status = weir_plan_decode(in->bytes, in->size, out_plan);
    return status == WEIR_OK ? WEIR_OK : fail(status, "%s: %s", in->name, weir_error_message());
}
