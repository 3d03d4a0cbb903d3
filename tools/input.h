/* Reads a file, a pipe or standard input into memory, as far as is asked. */
#ifndef WEIR_TOOLS_INPUT_H
#define WEIR_TOOLS_INPUT_H

#include <weir/status.h>

typedef struct input {
    const char *name; /* For messages. */
    int fd;
    size_t expected; /* A regular file's size, else 0. */
    char *bytes;
    size_t size;
    size_t capacity;
} input;

/* The path "-" is standard input. After success, call input_close(). */
weir_status input_open(const char *path, input *out_input);

/* Reads until there are `size` bytes, or the file ends. */
weir_status input_read(input *in, size_t size);

void input_close(input *in);

#endif
