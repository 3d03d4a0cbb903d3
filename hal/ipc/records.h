/*
 * The records of a shared event, as a table in a memfd. A record takes an entry while it is
 * pending, and its process ends it when the work is over. The table has no lock and a recorder
 * waits for nobody, so a process may be killed at any instruction.
 */
#ifndef WEIR_IPC_RECORDS_H
#define WEIR_IPC_RECORDS_H

#include "hal/ipc/memfd.h"

/* Names one record in every process, and is never used again. 0 is none. */
typedef uint64_t wr_record_id;

weir_status wr_records_create(wr_memfd **out_memfd);
weir_status wr_records_open(const wr_memfd_name *name, wr_memfd **out_memfd);

/* Adds a pending record of this process, which becomes the latest. Keep the memfd until its end.
 */
weir_status wr_records_add(const wr_memfd *memfd, wr_record_id *out_id);

wr_record_id wr_records_latest(const wr_memfd *memfd);

/* `cause` is NULL if the work has succeeded. Only a record's first end counts. Takes no lock. */
void wr_records_end(const wr_memfd *memfd, wr_record_id id, const char *cause);

/* Blocks until the record or its process has ended, and raises the failure. Answers WEIR_NOT_READY
 * once the deadline has passed. */
weir_status wr_records_await(const wr_memfd *memfd, wr_record_id id, uint64_t deadline);

#endif
