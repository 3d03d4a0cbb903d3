#include "hal/plan/wire/crc32.h"

#include <pthread.h>

#define REFLECTED_POLYNOMIAL UINT32_C(0xedb88320)

enum {
    STEP = 8
};

/* Entry [n][b] is what byte b adds to the remainder when n bytes follow it. */
static uint32_t tables[STEP][256];

static void fill_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (unsigned following = 0; following < STEP; following++) {
            for (unsigned bit = 0; bit < 8; bit++)
                remainder = remainder >> 1 ^ (remainder & 1 ? REFLECTED_POLYNOMIAL : 0);
            tables[following][byte] = remainder;
        }
    }
}

uint32_t wr_crc32(const void *bytes, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const unsigned char *next = bytes;
    uint32_t crc = UINT32_MAX;
    pthread_once(&once, fill_tables);
    for (; size >= STEP; size -= STEP) {
        uint32_t carried = crc;
        crc = 0;
        for (unsigned following = STEP; following-- > 0; carried >>= 8)
            crc ^= tables[following][(*next++ ^ carried) & 0xff];
    }
    for (; size > 0; size--)
        crc = crc >> 8 ^ tables[0][(*next++ ^ crc) & 0xff];
    return ~crc;
}
