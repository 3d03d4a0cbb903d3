/* What weir does when the program calls fork(), exit() or dlclose(). */
#ifndef WEIR_CORE_PROCESS_H
#define WEIR_CORE_PROCESS_H

#include <weir/status.h>

/* Call this before a driver or a thread is started. */
weir_status wr_process_prepare(void);

/* Call this after a driver is started, so that exit() stops our threads before it stops that. */
void wr_process_guard_exit(void);

#endif
