check_PROGRAMS += tests/tensor/views.test tests/tensor/regions.test
TESTS += tests/tensor/views.test tests/tensor/regions.test
tests_tensor_views_test_SOURCES = tests/tensor/views.c
tests_tensor_regions_test_SOURCES = tests/tensor/regions.c
