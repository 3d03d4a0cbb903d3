#include "hal/base/error.h"

#include "hal/base/arithmetic.h"

#include <stdio.h>
#include <string.h>

static _Thread_local struct {
    int64_t native_code;
    char message[WR_MESSAGE_CAPACITY];
} latest;

/* Ends a message that was cut short with "...", and not inside a UTF-8 sequence. */
static void mark_truncated(char *message)
{
    size_t end = WR_MESSAGE_CAPACITY - sizeof "...";
    while (end > 0 && ((unsigned char)message[end] & 0xc0) == 0x80)
        end--;
    memcpy(message + end, "...", sizeof "...");
}

void wr_error_vformat(int64_t native_code, const char *format, va_list arguments)
{
    char message[WR_MESSAGE_CAPACITY] = ""; /* An argument may point into the latest message. */
    if (vsnprintf(message, sizeof message, format, arguments) >= (int)sizeof message)
        mark_truncated(message);
    memcpy(latest.message, message, strlen(message) + 1);
    latest.native_code = native_code;
}

void wr_error_format(int64_t native_code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    wr_error_vformat(native_code, format, arguments);
    va_end(arguments);
}

void wr_error_prefix(const char *format, ...)
{
    char context[WR_MESSAGE_CAPACITY / 4] = "";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    /* The cause matters more than one more level of context. */
    if (strlen(context) + strlen(latest.message) + sizeof ": " <= WR_MESSAGE_CAPACITY)
        wr_error_format(latest.native_code, "%s: %s", context, latest.message);
}

void wr_error_save(wr_error *error, weir_status status)
{
    error->status = status;
    error->native_code = latest.native_code;
    memcpy(error->message, latest.message, strlen(latest.message) + 1);
}

weir_status wr_error_raise(const wr_error *error)
{
    if (error->status == WEIR_OK)
        return WEIR_OK;
    return weir_error_set(error->status, error->native_code, error->message);
}

weir_status weir_error_set(weir_status status, int64_t native_code, const char *message)
{
    return wr_fail_native(status, native_code, "%s", message ? message : weir_status_name(status));
}

const char *weir_error_message(void)
{
    return latest.message;
}

int64_t weir_error_native_code(void)
{
    return latest.native_code;
}

const char *weir_status_name(weir_status status)
{
    static const char *const names[] = {
        [WEIR_OK] = "ok",
        [WEIR_INVALID_ARGUMENT] = "invalid argument",
        [WEIR_OUT_OF_RANGE] = "out of range",
        [WEIR_NOT_FOUND] = "not found",
        [WEIR_FAILED_PRECONDITION] = "failed precondition",
        [WEIR_UNSUPPORTED] = "unsupported",
        [WEIR_UNAVAILABLE] = "unavailable",
        [WEIR_OUT_OF_MEMORY] = "out of memory",
        [WEIR_LIMIT_EXCEEDED] = "limit exceeded",
        [WEIR_MALFORMED] = "malformed",
        [WEIR_IO_ERROR] = "input or output error",
        [WEIR_NOT_READY] = "not ready",
        [WEIR_TIMED_OUT] = "timed out",
        [WEIR_CANCELLED] = "cancelled",
        [WEIR_RACE] = "race",
        [WEIR_DRIVER_ERROR] = "driver error",
        [WEIR_DEVICE_LOST] = "device lost",
        [WEIR_INTERNAL] = "internal error",
    };
    return (size_t)status < WR_COUNT(names) ? names[status] : "unknown status";
}
