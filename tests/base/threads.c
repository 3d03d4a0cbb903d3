/* How many threads weir takes, where they run, and how loops share them. */
#include "hal/base/thread.h"
#include "hal/base/workers.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"

#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void write_text(const char *path, const char *text)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char folder[PATH_MAX];
        (void)snprintf(folder, sizeof folder, "%.*s", (int)(slash - path), path);
        (void)mkdir(folder, S_IRWXU);
    }
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* These tests run in a folder of their own, which stands for /proc/self and holds the mounts. */
static unsigned quota_with(const char *groups, const char *mounts)
{
    write_text("cgroup", groups);
    write_text("mountinfo", mounts);
    return wr_cgroup_quota(".");
}

static const char version_2[] = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                                "30 22 0:26 / v\\0402 rw shared:4 - cgroup2 cgroup2 rw\n";
static const char version_1[] =
    "31 22 0:27 /docker/a set rw - cgroup cgroup rw,cpuset\n"
    "32 22 0:28 /docker/a v1 rw master:9 - cgroup cgroup rw,cpu,cpuacct\n";

static void the_least_quota_of_nested_groups_counts(void)
{
    CHECK_EQUAL(wr_cgroup_quota("absent"), UINT_MAX);
    write_text("v 2/pods/one/job/cpu.max", "max 100000\n");
    CHECK_EQUAL(quota_with("0::/pods/one/job\n", version_2), UINT_MAX);
    write_text("v 2/pods/cpu.max", "800000 100000\n");
    write_text("v 2/pods/one/cpu.max", "125000 50000\n");
    CHECK_EQUAL(quota_with("0::/pods/one/job\n", version_2), 3);
    CHECK_EQUAL(quota_with("0::/pods/two\n", version_2), 8);
    write_text("v 2/cpu.max", "10000 100000\n");
    CHECK_EQUAL(quota_with("0::/\n", version_2), 1);
}

static void a_container_of_version_1_has_its_group_at_the_mount(void)
{
    write_text("set/cpu.max", "1 1\n");
    write_text("v1/cpu.cfs_quota_us", "400000\n");
    write_text("v1/cpu.cfs_period_us", "100000\n");
    write_text("v1/job/cpu.cfs_quota_us", "-1\n");
    write_text("v1/job/cpu.cfs_period_us", "100000\n");
    CHECK_EQUAL(quota_with("5:cpuset:/docker/a\n4:cpuacct,cpu:/docker/a/job\n0::/\n", version_1),
                4);
    write_text("v1/job/cpu.cfs_quota_us", "200000\n");
    CHECK_EQUAL(quota_with("4:cpu,cpuacct:/docker/a/job\n", version_1), 2);
    CHECK_EQUAL(quota_with("4:cpu,cpuacct:/docker/a\n", version_1), 4);
    CHECK_EQUAL(quota_with("4:cpu,cpuacct:/docker/ab\n", version_1), UINT_MAX);
    CHECK_EQUAL(quota_with("5:cpuset:/docker/a\n", version_1), UINT_MAX);
}

static void damaged_files_never_give_a_quota_of_zero(void)
{
    static const char marks[] = " \n:,-\\0a";
    for (unsigned seed = 0; seed < tap_cases(500); seed++) {
        rng random = {seed};
        char groups[] = "4:cpu,cpuacct:/docker/a/job\n0::/pods\n";
        char mounts[sizeof version_1 + sizeof version_2];
        const int size = snprintf(mounts, sizeof mounts, "%s%s", version_1, version_2);
        groups[rng_below(&random, sizeof groups - 1)] = marks[rng_below(&random, sizeof marks)];
        for (int i = 0; i < 4; i++)
            mounts[rng_below(&random, (uint32_t)size)] = marks[rng_below(&random, sizeof marks)];
        tap_context("seed %u", seed);
        CHECK(quota_with(groups, mounts) > 0);
    }
}

