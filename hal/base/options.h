/* Structs that begin with struct_size, which a caller may have compiled smaller or larger. */
#ifndef WEIR_BASE_OPTIONS_H
#define WEIR_BASE_OPTIONS_H

#include <weir/status.h>

/*
 * Fills `*ours` from the caller's struct, which may be NULL. Fields that it lacks become zero.
 * Fields that this release lacks must be zero, so that no request is dropped unnoticed.
 */
#define WR_READ_STRUCT(ours, theirs) wr_struct_read((ours), sizeof *(ours), (theirs), #theirs)

/* Fills as much of the caller's struct as it has, and leaves its struct_size alone. */
#define WR_WRITE_STRUCT(theirs, ours) wr_struct_write((theirs), (ours), sizeof *(ours), #theirs)

weir_status wr_struct_read(void *ours, size_t our_size, const void *theirs, const char *name);
weir_status wr_struct_write(void *theirs, const void *ours, size_t our_size, const char *name);

/* Refuses flags that this release does not know. */
weir_status wr_check_flags(uint64_t flags, uint64_t known, const char *name);

#endif
