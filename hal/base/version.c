#include <weir/status.h>

#define SPELL(major, minor, patch) #major "." #minor "." #patch
#define VERSION_TEXT(major, minor, patch) SPELL(major, minor, patch)

const char *weir_version(void)
{
    return VERSION_TEXT(WEIR_VERSION_MAJOR, WEIR_VERSION_MINOR, WEIR_VERSION_PATCH);
}
