/* Saved plans: what survives saving, and what damage is refused. */
#include "hal/base/file.h"
#include "hal/plan/wire/crc32.h"
#include "hal/plan/wire/schema.h"
#include "tests/support/random.h"
#include "tests/support/tap.h"
#include "tests/wire/specimen.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <weir/wire.h>

typedef struct blob {
    void *bytes;
    size_t size;
} blob;

static blob encode(weir_plan *plan)
{
    blob saved;
    CHECK_OK(weir_plan_encode(plan, &saved.bytes, &saved.size));
    weir_plan_release(plan);
    return saved;
}

static weir_plan *decode(blob saved)
{
    weir_plan *plan;
    CHECK_OK(weir_plan_decode(saved.bytes, saved.size, &plan));
    return plan;
}

static weir_status try_decode(const void *bytes, size_t size)
{
    weir_plan *plan = NULL;
    const weir_status status = weir_plan_decode(bytes, size, &plan);
    weir_plan_release(plan);
    return status;
}

/* Tries `payload` in an envelope whose checksum is right. */
static weir_status try_payload(int64_t version, const void *payload, size_t size)
{
    const wr_pb_saved_plan envelope = {
        {"weir plan", 9}, {payload, size}, version, wr_crc32(payload, size)};
    blob saved;
    CHECK_OK(wr_pb_encode(&wr_pb_saved_plan_schema, &envelope, &saved.bytes, &saved.size));
    const weir_status status = try_decode(saved.bytes, saved.size);
    free(saved.bytes);
    return status;
}

static void check_same_thunks(const weir_thunk *loaded, const weir_thunk *built)
{
    weir_thunk_info ours = {sizeof ours};
    weir_thunk_info theirs = {sizeof theirs};
    weir_shaped_slice our_array = {0};
    weir_shaped_slice their_array = {0};
    CHECK_OK(weir_thunk_describe(loaded, &ours));
    CHECK_OK(weir_thunk_describe(built, &theirs));
    tap_context("thunk %d", (int)theirs.id);
    CHECK_TEXT(ours.annotation, theirs.annotation);
    CHECK(ours.id == theirs.id && ours.kind == theirs.kind && ours.stream == theirs.stream);
    CHECK(ours.size == theirs.size && ours.child_count == theirs.child_count);
    CHECK_EQUAL(weir_thunk_destination(loaded, &our_array),
                weir_thunk_destination(built, &their_array));
    CHECK(our_array.offset == their_array.offset && our_array.size == their_array.size);
    for (size_t i = 0; i < ours.child_count; i++)
        check_same_thunks(weir_thunk_child(loaded, i), weir_thunk_child(built, i));
}

static void check_is_specimen(weir_plan *loaded)
{
    weir_plan *built = specimen_build();
    CHECK_EQUAL(weir_plan_buffer_count(loaded), weir_plan_buffer_count(built));
    for (size_t i = 0; i < weir_plan_buffer_count(built); i++) {
        weir_plan_buffer_info ours = {sizeof ours};
        weir_plan_buffer_info theirs = {sizeof theirs};
        CHECK_OK(weir_plan_describe_buffer(loaded, i, &ours));
        CHECK_OK(weir_plan_describe_buffer(built, i, &theirs));
        CHECK_TEXT(ours.name, theirs.name);
        ours.name = theirs.name;
        CHECK_BYTES(&ours, &theirs, sizeof ours);
    }
    check_same_thunks(weir_plan_root(loaded), weir_plan_root(built));
    weir_plan_release(built);
}

static void a_plan_survives_saving_with_the_same_bytes(void)
{
    const blob first = encode(specimen_build());
    weir_plan *loaded = decode(first);
    check_is_specimen(loaded);
    const blob second = encode(loaded);
    CHECK_EQUAL(second.size, first.size);
    CHECK_BYTES(second.bytes, first.bytes, first.size);
    free(first.bytes);
    free(second.bytes);
}

