#include "hal/base/processors.h"

#include "hal/base/arithmetic.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_PROCESSORS = 8192 /* Linux's limit. One cpu_set_t holds fewer. */
};

typedef cpu_set_t affinity[MOST_PROCESSORS / CPU_SETSIZE];

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
}

/* The first two numbers of a file. What is missing, or is a word such as "max", is 0. */
static void read_numbers(const char *folder, const char *name, long long out[2])
{
    char line[64] = "";
    FILE *file = open_in(folder, name);
    char *rest = line;
    if (file && !fgets(line, sizeof line, file))
        line[0] = '\0';
    out[0] = strtoll(rest, &rest, 10);
    out[1] = strtoll(rest, NULL, 10);
    if (file)
        (void)fclose(file);
}

/* Version 2 keeps the quota and its period in one file, and version 1 in two. */
static unsigned quota_of_group(const char *folder)
{
    long long quota[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] <= 0) {
        long long period[2];
        read_numbers(folder, "cpu.cfs_quota_us", quota);
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    if (quota[0] <= 0 || quota[1] <= 0)
        return UINT_MAX;
    return (unsigned)WR_MIN(wr_divide_up((uint64_t)quota[0], (uint64_t)quota[1]), UINT_MAX);
}

/* A group is also held to the quota of each group above it. */
static unsigned quota_under(const char *mount_point, const char *group)
{
    char folder[PATH_MAX];
    unsigned least = UINT_MAX;
    if (snprintf(folder, sizeof folder, "%s%s/", mount_point, group) >= PATH_MAX)
        return least;
    for (char *slash; (slash = strrchr(folder + strlen(mount_point), '/'));) {
        *slash = '\0';
        const unsigned quota = quota_of_group(folder);
        least = WR_MIN(least, quota);
    }
    return least;
}

/* The next field of a line of mountinfo, in which a space is written \040. Empty at the end. */
static const char *next_field(char **rest)
{
    char *field = *rest ? strsep(rest, " \n") : NULL;
    for (char *at = field; at && (at = strchr(at, '\\')) && strspn(at + 1, "01234567") >= 3; at++) {
        *at = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
    return field ? field : "";
}

static bool lists_cpu(const char *list)
{
    for (const char *at = list; *at; at += strcspn(at, ","), at += *at == ',')
        if (strcspn(at, ",") == strlen("cpu") && strncmp(at, "cpu", strlen("cpu")) == 0)
            return true;
    return false;
}

/* `line` is "ID PARENT DEVICE ROOT MOUNT_POINT OPTIONS... - TYPE SOURCE CONTROLLERS". In a
 * container ROOT is often the container's own group, and the groups above it cannot be seen. */
static unsigned quota_in_mount(char *line, const char *group, bool version_2)
{
    const char *fields[5];
    for (size_t i = 0; i < WR_COUNT(fields); i++)
        fields[i] = next_field(&line);
    while (line && strcmp(next_field(&line), "-") != 0) {
    }
    if (strcmp(next_field(&line), version_2 ? "cgroup2" : "cgroup") != 0)
        return UINT_MAX;
    (void)next_field(&line);
    const char *root = strcmp(fields[3], "/") == 0 ? "" : fields[3];
    const size_t length = strlen(root);
    if ((!version_2 && !lists_cpu(next_field(&line))) || strncmp(group, root, length) != 0 ||
        (group[length] != '/' && group[length] != '\0'))
        return UINT_MAX;
    return quota_under(fields[4], group + length);
}

static unsigned quota_in_hierarchy(const char *proc, const char *group, bool version_2)
{
    FILE *mounts = open_in(proc, "mountinfo");
    unsigned least = UINT_MAX;
    char *line = NULL;
    for (size_t room = 0; mounts && getline(&line, &room, mounts) > 0;) {
        const unsigned quota = quota_in_mount(line, group, version_2);
        least = WR_MIN(least, quota);
    }
    free(line);
    if (mounts)
        (void)fclose(mounts);
    return least;
}

/* Each line of the file is "ID:CONTROLLERS:GROUP". That of version 2 has no controllers. */
unsigned wr_cgroup_quota(const char *proc)
{
    FILE *groups = open_in(proc, "cgroup");
    unsigned least = UINT_MAX;
    char *line = NULL;
    for (size_t room = 0; groups && getline(&line, &room, groups) > 0;) {
        char *rest = line;
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest && (!*controllers || lists_cpu(controllers))) {
            const unsigned quota = quota_in_hierarchy(proc, strsep(&rest, "\n"), !*controllers);
            least = WR_MIN(least, quota);
        }
    }
    free(line);
    if (groups)
        (void)fclose(groups);
    return least;
}

static unsigned most_threads;

static void find_most_threads(void)
{
    const char *setting = getenv("WEIR_NUM_THREADS");
    const long wanted = setting ? strtol(setting, NULL, 10) : 0;
    most_threads = wr_cgroup_quota("/proc/self");
    if (wanted > 0 && wanted < most_threads)
        most_threads = (unsigned)wanted;
}

static bool find_affinity(affinity out)
{
    return sched_getaffinity(getpid(), sizeof(affinity), out) == 0;
}

unsigned wr_processor_count(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_most_threads);
    affinity allowed;
    const int count = find_affinity(allowed) ? CPU_COUNT_S(sizeof allowed, allowed) : 1;
    return WR_MIN((unsigned)WR_MAX(count, 1), most_threads);
}

void wr_thread_unbind(pthread_t thread)
{
    affinity allowed;
    if (find_affinity(allowed))
        (void)pthread_setaffinity_np(thread, sizeof allowed, allowed);
}
