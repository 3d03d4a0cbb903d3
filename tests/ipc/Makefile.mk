check_PROGRAMS += tests/ipc/events.test tests/ipc/sharing.test
TESTS += tests/ipc/events.test tests/ipc/sharing.test

paired_tests = tests/ipc/peer.c tests/ipc/peer.h
tests_ipc_events_test_SOURCES = tests/ipc/events.c $(paired_tests)
tests_ipc_sharing_test_SOURCES = tests/ipc/sharing.c $(paired_tests)

TESTS += tests/ipc/processes.py
EXTRA_DIST += tests/ipc/processes.py
