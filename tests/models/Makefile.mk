# They skip without PyTorch. pretrained.py downloads models, so only CI's stage "models" runs it.
model_tests = \
	tests/models/caches.py \
	tests/models/modules.py \
	tests/models/operators.py \
	tests/models/stored.py

TESTS += $(model_tests)
EXTRA_DIST += $(model_tests) tests/models/common.py tests/models/pretrained.py tools/bench/models.py
