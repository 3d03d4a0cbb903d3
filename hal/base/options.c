#include "hal/base/options.h"

#include "hal/base/arithmetic.h"
#include "hal/base/error.h"

#include <inttypes.h>
#include <string.h>

/* Anything larger is an uninitialised field, not a later release. */
enum {
    LARGEST_STRUCT = 4096
};

static weir_status read_size(const void *theirs, const char *name, size_t *out_size)
{
    size_t size;
    memcpy(&size, theirs, sizeof size);
    if (size < sizeof size || size > LARGEST_STRUCT || size % sizeof(uint32_t) != 0)
        return wr_fail(WEIR_INVALID_ARGUMENT,
                       "%s->struct_size is %zu; set it to the struct's sizeof", name, size);
    *out_size = size;
    return WEIR_OK;
}

weir_status wr_struct_read(void *ours, size_t our_size, const void *theirs, const char *name)
{
    if (theirs && memcmp(theirs, &our_size, sizeof our_size) == 0) { /* As nearly always. */
        memcpy(ours, theirs, our_size);
        return WEIR_OK;
    }
    size_t size = 0;
    if (theirs) {
        WR_TRY(read_size(theirs, name, &size));
        for (size_t i = our_size; i < size; i++)
            if (((const unsigned char *)theirs)[i] != 0)
                return wr_fail(WEIR_UNSUPPORTED, "%s sets a field that weir %s does not have", name,
                               weir_version());
        size = WR_MIN(size, our_size);
        memcpy(ours, theirs, size);
    }
    memset((char *)ours + size, 0, our_size - size);
    memcpy(ours, &our_size, sizeof our_size);
    return WEIR_OK;
}

weir_status wr_struct_write(void *theirs, const void *ours, size_t our_size, const char *name)
{
    size_t size;
    WR_TRY(read_size(theirs, name, &size));
    memcpy(theirs, ours, WR_MIN(size, our_size));
    if (size > our_size)
        memset((char *)theirs + our_size, 0, size - our_size);
    memcpy(theirs, &size, sizeof size);
    return WEIR_OK;
}

weir_status wr_check_flags(uint64_t flags, uint64_t known, const char *name)
{
    if (flags & ~known)
        return wr_fail(WEIR_UNSUPPORTED, "%s has flags 0x%" PRIx64 " that weir %s does not know",
                       name, flags & ~known, weir_version());
    return WEIR_OK;
}
