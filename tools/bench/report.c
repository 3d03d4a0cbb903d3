/* Prints the results of cases, as a table or as JSON. */
#include "tools/bench/report.h"

#include "tools/command.h"

#include <math.h>

static const char *const outcome_names[] = {"measured", "skipped", "failed"};

static const char *product_of(weir_device *device)
{
    const char *product = "unknown";
    (void)weir_device_query_text(device, WEIR_DEVICE_PRODUCT, &product);
    return product;
}

static void print_json_heading(const report *r)
{
    printf("{\"version\": \"%s\", \"device\": ", weir_version());
    print_json_string(weir_device_name(r->device));
    printf(", \"product\": ");
    print_json_string(product_of(r->device));
    printf(", \"cases\": [\n");
}

static void print_json_figures(const case_result *c)
{
    printf(", \"bytes\": %zu, \"calls\": %zu, \"checked_bytes\": %zu, \"seconds\": {", c->bytes,
           c->calls, c->checked_bytes);
    for (size_t i = 0; i < c->seconds.count; i++)
        printf("%s\"%s\": %.5g", i ? ", " : "", c->seconds.at[i].name, c->seconds.at[i].value);
    printf("}, \"ratios\": {");
    for (size_t i = 0; i < c->ratios.count; i++) {
        const figure *ratio = &c->ratios.at[i];
        printf("%s\"%s\": {\"value\": %.5g}", i ? ", " : "", ratio->name, ratio->value);
    }
    putchar('}');
}

static void print_json_case(const report *r)
{
    const case_result *c = &r->current;
    if (r->case_count == 0)
        print_json_heading(r);
    printf("%s  {\"name\": \"%s\", \"outcome\": \"%s\"", r->case_count ? ",\n" : "", c->name,
           outcome_names[c->outcome]);
    if (c->outcome == MEASURED) {
        print_json_figures(c);
    } else {
        printf(", \"reason\": ");
        print_json_string(c->reason);
    }
    putchar('}');
}

static void print_time(double seconds)
{
    static const char *const units[] = {"s", "ms", "us", "ns"};
    size_t unit = 0;
    for (; seconds < 0.9995 && unit < 3; unit++)
        seconds *= 1000;
    printf("%.3g %s", seconds, units[unit]);
}

static void print_text_case(const report *r)
{
    const case_result *c = &r->current;
    if (r->case_count == 0)
        printf("weir %s on %s (%s)\n\n", weir_version(), weir_device_name(r->device),
               product_of(r->device));
    printf("%-27s", c->name);
    if (c->outcome != MEASURED) {
        printf(" %s: %s\n", outcome_names[c->outcome], c->reason);
        return;
    }
    for (size_t i = 0; i < c->seconds.count; i++) {
        printf("%s %s ", i ? "," : "", c->seconds.at[i].name);
        print_time(c->seconds.at[i].value);
        if (i == 0 && c->bytes >= 1 << 16)
            printf(" (%.1f GB/s)", (double)c->bytes / c->seconds.at[i].value / 1e9);
    }
    putchar('\n');
    for (size_t i = 0; i < c->ratios.count; i++)
        printf("    %-36s %8.3f\n", c->ratios.at[i].name, c->ratios.at[i].value);
}

void report_start(report *r, bool json, weir_device *device)
{
    *r = (report){.json = json, .device = device};
}

void report_begin_case(report *r, const char *name)
{
    r->current = (case_result){.outcome = MEASURED};
    snprintf(r->current.name, sizeof r->current.name, "%s", name);
}

void report_outcome(report *r, case_outcome result, const char *reason)
{
    r->current.outcome = result;
    snprintf(r->current.reason, sizeof r->current.reason, "%s", reason);
}

static void add_figure(figures *list, figure added)
{
    if (isfinite(added.value) && list->count < REPORT_MAX_FIGURES)
        list->at[list->count++] = added;
}

void report_seconds(report *r, const char *name, double seconds)
{
    add_figure(&r->current.seconds, (figure){name, seconds});
}

void report_ratio(report *r, const char *name, double value)
{
    add_figure(&r->current.ratios, (figure){name, value});
}

void report_end_case(report *r)
{
    (r->json ? print_json_case : print_text_case)(r);
    fflush(stdout);
    r->case_count++;
    r->failed_count += r->current.outcome == FAILED;
}

void report_finish(report *r)
{
    printf(r->json ? "\n], \"cases_failed\": %zu}\n" : "\n%zu cases failed\n", r->failed_count);
}
