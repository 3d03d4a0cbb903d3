/* Parses a subcommand's arguments, and prints its help, from one table. */
#include "tools/command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    HELP_COLUMN = 22,
    LINE_WIDTH = 80
};

typedef struct parser {
    const char *command;
    const argument *arguments;
    size_t count;
    char **next;
    uint64_t given; /* Bit i: arguments[i] has been seen. */
} parser;

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0';
}

static int print_form(const argument *a)
{
    return printf("%s%s%s", a->name, a->value_name ? " " : "", a->value_name ? a->value_name : "");
}

static void print_help(const parser *p, const char *about)
{
    const int indent = printf("Usage: weir %s", p->command);
    int column = indent;
    for (const argument *a = p->arguments; a < p->arguments + p->count; a++) {
        if (column > LINE_WIDTH - HELP_COLUMN)
            column = printf("\n%*s", indent, "");
        column += printf(a->required ? " " : " [");
        column += print_form(a);
        column += printf("%s%s", a->required ? "" : "]", a->count ? "..." : "");
    }
    printf("\n\n%s\n\n", about);
    for (const argument *a = p->arguments; a < p->arguments + p->count; a++) {
        column = printf("  ");
        column += print_form(a);
        printf("%*s %s\n", column < HELP_COLUMN - 4 ? HELP_COLUMN - 4 - column : 0, "", a->help);
    }
}

static void store(parser *p, const argument *a, const char *value)
{
    const uint64_t bit = UINT64_C(1) << (a - p->arguments);
    if (p->given & bit && a->value && !a->count)
        usage_error(p->command, "%s is given twice: '%s' and '%s'", a->name, *a->value, value);
    p->given |= bit;
    if (a->value)
        a->value[a->count ? (*a->count)++ : 0] = value;
    else
        *a->flag = true;
}

static void take_operand(parser *p, const char *word)
{
    for (const argument *a = p->arguments; a < p->arguments + p->count; a++) {
        if (!is_option(a->name)) {
            store(p, a, word);
            return;
        }
    }
    usage_error(p->command, "unexpected argument '%s'", word);
}

static void take_option(parser *p, const char *word)
{
    const size_t length = strcspn(word, "=");
    const argument *a = p->arguments;
    while (a < p->arguments + p->count &&
           (strncmp(a->name, word, length) != 0 || a->name[length] != '\0'))
        a++;
    if (a == p->arguments + p->count)
        usage_error(p->command, "unknown option '%s'", word);
    const char *value = word[length] == '=' ? word + length + 1 : NULL;
    if (value && !a->value)
        usage_error(p->command, "%s takes no value", a->name);
    if (!value && a->value && *p->next && strncmp(*p->next, "--", 2) != 0)
        value = *p->next++;
    if (a->value && (!value || *value == '\0'))
        usage_error(p->command, "%s needs a value, %s", a->name, a->value_name);
    store(p, a, value);
}

void parse_arguments(int argc, char **argv, const char *about, const argument *arguments,
                     size_t count)
{
    parser p = {.command = argv[0], .arguments = arguments, .count = count, .next = argv + 1};
    bool options_ended = false;
    while (p.next < argv + argc) {
        const char *word = *p.next++;
        if (options_ended || !is_option(word)) {
            take_operand(&p, word);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(&p, about);
            exit(finish(WEIR_OK));
        } else {
            take_option(&p, word);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (arguments[i].required && !(p.given >> i & 1))
            usage_error(p.command, "%s is missing", arguments[i].name);
}

uint64_t parse_count(const char *command, const char *option, const char *text, uint64_t max)
{
    errno = 0;
    const uint64_t value = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] != '\0' || errno != 0 || value < 1 || value > max)
        usage_error(command, "%s must be a number from 1 to %" PRIu64 ", not '%s'", option, max,
                    text);
    return value;
}

weir_status open_device(const char *name, const weir_device_options *options,
                        weir_device **out_device)
{
    const bool is_cpu = name && (strcmp(name, "cpu") == 0 || strcmp(name, "cpu:0") == 0);
    TRY(weir_device_open(is_cpu ? "host" : name, options, out_device));
    if (!name)
        say("using device %s", weir_device_name(*out_device));
    return WEIR_OK;
}
