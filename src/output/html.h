/* The files of output/page/, which the build embeds. */
#ifndef GGSCOPE_OUTPUT_HTML_H
#define GGSCOPE_OUTPUT_HTML_H

#include <stddef.h>

struct ggscope_page_file {
    const char *name;
    const char *text;
    const char *sha256; /* in hexadecimal, of the text as a browser reads it: without CRs */
};

/* Ends with a NULL name. */
extern const struct ggscope_page_file ggscope_page_files[];

#endif
