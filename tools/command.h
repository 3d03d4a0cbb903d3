/* What the subcommands of `weir` share: their arguments, their messages and their device. */
#ifndef WEIR_TOOLS_COMMAND_H
#define WEIR_TOOLS_COMMAND_H

#include <stdio.h>
#include <weir/device.h>

/* Exit statuses. */
enum {
    EXIT_DONE = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

enum {
    MESSAGE_CAPACITY = 2048
};

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const weir_status try_status = (call);                                                     \
        if (try_status != WEIR_OK)                                                                 \
            return try_status;                                                                     \
    } while (0)

/* Each gets the arguments from its own name on. main() reports a failure and checks the output. */
weir_status info_main(int argc, char **argv);
weir_status run_main(int argc, char **argv);
weir_status streams_main(int argc, char **argv);
weir_status explain_main(int argc, char **argv);
weir_status compile_main(int argc, char **argv);
weir_status bench_main(int argc, char **argv);

/* An option or, without a leading dash in its name, the operand. It sets one of three results. */
typedef struct argument {
    const char *name;       /* Such as "--device", or "PROGRAM". */
    const char *value_name; /* Such as "D", if the option takes a value. */
    const char *help;
    bool required;
    bool *flag;
    const char **value;
    size_t *count; /* If set, the option may repeat, and `value` has room for argc entries. */
} argument;

/* Arguments that several subcommands have. */
#define MODULE_ARGUMENT(result)                                                                    \
    {                                                                                              \
        "MODULE.hlo", NULL, "HLO text; - is standard input", .required = true, .value = (result)   \
    }
#define DEVICE_ARGUMENT(result)                                                                    \
    {                                                                                              \
        "--device", "D", "host (or cpu), cuda:N or hip:N; by default the first GPU, else host",    \
            .value = (result)                                                                      \
    }

/* Sets the arguments' results. For --help or wrong usage, it prints and exits. */
void parse_arguments(int argc, char **argv, const char *about, const argument *arguments,
                     size_t count);

/* An option's value as a number from 1 to `max`. Anything else is wrong usage. */
uint64_t parse_count(const char *command, const char *option, const char *text, uint64_t max);

/* `command` is NULL outside a subcommand. */
_Noreturn void usage_error(const char *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Records a cause as the library does, and yields `status`. The cause may be an argument. */
#define fail(status, ...) (set_error(__VA_ARGS__), (weir_status)(status))
void set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints "weir: " and a line on standard error. Control characters are shown as \xNN. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Flushes standard output, reports a failure of that or of `status`, and gives the exit status. */
int finish(weir_status status);

/* Prints a JSON string, quotes included, on standard output. */
void print_json_string(const char *string);

/* Opens the value of --device. If that is NULL, it says which device it chose. */
weir_status open_device(const char *name, const weir_device_options *options,
                        weir_device **out_device);

#endif
