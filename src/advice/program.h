/* The programs that ggscope knows, each as a table of the ways in which it takes a setting. */
#ifndef GGSCOPE_ADVICE_PROGRAM_H
#define GGSCOPE_ADVICE_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>

/* A value is text, the same for every program: a number, a type's name, or "on" and "off". */
enum ggscope_program_setting {
    GGSCOPE_SETTING_NONE,
    GGSCOPE_SETTING_USE_GPU,
    GGSCOPE_SETTING_USE_VULKAN,
    GGSCOPE_SETTING_DEVICES, /* "none" for the CPU */
    GGSCOPE_SETTING_GPU_LAYERS,
    GGSCOPE_SETTING_THREADS,
    GGSCOPE_SETTING_BATCH_THREADS, /* for prompts */
    GGSCOPE_SETTING_BATCH,
    GGSCOPE_SETTING_MICRO_BATCH,
    GGSCOPE_SETTING_FLASH_ATTENTION, /* also "auto". A V cache of a quantized type needs it. */
    GGSCOPE_SETTING_CACHE_TYPE_K,
    GGSCOPE_SETTING_CACHE_TYPE_V,
    GGSCOPE_SETTING_CACHE_ON_GPU,
    GGSCOPE_SETTING_TENSOR_OVERRIDE,
    GGSCOPE_SETTING_EXPERTS_ON_CPU,
    GGSCOPE_SETTING_EXPERT_LAYERS_ON_CPU, /* how many, from the first */
    GGSCOPE_SETTING_TEXT_ENCODER_ON_CPU,
    GGSCOPE_SETTING_VAE_ON_CPU,
    GGSCOPE_SETTING_CONTROL_NET_ON_CPU,
    GGSCOPE_SETTING_WEIGHTS_IN_HOST_MEMORY, /* and uploaded for each use */
    GGSCOPE_SETTING_DIFFUSION_CONV_DIRECT,
    GGSCOPE_SETTING_VAE_CONV_DIRECT
};

enum ggscope_option_form {
    GGSCOPE_FORM_VALUE,     /* -ngl 99 */
    GGSCOPE_FORM_SWITCH,    /* -nkvo */
    GGSCOPE_FORM_VARIABLE,  /* OLLAMA_FLASH_ATTENTION=1 */
    GGSCOPE_FORM_MODELFILE, /* PARAMETER num_gpu 99 */
    GGSCOPE_FORM_KEYWORD    /* n_gpu_layers=99, in the user's Python code */
};

/* Lists are words with one space between them. A setting is written with the first of its rows that can say it. */
struct ggscope_program_option {
    enum ggscope_program_setting setting;
    enum ggscope_option_form form;
    const char *names; /* its spellings; the first is the one to write */
    /* Of a switch, the value that it gives. Otherwise the values that it takes, as VALUE or VALUE=SPELLING; NULL for
     * any. */
    const char *values;
    const char *standard; /* the value without it, if that is fixed */
    /* Only builds whose files hold this text have the row, or only those whose files lack that one. */
    const char *needs, *unless;
};

struct ggscope_program {
    const char *title;
    const char *names;                            /* of its executables or modules */
    const struct ggscope_program_option *options; /* ends in a row of zeros */
    const char *text_options;                     /* their values are free text, and may look like options */
    const char *variable_prefix;                  /* of all its variables, or NULL */
    const char *signature;                        /* a text in the file that holds its options */
    const char *library;                          /* the start of the name of a library that may be that file */
    bool takes_options_first;                     /* all after its first operand is a prompt */
    bool computes_in_workers;                     /* which have command lines of their own */
};

/* To add a program, write its table in programs/, and name it here. */
#define GGSCOPE_PROGRAMS(X) \
    X(llama)                \
    X(llama_bench)          \
    X(llama_simple) X(llama_run) X(ollama) X(whisper) X(stable_diffusion) X(python_server) X(python_script)

#define GGSCOPE_DECLARE_PROGRAM(name) extern const struct ggscope_program ggscope_program_##name;
GGSCOPE_PROGRAMS(GGSCOPE_DECLARE_PROGRAM)

/* For the tables. */
#define GGSCOPE_OPTION(setting, form, ...)                                   \
    {                                                                        \
        GGSCOPE_SETTING_##setting, GGSCOPE_FORM_##form, .names = __VA_ARGS__ \
    }

#endif
