#include "launch/traced.h"

#include "base/clock.h"
#include "record/write/facts.h"

#define MAX_SETTINGS 64

enum ggscope_status ggscope_launch_traced(const struct ggscope_launch_request *request,
                                          struct ggscope_launch_result *out, struct ggscope_error *err)
{
    *out = (struct ggscope_launch_result){ 0 };
    char *settings[MAX_SETTINGS + GGSCOPE_SETTING_COUNT + 1] = { 0 };
    size_t count = 0;
    for (; request->settings && request->settings[count]; count++) {
        if (count == MAX_SETTINGS)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "a program can be given at most %d variables", MAX_SETTINGS);
        settings[count] = request->settings[count];
    }
    struct ggscope_recording recording = { 0 };
    enum ggscope_status status =
        ggscope_recording_start(&recording, request->save_path, request->mode, request->arguments, err);
    if (status != GGSCOPE_OK) {
        ggscope_recording_free(&recording);
        return status;
    }
    for (size_t i = 0; recording.settings[i]; i++)
        settings[count++] = recording.settings[i];
    ggscope_record_variables(recording.file.header, GGSCOPE_WORDS_VARIABLES, (const char *const *)settings);
    if (request->starting)
        request->starting(request->context, &recording);
    if (recording.file.header)
        recording.file.header->start_ns = ggscope_now_ns();

    status =
        ggscope_launch_watched(request->arguments, settings, request->output, request->watch, &out->wait_status, err);
    if (status == GGSCOPE_OK)
        status = ggscope_recording_finish(&recording, out->wait_status, &out->trace, err);
    if (status == GGSCOPE_OK && (out->trace->split_count || out->trace->note_count || out->trace->process_count))
        ggscope_recording_save(&recording, out->trace, &out->save_error);
    ggscope_recording_free(&recording);
    ggscope_launch_unblock();
    return status;
}
