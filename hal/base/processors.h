/* How many processors weir's threads may keep busy. */
#ifndef WEIR_BASE_PROCESSORS_H
#define WEIR_BASE_PROCESSORS_H

#include <pthread.h>

/*
 * The least of: the processors in the process's affinity, its control group's CPU quota, and
 * WEIR_NUM_THREADS. At least 1. The last two are read once. As for taskset, the process's affinity
 * is that of its main thread.
 */
unsigned wr_processor_count(void);

/* Gives a thread the process's affinity, in place of the one that it got from its creator. */
void wr_thread_unbind(pthread_t thread);

/* The quota in processors, rounded up, or UINT_MAX. `proc` is a folder such as /proc/self. */
unsigned wr_cgroup_quota(const char *proc);

#endif
