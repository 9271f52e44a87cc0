#include "base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/text.h"

uint64_t ggscope_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

void ggscope_date_now(char out[GGSCOPE_DATE_SIZE])
{
    const char *fixed = getenv("SOURCE_DATE_EPOCH");
    int64_t seconds = 0;
    time_t now = fixed && ggscope_parse_integer(fixed, strlen(fixed), &seconds) ? (time_t)seconds : time(NULL);
    struct tm parts;
    if (!gmtime_r(&now, &parts) || !strftime(out, GGSCOPE_DATE_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts))
        out[0] = '\0';
}
