#include "results/tester.h"

#include "node/pairs.h"

void ggscope_tester_take_figures(struct ggscope_csv *csv, struct ggscope_text *figures)
{
    static const char test_mode[] = "\",\"test\",\"";
    ggscope_text_truncate(figures, 0);
    if (csv->line_size == 0 || (csv->line[0] != '[' && csv->line[0] != 's' && csv->line[0] != 'f'))
        return;
    const char *quote = memchr(csv->line, '"', csv->line_size);
    if (!quote || quote[-1] != ' ' || !memmem(csv->line, csv->line_size, test_mode, sizeof test_mode - 1))
        return;
    size_t size = (size_t)(quote - csv->line);
    ggscope_text_add_bytes(figures, csv->line, size - 1);
    csv->line += size;
    csv->line_size -= size;
}

void ggscope_tester_read_verdict(const struct ggscope_csv_field *message, struct ggscope_result_row *row)
{
    struct ggscope_span text = { message->text, message->size };
    if (row->claim == GGSCOPE_CLAIM_NO || ggscope_span_like(text, "not supported")) {
        row->claim |= GGSCOPE_CLAIM_NO;
        row->verdict = GGSCOPE_ROW_UNSUPPORTED;
        return;
    }
    row->claim = GGSCOPE_CLAIM_YES;
    /* "compare failed" is the tester's own trouble, and says nothing of the values. */
    row->verdict = text.size == 0                           ? GGSCOPE_ROW_PASS
                   : ggscope_span_like(text, "test failed") ? GGSCOPE_ROW_WRONG
                                                            : GGSCOPE_ROW_UNVERIFIED;
}

const char *ggscope_tester_find_device(struct ggscope_csv_field *device, const struct ggscope_text *tested,
                                       struct ggscope_result_row *row)
{
    struct ggscope_span rest = { device->text, device->size };
    struct ggscope_span first = ggscope_span_take(&rest, ',');
    bool is_cpu = ggscope_span_is(first, "CPU");
    if (is_cpu && tested->size == 0 && !rest.start)
        return "only the CPU refuses it, and no row before it names the device under test";
    if (is_cpu && tested->size > 0 && strcmp(tested->data, "CPU") != 0) {
        row->claim = GGSCOPE_CLAIM_YES;
        row->verdict = GGSCOPE_ROW_UNVERIFIED;
        first.size = 0;
    }
    device->size = first.size;
    return NULL;
}

enum ggscope_status ggscope_tester_deliver_log(const struct ggscope_case_list *cases, const char *path,
                                               const struct ggscope_result_reader *reader, struct ggscope_error *err)
{
    struct ggscope_intern seen = { 0 }; /* a log names its failures a second time */
    struct ggscope_text key = { 0 };
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; i < cases->count && status == GGSCOPE_OK; i++) {
        const struct ggscope_case *item = &cases->items[i];
        const struct ggscope_result_row row = {
            .path = path,
            .device = "",
            .backend = "",
            .description = "",
            .op = item->op,
            .params = item->params,
            .params_size = strlen(item->params),
            .commit = "",
            .version = "",
            .time = "",
            .reason = "",
            .target = "",
            .unprobed_ops = "",
        };
        bool is_new = false;
        ggscope_text_truncate(&key, 0);
        ggscope_text_printf(&key, "%s(%s)", item->op, item->params);
        if (key.failed || ggscope_intern_add(&seen, key.data, key.size, &is_new) == GGSCOPE_NO_ID)
            status = ggscope_fail_memory(err);
        else if (is_new)
            status = reader->row(reader->context, &row, err);
    }
    ggscope_intern_free(&seen);
    ggscope_text_free(&key);
    return status;
}
