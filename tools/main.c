/* The `weir` command: chooses the subcommand. */
#include "tools/command.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

typedef struct command {
    const char *name;
    weir_status (*main)(int argc, char **argv);
    const char *summary;
} command;

static const command commands[] = {
    {"info", info_main, "list the devices, and say why a backend is missing"},
    {"run", run_main, "run a program on arrays in .npy files"},
    {"streams", streams_main, "number the streams of an HLO module as XLA does"},
    {"explain", explain_main, "show what a program enqueues, what was fused, and why not"},
    {"compile", compile_main, "save the plan of an HLO module"},
    {"bench", bench_main, "time weir beside the driver, and check the bytes"},
};

static void print_help(FILE *out)
{
    fputs("Usage: weir COMMAND [ARGUMENT]...\n\n"
          "Moves tensors and orders work on GPUs and on the host.\n\n",
          out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(out, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\n  --help     show this, or after a command, its arguments\n"
          "  --version  show the version\n\n"
          "Exit status: 0 done, 1 bad input, a failure or a race, 2 wrong usage.\n",
          out);
}

/* Makes a write that cannot be done an error that we report, not a signal or a write elsewhere. */
static void prepare_for_failed_writes(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A closed descriptor would go to the next file opened. Its stand-in refuses all use. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 &&
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0)
            return;
}

int main(int argc, char **argv)
{
    prepare_for_failed_writes();
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    const char *name = argv[1];
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0)
            return finish(commands[i].main(argc - 1, argv + 1));
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)
        print_help(stdout);
    else if (strcmp(name, "--version") == 0)
        printf("weir %s\n", weir_version());
    else
        usage_error(NULL, "unknown %s '%s'", name[0] == '-' ? "option" : "command", name);
    return finish(WEIR_OK);
}
