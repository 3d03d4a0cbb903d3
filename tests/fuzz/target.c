#include "tests/fuzz/target.h"

static weir_device *host;
static weir_stream *stream;

int64_t mutate_number(rng *random, int64_t old)
{
    static const unsigned widths[] = {4, 6, 7, 8, 15, 16, 20, 24, 31, 32, 40, 61, 62, 63};
    const uint64_t edge = UINT64_C(1) << widths[rng_below(random, sizeof widths / sizeof *widths)];
    switch (rng_below(random, 8)) {
    case 0:
        return (int64_t)(edge - rng_below(random, 2));
    case 1:
        return (int64_t)(0 - (rng_chance(random, 50) ? edge : (uint64_t)old));
    case 2:
        return rng_chance(random, 50) ? old / 2 : (int64_t)((uint64_t)old * 2);
    case 3:
    case 4:
        return (int64_t)((uint64_t)old + (uint64_t)rng_between(random, -3, 3));
    default:
        return rng_between(random, 0, rng_chance(random, 75) ? 8 : 90);
    }
}

bool accepted(weir_status status)
{
    if (status == WEIR_INTERNAL || status == WEIR_RACE ||
        (status != WEIR_OK && weir_error_message()[0] == '\0'))
        FAIL("%s: %s", weir_status_name(status), weir_error_message());
    return status == WEIR_OK;
}

weir_stream *host_stream(void)
{
    const weir_device_options options = {sizeof options, WEIR_DEVICE_CHECK_RACES};
    if (!host) {
        CHECK_OK(weir_device_open("host", &options, &host));
        CHECK_OK(weir_stream_create(host, NULL, &stream));
    }
    return stream;
}

void close_host(void)
{
    weir_stream_release(stream);
    weir_device_release(host);
    host = NULL;
    stream = NULL;
}
