/* Loads the plan in one file and saves it to another, for interop.py. */
#include <stdio.h>
#include <weir/wire.h>

int main(int argc, char **argv)
{
    weir_plan *plan = NULL;
    if (argc != 3)
        return 2;
    const bool done =
        weir_plan_load(argv[1], &plan) == WEIR_OK && weir_plan_save(plan, argv[2]) == WEIR_OK;
    if (!done)
        (void)fprintf(stderr, "%s\n", weir_error_message());
    weir_plan_release(plan);
    return done ? 0 : 1;
}