/* In a child, since the setting is read once. */
static int count_with(const char *setting)
{
    const pid_t child = fork();
    if (child == 0)
        _exit(setenv("WEIR_NUM_THREADS", setting, 1) == 0 ? (int)wr_worker_count(0) : 0);
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void the_setting_only_lowers_the_count(void)
{
    const int usual = count_with("");
    CHECK(usual >= 1);
    CHECK_EQUAL(count_with("1"), 1);
    CHECK_EQUAL(count_with("100000"), usual);
    CHECK_EQUAL(count_with("0"), usual);
    CHECK_EQUAL(count_with("-1"), usual);
}

typedef struct seen {
    unsigned workers;
    cpu_set_t affinity; /* Of a thread that weir started. */
    atomic_bool started;
} seen;

static void *note_affinity(void *argument)
{
    seen *found = argument;
    while (!found->started)
        sched_yield();
    (void)sched_getaffinity(0, sizeof found->affinity, &found->affinity);
    return NULL;
}

static void *call_from_one_processor(void *argument)
{
    seen *found = argument;
    cpu_set_t one;
    pthread_t thread;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    found->workers = wr_worker_count(0);
    CHECK_OK(wr_thread_start(&thread, "test", note_affinity, found));
    found->started = true;
    pthread_join(thread, NULL);
    return NULL;
}

static void the_affinity_is_the_processes_and_not_the_first_callers(void)
{
    seen found = {0};
    cpu_set_t all;
    pthread_t bound;
    if (sched_getaffinity(0, sizeof all, &all) != 0)
        tap_skip("there are too many processors for a cpu_set_t");
    const char *setting = getenv("WEIR_NUM_THREADS");
    const int usual = count_with(setting ? setting : "");
    CHECK(pthread_create(&bound, NULL, call_from_one_processor, &found) == 0);
    pthread_join(bound, NULL);
    CHECK_EQUAL(found.workers, usual);
    CHECK(CPU_EQUAL(&found.affinity, &all));

    call_from_one_processor(&found);
    CHECK(sched_setaffinity(0, sizeof all, &all) == 0);
    CHECK_EQUAL(found.workers, 1);
    CHECK_EQUAL(wr_worker_count(0), usual);
}

typedef struct two_loops {
    _Atomic uint64_t workers_of_long;
    atomic_int steps_of_short; /* That have begun. */
    atomic_bool short_ran_at_once;
    atomic_bool short_is_done;
} two_loops;

static void long_step(void *context, size_t index, unsigned worker)
{
    two_loops *both = context;
    (void)index;
    both->workers_of_long |= UINT64_C(1) << worker;
    if (!both->short_is_done)
        usleep(10000);
}

static void *run_long_loop(void *both)
{
    wr_parallel_for(1000000, WR_MAX_WORKERS, long_step, both);
    return NULL;
}

static void short_step(void *context, size_t index, unsigned worker)
{
    two_loops *both = context;
    (void)worker;
    both->steps_of_short++;
    for (int naps = 0; both->steps_of_short < 2 && naps < 10000; naps++)
        usleep(1000);
    if (index == 0)
        both->short_ran_at_once = both->steps_of_short == 2;
}

static void a_long_loop_gives_up_threads_to_a_short_one(void)
{
    two_loops both = {0};
    pthread_t caller;
    CHECK(pthread_create(&caller, NULL, run_long_loop, &both) == 0);
    for (int naps = 0; both.workers_of_long != UINT64_MAX && naps < 10000; naps++)
        usleep(1000);
    wr_parallel_for(2, 2, short_step, &both);
    both.short_is_done = true;
    pthread_join(caller, NULL);
    CHECK(both.short_ran_at_once);
}

static atomic_int threads_ended;

static void count_end(void *unused)
{
    (void)unused;
    usleep(20000);
    threads_ended++;
}

static pthread_key_t at_end;

static void ask_to_be_counted(void)
{
    (void)pthread_setspecific(at_end, &at_end);
}

/* A key's destructor runs after the thread's function, so this waits for more than that. */
static void background_threads_are_awaited_to_their_end(void)
{
    static const wr_background kind = {"test", ask_to_be_counted};
    CHECK(pthread_key_create(&at_end, count_end) == 0);
    for (int i = 0; i < 5; i++)
        CHECK_OK(wr_background_start(&kind));
    wr_workers_dismiss();
    wr_background_await();
    CHECK_EQUAL(threads_ended, 5);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    return remove(path);
}

int main(void)
{
    char folder[] = "threads-XXXXXX";
    RUN(the_setting_only_lowers_the_count); /* These two fork before any count is kept. */
    RUN(the_affinity_is_the_processes_and_not_the_first_callers);
    RUN(a_long_loop_gives_up_threads_to_a_short_one);
    RUN(background_threads_are_awaited_to_their_end);
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    RUN(the_least_quota_of_nested_groups_counts);
    RUN(a_container_of_version_1_has_its_group_at_the_mount);
    RUN(damaged_files_never_give_a_quota_of_zero);
    CHECK(chdir("..") == 0 && nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    return tap_finish();
}
