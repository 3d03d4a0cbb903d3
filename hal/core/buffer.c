#include <weir/buffer.h>

struct weir_buffer {
    size_t size;
};

size_t weir_buffer_size(const weir_buffer *buffer)
{
    return buffer->size;
}