static void version_1_still_opens(void)
{
    weir_plan *plan;
    CHECK_OK(weir_plan_load(tap_source_path("tests/wire/version1.weir"), &plan));
    check_is_specimen(plan);
    weir_plan_release(plan);
}

static void a_long_affine_loop_is_saved_without_a_table(void)
{
    const weir_shape rows = {WEIR_U8, 2, {1000000, 2}};
    weir_builder *b;
    weir_plan *plan;
    CHECK_OK(weir_builder_create(&b));
    const weir_slice in = weir_builder_buffer(b, "in", WEIR_ROLE_INPUT, &rows, NULL);
    const weir_slice out = weir_builder_buffer(b, "out", WEIR_ROLE_OUTPUT, &rows, NULL);
    const weir_index i = weir_builder_begin_loop(b, weir_index_constant(b, 1000000));
    weir_builder_copy(b, weir_slice_at(b, out, 0, i), weir_slice_at(b, in, 0, i), NULL);
    weir_builder_end(b);
    CHECK_OK(weir_builder_finish(b, &plan));
    const blob saved = encode(plan);
    CHECK(saved.size < 200);
    CHECK_OK(try_decode(saved.bytes, saved.size));
    free(saved.bytes);
}

static void the_deepest_plan_loads(void)
{
    weir_builder *b;
    weir_plan *plan;
    CHECK_OK(weir_builder_create(&b));
    const weir_slice out =
        weir_builder_buffer(b, "out", WEIR_ROLE_OUTPUT, &(weir_shape){WEIR_S32}, NULL);
    for (int depth = 0; depth < 256; depth++)
        weir_builder_begin_conditional(b, weir_index_load(b, out));
    weir_builder_copy(b, out, out, NULL);
    for (int depth = 0; depth < 256; depth++)
        weir_builder_end(b);
    CHECK_OK(weir_builder_finish(b, &plan));
    const blob saved = encode(plan);
    CHECK_OK(try_decode(saved.bytes, saved.size));
    free(saved.bytes);
}

static void every_flipped_bit_and_every_cut_is_refused(void)
{
    const blob saved = encode(specimen_build());
    unsigned char *bytes = saved.bytes;
    for (size_t bit = 0; bit < 8 * saved.size; bit++) {
        tap_context("bit %zu", bit);
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        CHECK(try_decode(bytes, saved.size) != WEIR_OK);
        bytes[bit / 8] ^= (unsigned char)(1U << bit % 8);
        CHECK_EQUAL(try_decode(bytes, bit / 8), WEIR_MALFORMED);
    }
    CHECK_FAILS(try_decode(bytes, saved.size - 5), WEIR_MALFORMED, "cut short");
    CHECK(weir_plan_recognize(bytes, 20) && !weir_plan_recognize("\nHloModule m", 12));
    bytes[saved.size - 1] ^= 1;
    CHECK_FAILS(try_decode(bytes, saved.size), WEIR_MALFORMED, "checksum");
    free(bytes);
}

static void a_newer_version_is_refused_by_name(void)
{
    CHECK_FAILS(try_payload(2, "\x32\x00", 2), WEIR_UNSUPPORTED, "format version 2");
    CHECK_OK(try_payload(1, "\x32\x00", 2));
    CHECK_EQUAL(wr_crc32("123456789", 9), 0xcbf43926);
}

static void endless_nesting_is_refused(void)
{
    enum {
        LEVELS = 5000,
        BYTES_EACH = 4
    };
    static unsigned char payload[LEVELS * BYTES_EACH];
    for (size_t level = 0; level < LEVELS; level++) {
        const size_t rest = (LEVELS - 1 - level) * BYTES_EACH;
        const unsigned char tag = level == 0 ? 0x32 : level % 2 ? 0x0a : 0x12;
        const unsigned char header[] = {tag, (unsigned char)(rest | 0x80),
                                        (unsigned char)(rest >> 7 | 0x80),
                                        (unsigned char)(rest >> 14)};
        memcpy(payload + level * BYTES_EACH, header, sizeof header);
    }
    CHECK_FAILS(try_payload(1, payload, sizeof payload), WEIR_LIMIT_EXCEEDED, "nested");
}

