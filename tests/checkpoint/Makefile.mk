checkpoint_tests = \
	tests/checkpoint/damage.py \
	tests/checkpoint/devices.py \
	tests/checkpoint/interchange.py \
	tests/checkpoint/saves.py

TESTS += $(checkpoint_tests)
EXTRA_DIST += $(checkpoint_tests) tests/checkpoint/common.py tools/bench/checkpoints.py
