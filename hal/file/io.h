/* Reading and writing one range of a file, through the page cache or past it. */
#ifndef WEIR_FILE_IO_H
#define WEIR_FILE_IO_H

#include "hal/file/open.h"

enum {
    WR_DISK_BLOCK = 4096,  /* Direct I/O takes multiples of it, in the file and in memory. */
    WR_CACHE_THREADS = 16, /* That read the page cache at once. More would only wait for memory. */
    WR_DISK_THREADS = 32   /* The depth of the disk's queue. These sleep, so need no processor. */
};

typedef struct wr_file_range {
    wr_open_file *file;
    int64_t first;
    int64_t end;
} wr_file_range;

/* Whether the range seems to be in the page cache. If the system will not tell, it does. */
bool wr_range_is_cached(wr_file_range range);

/*
 * For `direct`, `memory` has the offset within a block that the range has in the file, and a read
 * may fill all of the blocks that the range touches.
 */
weir_status wr_range_read(wr_file_range range, char *memory, bool direct);
weir_status wr_range_write(wr_file_range range, char *memory, bool direct);

#endif