static void a_huge_list_is_refused_before_it_is_decoded(void)
{
    static const unsigned char header[] = {0x1a, 0x81, 0x80, 0x80, 0x20}; /* 2^26 + 1 results. */
    const size_t size = sizeof header + WR_PB_MAX_INTEGERS + 1;
    unsigned char *payload = calloc(size, 1);
    wr_arena arena = {0};
    CHECK(payload);
    memcpy(payload, header, sizeof header);
    CHECK_FAILS(wr_pb_decode(&wr_pb_plan_schema, payload, size, &arena, &(wr_pb_plan){0}),
                WEIR_LIMIT_EXCEEDED, "more than 67108864 numbers");
    CHECK(!arena.blocks);
    free(payload);
}

static void damage_behind_a_good_checksum_is_refused_or_harmless(void)
{
    const blob saved = encode(specimen_build());
    wr_pb_saved_plan envelope = {0};
    rng random = {1};
    unsigned refused = 0;
    CHECK_OK(wr_pb_decode(&wr_pb_saved_plan_schema, saved.bytes, saved.size, NULL, &envelope));
    unsigned char *payload = malloc(envelope.plan.size);
    CHECK(payload);
    for (unsigned round = 0; round < tap_cases(10000); round++) {
        memcpy(payload, envelope.plan.data, envelope.plan.size);
        payload[rng_below(&random, envelope.plan.size)] = (unsigned char)rng_below(&random, 140);
        const weir_status status = try_payload(1, payload, envelope.plan.size);
        tap_context("round %u: %s", round, weir_error_message());
        CHECK(status == WEIR_OK || status == WEIR_MALFORMED || status == WEIR_UNSUPPORTED ||
              status == WEIR_LIMIT_EXCEEDED);
        refused += status != WEIR_OK;
    }
    CHECK(refused > tap_cases(10000) / 2);
    free(payload);
    free(saved.bytes);
}

static void a_failed_save_leaves_the_old_file_and_no_other(void)
{
    char folder[] = "saved-XXXXXX";
    char path[64];
    char *content;
    size_t size;
    struct rlimit limit;
    weir_plan *plan = specimen_build();
    CHECK(mkdtemp(folder) && getrlimit(RLIMIT_FSIZE, &limit) == 0);
    (void)snprintf(path, sizeof path, "%s/plan", folder);
    CHECK_OK(wr_file_replace(path, "old", 3));

    (void)signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max}) == 0);
    const weir_status status = weir_plan_save(plan, path);
    CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    CHECK_FAILS(status, WEIR_IO_ERROR, "File too large");
    CHECK_OK(wr_file_read(path, 100, &content, &size));
    CHECK_TEXT(content, "old");
    free(content);

    CHECK_OK(weir_plan_save(plan, path));
    weir_plan_release(plan);
    CHECK_OK(weir_plan_load(path, &plan));
    weir_plan_release(plan);
    CHECK(unlink(path) == 0 && rmdir(folder) == 0);
    CHECK_FAILS(weir_plan_load(path, &plan), WEIR_IO_ERROR, "No such file");
}

int main(void)
{
    RUN(a_plan_survives_saving_with_the_same_bytes);
    RUN(version_1_still_opens);
    RUN(a_long_affine_loop_is_saved_without_a_table);
    RUN(the_deepest_plan_loads);
    RUN(every_flipped_bit_and_every_cut_is_refused);
    RUN(a_newer_version_is_refused_by_name);
    RUN(endless_nesting_is_refused);
    RUN(a_huge_list_is_refused_before_it_is_decoded);
    RUN(damage_behind_a_good_checksum_is_refused_or_harmless);
    RUN(a_failed_save_leaves_the_old_file_and_no_other);
    return tap_finish();
}
