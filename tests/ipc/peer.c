#include "tests/ipc/peer.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PEER_SOCKET = 100,
    PATIENCE_SECONDS = 60
};

/* In the peer, the test and the device to run on. */
static const char *asked_test, *asked_device;

static const char *running_name;
static paired_fn running_test;
static pairing running;
static bool killed;
static weir_device *extra_device;

void prepare_pairs(int argc, char **argv)
{
    asked_test = argc == 3 ? argv[1] : NULL;
    asked_device = argc == 3 ? argv[2] : NULL;
    /* NCCL takes two ranks on one card only from two hosts, which then talk over loopback. */
    setenv("NCCL_HOSTID", asked_test ? "weir-test-1" : "weir-test-0", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
}

void add_paired_device(weir_device *device)
{
    extra_device = device;
}

static void start_peer(void)
{
    int ends[2];
    posix_spawn_file_actions_t actions;
    char *arguments[] = {(char *)"peer", (char *)running_name,
                         (char *)weir_device_name(running.device), NULL};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    for (size_t i = 0; i < 2; i++)
        CHECK(setsockopt(ends[i], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){PATIENCE_SECONDS},
                         sizeof(struct timeval)) == 0);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], PEER_SOCKET);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    CHECK(posix_spawn(&running.peer, "/proc/self/exe", &actions, NULL, arguments, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    running.socket = ends[0];
}

/* A test that failed or skipped has left its peer. */
static void end_peer(void)
{
    if (running.peer > 0) {
        kill(running.peer, SIGKILL);
        waitpid(running.peer, NULL, 0);
    }
    if (running.socket > 0)
        close(running.socket);
    running.peer = running.socket = 0;
}

static void run_as_first(weir_device *device)
{
    int outcome;
    end_peer();
    running.device = device;
    killed = false;
    alarm(3 * PATIENCE_SECONDS);
    start_peer();
    running_test(&running);
    if (killed)
        return;
    CHECK(waitpid(running.peer, &outcome, 0) == running.peer);
    running.peer = 0;
    CHECK_EQUAL(outcome, 0);
}

static void run_on_extra_device(void)
{
    run_as_first(extra_device);
}

/* Outside tap_run(), a failed check ends the process. */
static _Noreturn void run_as_peer(paired_fn test, int variant)
{
    alarm(2 * PATIENCE_SECONDS);
    pairing pair = {open_device(asked_device), 1, PEER_SOCKET, .variant = variant};
    test(&pair);
    weir_device_release(pair.device);
    exit(EXIT_SUCCESS);
}

void run_paired(const char *name, paired_fn test, int variant)
{
    if (asked_test && strcmp(name, asked_test) == 0)
        run_as_peer(test, variant);
    if (asked_test)
        return;
    running_name = name;
    running_test = test;
    running.variant = variant;
    run_on_devices(name, run_as_first);
    if (extra_device && !getenv("WEIR_TEST_DEVICES")) {
        char title[256];
        snprintf(title, sizeof title, "%s on %s", name, weir_device_name(extra_device));
        tap_run(title, run_on_extra_device);
    }
    end_peer();
}

void tell_peer(const pairing *pair, const void *bytes, size_t size)
{
    CHECK_EQUAL(send(pair->socket, bytes, size, MSG_NOSIGNAL), size);
}

void hear_peer(const pairing *pair, void *bytes, size_t size)
{
    const ssize_t heard = recv(pair->socket, bytes, size, MSG_WAITALL);
    if (heard <= 0 && pair->rank == 1)
        _exit(EXIT_FAILURE); /* The other has failed or skipped, and says so. */
    CHECK_EQUAL(heard, size);
}

void meet_peer(const pairing *pair)
{
    char byte = 0;
    tell_peer(pair, &byte, 1);
    hear_peer(pair, &byte, 1);
}

weir_event *give_event(const pairing *pair, weir_event *event)
{
    weir_export exported;
    CHECK_OK(weir_event_export(event, &exported));
    tell_peer(pair, &exported, sizeof exported);
    return event;
}

weir_event *take_event(const pairing *pair)
{
    weir_export exported;
    weir_event *event;
    hear_peer(pair, &exported, sizeof exported);
    CHECK_OK(weir_event_import(pair->device, &exported, &event));
    return event;
}

void kill_peer(pairing *pair)
{
    meet_peer(pair);
    killed = true;
    CHECK(kill(pair->peer, SIGKILL) == 0);
    CHECK(waitid(P_PID, (id_t)pair->peer, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
}

void await_kill(const pairing *pair)
{
    meet_peer(pair);
    for (;;)
        pause();
}
