/* A link whose peer sends any bytes. The first says whether this end sends or receives. */
#include "hal/link/header.h"
#include "hal/link/payload.h"
#include "tests/fuzz/seeds.h"
#include "tests/fuzz/target.h"

enum {
    WORDS = 200, /* In every other word of the buffer. */
    SIZE = WORDS * sizeof(uint32_t),
    UNTOUCHED = 0xa5
};

typedef struct script {
    const uint8_t *bytes;
    size_t size;
} script;

static weir_status read_script(void *user, const weir_exchange *messages)
{
    script *rest = user;
    if (messages->receive_size > rest->size)
        return weir_error_set(WEIR_IO_ERROR, 0, "the peer has gone");
    if (messages->receive_size > 0)
        memcpy(messages->receive, rest->bytes, messages->receive_size);
    rest->bytes += messages->receive_size;
    rest->size -= messages->receive_size;
    return WEIR_OK;
}

static weir_view new_view(void)
{
    weir_view view = {NULL, 0, sizeof(uint32_t), 1, {WORDS}, {2 * sizeof(uint32_t)}};
    CHECK_OK(weir_buffer_allocate(weir_stream_device(host_stream()), WEIR_MEMORY_DEVICE, 2 * SIZE,
                                  &view.buffer));
    memset(weir_buffer_host_address(view.buffer), UNTOUCHED, 2 * SIZE);
    return view;
}

static bool transfer(weir_link *link, bool receiving, const script *rest)
{
    const weir_view view = new_view();
    const weir_payload payload = {sizeof payload, &view, .view_count = 1, .type = WEIR_F32};
    const uint8_t *const start = rest->bytes;
    const weir_status status =
        (receiving ? weir_stream_receive : weir_stream_send)(host_stream(), link, &payload);
    const bool done = accepted(status);
    for (const char *text = weir_error_message(); !done && *text; text++)
        CHECK(*text >= ' ' && *text <= '~');
    CHECK_OK(weir_stream_synchronize(host_stream()));
    const uint8_t *bytes = weir_buffer_host_address(view.buffer);
    for (size_t i = 0; i < 2 * SIZE; i++) {
        if (!receiving || status == WEIR_INVALID_ARGUMENT || i % 8 >= 4)
            CHECK(bytes[i] == UNTOUCHED);
        else if (done)
            CHECK(bytes[i] == start[WR_HEADER_SIZE + i / 8 * 4 + i % 8]);
    }
    weir_buffer_release(view.buffer);
    return done;
}

static bool run(const uint8_t *bytes, size_t size)
{
    weir_link *link;
    if (size == 0)
        return false;
    script rest = {bytes + 1, size - 1};
    const weir_transport transport = {sizeof transport, 0, &rest, read_script};
    const weir_link_options options = {sizeof options, 4096};
    if (!accepted(weir_link_create(weir_stream_device(host_stream()), &transport, &options, &link)))
        return false;
    const bool done = transfer(link, bytes[0] & 1, &rest);
    (void)transfer(link, bytes[0] & 2, &rest);
    weir_link_destroy(link);
    return done;
}

static uint8_t *append(uint8_t *end, wr_header header)
{
    memcpy(end, &header, sizeof header);
    return end + sizeof header;
}

void link_seeds(seed_fn use)
{
    const weir_view view = new_view();
    wr_payload payload;
    CHECK_OK(wr_payload_read(
        &(weir_payload){sizeof(weir_payload), &view, .view_count = 1, .type = WEIR_F32}, false,
        &payload));
    for (uint8_t kind = 0; kind < 4; kind++) {
        uint8_t seed[1 + 4 * WR_HEADER_SIZE + SIZE] = {kind};
        const wr_header greeting = wr_header_create(WR_GREETING, 0, WR_MESSAGE_ALIGNMENT);
        wr_header header =
            wr_header_create(kind & 1 ? WR_SENDING : WR_RECEIVING, 1, WR_MESSAGE_ALIGNMENT);
        header.elements = payload.elements;
        header.digest = payload.digest;
        header.type = payload.type;
        uint8_t *end = append(append(seed + 1, greeting), wr_header_end(&greeting, NULL));
        end = append(end, header);
        rng_fill(&(rng){kind}, end, kind & 1 ? SIZE : 0);
        end = append(end + (kind & 1 ? SIZE : 0), wr_header_end(&header, kind & 2 ? "why" : NULL));
        use(seed, (size_t)(end - seed));
    }
    wr_payload_free(&payload);
    weir_buffer_release(view.buffer);
}

const target link_target = {"link", run};
