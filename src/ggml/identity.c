/* Naming a build, including one that does not name itself. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/text.h"
#include "ggml/binding.h"
#include "os/loader.h"
#include "os/system.h"

static bool is_known(const char *text)
{
    return text && text[0] && strcmp(text, "unknown") != 0;
}

static void find_file(const struct ggscope_ggml *ggml, char *path, size_t capacity)
{
    /* A type's name lies in ggml's own file, whereas a function's address may be the program's stub for it. */
    struct ggscope_os_object object;
    char resolved[PATH_MAX];
    if (ggscope_os_object_at(ggml->type_name(GGSCOPE_TYPE_F32), &object) && object.path[0])
        ggscope_copy_string(path, capacity, realpath(object.path, resolved) ? resolved : object.path);
    else
        ggscope_copy_string(path, capacity, ggscope_os_program_path(resolved) ? resolved : "");
}

static void hash_file(const char *path, char *out, size_t capacity)
{
    char chunk[8192];
    uint64_t hash = 0;
    ssize_t count = -1;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        while ((count = read(descriptor, chunk, sizeof chunk)) > 0)
            hash = ggscope_hash(chunk, (size_t)count, hash);
        close(descriptor);
    }
    if (count == 0)
        snprintf(out, capacity, "lib-%012llx", (unsigned long long)(hash >> 16));
    else
        ggscope_copy_string(out, capacity, "unknown");
}

void ggscope_ggml_identify(const struct ggscope_ggml *ggml, struct ggscope_identity *out)
{
    const char *version = ggml->version ? ggml->version() : NULL;
    const char *commit = ggml->commit ? ggml->commit() : NULL;
    memset(out, 0, sizeof *out);
    find_file(ggml, out->path, sizeof out->path);
    ggscope_copy_string(out->version, sizeof out->version, is_known(version) ? version : "unknown");
    if (is_known(commit))
        ggscope_copy_string(out->commit, sizeof out->commit, commit);
    else
        hash_file(out->path, out->commit, sizeof out->commit);
}
