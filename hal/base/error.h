/* Raising and passing on failures. The cause lives in the calling thread. */
#ifndef WEIR_BASE_ERROR_H
#define WEIR_BASE_ERROR_H

#include <stdarg.h>
#include <weir/status.h>

#define WR_PRINTF(format_index, first_argument)                                                    \
    __attribute__((format(printf, format_index, first_argument)))

enum {
    WR_MESSAGE_CAPACITY = 1024
};

/* A failure that is kept, or handed to another thread. */
typedef struct wr_error {
    weir_status status;
    int64_t native_code;
    char message[WR_MESSAGE_CAPACITY];
} wr_error;

/* Returns from the calling function if `call` fails. */
#define WR_TRY(call)                                                                               \
    do {                                                                                           \
        const weir_status wr_try_status = (call);                                                  \
        if (wr_try_status != WEIR_OK)                                                              \
            return wr_try_status;                                                                  \
    } while (0)

/* Returns WEIR_INVALID_ARGUMENT from a public function whose argument is NULL. */
#define WR_REQUIRE(argument)                                                                       \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return wr_fail(WEIR_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #argument);          \
    } while (0)

/*
 * Each records a cause and yields `status`. They are macros so that compilers and analysers see
 * that the result is that failure. Arguments may include weir_error_message().
 */
#define wr_fail(status, ...) (wr_error_format(0, __VA_ARGS__), (status))
#define wr_fail_native(status, code, ...) (wr_error_format((code), __VA_ARGS__), (status))
/* Puts "context: " before the cause that is already recorded. */
#define wr_fail_in(status, ...) (wr_error_prefix(__VA_ARGS__), (status))

void wr_error_format(int64_t native_code, const char *format, ...) WR_PRINTF(2, 3);
void wr_error_vformat(int64_t native_code, const char *format, va_list arguments) WR_PRINTF(2, 0);
void wr_error_prefix(const char *format, ...) WR_PRINTF(1, 2);

/* Copies the calling thread's cause, with `status`, into `error`. */
void wr_error_save(wr_error *error, weir_status status);

/* Makes `error` the calling thread's cause, unless it is WEIR_OK, and returns its status. */
weir_status wr_error_raise(const wr_error *error);

#endif
