/* The descriptors that weir keeps of a file, and what they do to the program's locks. */
#include "hal/file/open.h"
#include "tests/file/rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

static weir_buffer *buffer_of(weir_device *device, int fd, uint64_t offset)
{
    weir_buffer *buffer;
    CHECK_OK(weir_buffer_from_file(device, fd, offset, 1, NULL, &buffer));
    return buffer;
}

/* A background thread ends buffers, in the order of their releases. */
static void release_and_wait(weir_buffer *buffer)
{
    const int fd = new_file();
    weir_buffer *next = buffer_of(weir_buffer_device(buffer), fd, 0);
    const int closed_last = wr_file_of(next)->descriptors->fd;
    weir_buffer_release(buffer);
    weir_buffer_release(next);
    while (fcntl(closed_last, F_GETFD) >= 0)
        (void)usleep(100);
    CHECK(close(fd) == 0);
}

static void buffers_of_one_file_share_descriptors(void)
{
    weir_device *device = open_device("host");
    const int fd = new_file();
    const int other_fd = new_file();
    const int duplicate = dup(fd);
    weir_buffer *first = buffer_of(device, fd, 0);
    weir_buffer *second = buffer_of(device, duplicate, 5);
    weir_buffer *other = buffer_of(device, other_fd, 0);
    CHECK(wr_file_of(first)->descriptors == wr_file_of(second)->descriptors);
    CHECK(wr_file_of(first)->descriptors != wr_file_of(other)->descriptors);
    const int ours = wr_file_of(first)->descriptors->fd;
    release_and_wait(first);
    CHECK(fcntl(ours, F_GETFD) >= 0);
    release_and_wait(second);
    CHECK(fcntl(ours, F_GETFD) < 0);
    release_and_wait(other);
    CHECK(close(fd) == 0 && close(other_fd) == 0 && close(duplicate) == 0);
    weir_device_release(device);
}

static void a_release_keeps_the_programs_locks(void)
{
    weir_device *device = open_device("host");
    const int fd = new_file();
    const int other_fd = new_file();
    int ours = -1;
    CHECK(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 70, .l_len = 1}) == 0);
    for (int turn = 0; turn < 3; turn++) {
        weir_buffer *buffer = buffer_of(device, fd, 0);
        CHECK(turn == 0 || ours == wr_file_of(buffer)->descriptors->fd);
        ours = wr_file_of(buffer)->descriptors->fd;
        release_and_wait(buffer);
        struct flock found = {.l_type = F_WRLCK};
        if (fcntl(fd, F_OFD_GETLK, &found) != 0)
            tap_skip("this system cannot tell a process about its own locks");
        CHECK_EQUAL(found.l_type, F_WRLCK);
    }
    CHECK(close(fd) == 0);
    release_and_wait(buffer_of(device, other_fd, 0));
    CHECK(fcntl(ours, F_GETFD) < 0);
    CHECK(close(other_fd) == 0);
    weir_device_release(device);
}

static void a_buffer_does_not_prolong_a_flock(void)
{
    weir_device *device = open_device("host");
    const int fd = new_file();
    char link[40];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const int locked = open(link, O_RDWR);
    CHECK(flock(locked, LOCK_EX) == 0);
    weir_buffer *buffer = buffer_of(device, locked, 0);
    CHECK(close(locked) == 0);
    CHECK(flock(fd, LOCK_EX | LOCK_NB) == 0);
    release_and_wait(buffer);
    CHECK(close(fd) == 0);
    weir_device_release(device);
}

static void scarce_descriptors_go_one_to_a_file(void)
{
    enum {
        LIMIT = 256,
        FILES = 160
    };
    weir_device *device = open_device("host");
    weir_buffer *buffers[FILES];
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, usual.rlim_max}) == 0);
    for (size_t i = 0; i < FILES; i++) {
        const int fd = new_file();
        buffers[i] = buffer_of(device, fd, 0);
        CHECK(close(fd) == 0);
    }
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
    for (size_t i = 0; i < FILES; i++)
        weir_buffer_release(buffers[i]);
    weir_device_release(device);
}

int main(void)
{
    RUN(buffers_of_one_file_share_descriptors);
    RUN(a_release_keeps_the_programs_locks);
    RUN(a_buffer_does_not_prolong_a_flock);
    RUN(scarce_descriptors_go_one_to_a_file);
    return tap_finish();
}
