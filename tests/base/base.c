/* Errors, containers, text and structs that can grow. */
#include "config.h"
#include "hal/base/arena.h"
#include "hal/base/arithmetic.h"
#include "hal/base/map.h"
#include "hal/base/options.h"
#include "hal/base/text.h"
#include "tests/support/tap.h"

#include <string.h>

static void headers_have_the_package_version(void)
{
    CHECK_TEXT(weir_version(), PACKAGE_VERSION);
}

static void context_goes_before_the_cause(void)
{
    const weir_status status = wr_fail_native(WEIR_DRIVER_ERROR, 700, "illegal address");
    CHECK_EQUAL(wr_fail_in(status, "stream %d", 3), WEIR_DRIVER_ERROR);
    CHECK_TEXT(weir_error_message(), "stream 3: illegal address");
    CHECK_EQUAL(weir_error_native_code(), 700);
}

static void deep_context_does_not_push_out_the_cause(void)
{
    (void)wr_fail(WEIR_MALFORMED, "the cause");
    for (int depth = 0; depth < 1000; depth++)
        wr_error_prefix("level %d", depth);
    CHECK(strstr(weir_error_message(), "level 0: the cause"));
}

static void a_long_message_is_cut_between_characters(void)
{
    char message[2 * WR_MESSAGE_CAPACITY + 2] = "x";
    for (size_t i = 0; i < WR_MESSAGE_CAPACITY; i++)
        memcpy(message + 1 + 2 * i, "\xc3\xa9", sizeof "\xc3\xa9");
    weir_error_set(WEIR_MALFORMED, 0, message);
    CHECK_TEXT(weir_error_message() + strlen(weir_error_message()) - 5, "\xc3\xa9...");
}

static void sizes_that_overflow_are_out_of_memory(void)
{
    wr_arena arena = {0};
    WR_ARRAY(int64_t) array = {0};
    CHECK(!wr_allocate(SIZE_MAX / 2, 4));
    CHECK(!wr_arena_allocate(&arena, SIZE_MAX / 2, 4));
    CHECK_FAILS(WR_RESERVE(&array, SIZE_MAX / 4), WEIR_OUT_OF_MEMORY, "out of host memory");
}

static void an_arena_aligns_by_size(void)
{
    wr_arena arena = {0};
    for (size_t i = 0; i < 5000; i++) {
        CHECK_TEXT(wr_arena_string(&arena, "abcdef", 3), "abc");
        const int64_t *numbers = wr_arena_allocate(&arena, i % 7 + 1, sizeof *numbers);
        CHECK(numbers && (uintptr_t)numbers % sizeof *numbers == 0 && numbers[i % 7] == 0);
    }
    wr_arena_free(&arena);
}

static void a_map_keeps_every_value_of_a_key(void)
{
    wr_map map = {0};
    for (uint64_t i = 0; i < 3000; i++)
        CHECK_OK(wr_map_add(&map, i % 1000, i));
    size_t cursor = 0;
    uint64_t sum = 0;
    for (uint64_t value; (value = wr_map_next(&map, 7, &cursor)) != WR_MAP_NONE;)
        sum += value;
    CHECK_EQUAL(sum, 7 + 1007 + 2007);
    CHECK(wr_map_get(&map, 1000) == WR_MAP_NONE);
    CHECK_OK(wr_map_set(&map, 1000, 1));
    CHECK_OK(wr_map_set(&map, 1000, 0));
    CHECK_EQUAL(wr_map_get(&map, 1000), 0);
    wr_map_free(&map);
}

static void removing_from_a_map_hides_nothing_else(void)
{
    wr_map map = {0};
    for (uint64_t key = 0; key < 2000; key++)
        CHECK_OK(wr_map_add(&map, key, key));
    for (uint64_t key = 0; key < 2000; key += 2)
        wr_map_remove(&map, key);
    for (uint64_t key = 0; key < 2000; key++)
        CHECK(wr_map_get(&map, key) == (key % 2 ? key : WR_MAP_NONE));
    wr_map_free(&map);
}

static void users_text_stays_text(void)
{
    static const char hostile[] = "a\"\\\n\x1b\xc3\xa9\xff\xc2\x9b";
    wr_text text = {0};
    char *result;
    wr_text_json_string(&text, hostile);
    wr_text_printable(&text, hostile);
    CHECK_OK(wr_text_finish(&text, &result, NULL));
    CHECK_TEXT(result, "\"a\\\"\\\\\\u000a\\u001b\xc3\xa9\\ufffd\xc2\x9b\""
                       "a\"\\\\x0a\\x1b\xc3\xa9\\xff\\xc2\\x9b");
    weir_free(result);
}

static void structs_of_other_releases_are_read(void)
{
    struct {
        size_t struct_size;
        uint64_t first, second;
    } ours;
    const size_t unset[3] = {0, 1, 2};
    const uint64_t older[2] = {sizeof older, 5};
    uint64_t newer[4] = {sizeof newer, 6, 7, 0};
    CHECK_OK(WR_READ_STRUCT(&ours, older));
    CHECK(ours.first == 5 && ours.second == 0);
    CHECK_OK(WR_READ_STRUCT(&ours, newer));
    CHECK(ours.first == 6 && ours.second == 7);
    newer[3] = 1;
    CHECK_FAILS(WR_READ_STRUCT(&ours, newer), WEIR_UNSUPPORTED, "sets a field");
    CHECK_FAILS(WR_READ_STRUCT(&ours, unset), WEIR_INVALID_ARGUMENT, "struct_size is 0");
}

static void spans_follow_negative_strides(void)
{
    wr_span span;
    CHECK(wr_strided_span(100, 4, 2, (int64_t[]){3, 5}, (int64_t[]){-40, 4}, &span));
    CHECK(span.first == 20 && span.end == 120);
    CHECK(!wr_strided_span(0, 4, 1, (int64_t[]){INT64_MAX}, (int64_t[]){4}, &span));
}

int main(void)
{
    RUN(headers_have_the_package_version);
    RUN(context_goes_before_the_cause);
    RUN(deep_context_does_not_push_out_the_cause);
    RUN(a_long_message_is_cut_between_characters);
    RUN(sizes_that_overflow_are_out_of_memory);
    RUN(an_arena_aligns_by_size);
    RUN(a_map_keeps_every_value_of_a_key);
    RUN(removing_from_a_map_hides_nothing_else);
    RUN(users_text_stays_text);
    RUN(structs_of_other_releases_are_read);
    RUN(spans_follow_negative_strides);
    return tap_finish();
}
