#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ggscope_error_set(struct ggscope_error *err, enum ggscope_status status, const char *format, ...)
{
    if (!err)
        return;
    char message[sizeof err->message];
    va_list arguments;
    va_start(arguments, format);
    if (vsnprintf(message, sizeof message, format, arguments) < 0)
        message[0] = '\0';
    va_end(arguments);
    err->status = status;
    memcpy(err->message, message, strlen(message) + 1);
}
