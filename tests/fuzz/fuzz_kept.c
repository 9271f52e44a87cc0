/* A kept file from a stranger. Seed it with tests/fixtures/verify/kept-1.gguf. */
#include <stdlib.h>
#include <string.h>

#include "record/kept/kept.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    static struct ggscope_kept kept;
    if (ggscope_kept_parse(bytes, size, &kept, NULL) != GGSCOPE_OK)
        return 0;
    if (!kept.description.op[0] || strlen(kept.description.params) >= sizeof kept.description.params)
        abort();
    for (const struct ggscope_kept_input *input = kept.inputs; input < kept.inputs + kept.input_count; input++) {
        double element_count =
            (double)input->ne[0] * (double)input->ne[1] * (double)input->ne[2] * (double)input->ne[3];
        if (input->bytes < (const char *)bytes || input->bytes + input->room != (const char *)bytes + size ||
            element_count < 0 || element_count > 0x1p40)
            abort();
    }
    ggscope_kept_find(&kept, 0, 0);
    return 0;
}
