# The examples, and test programs that stand for applications, link to a ggml: the tests' own, once it has been
# fetched. Its target, example_ggml, exists only then.
set(test_ggml ${deps_folder}/llama-9222)
if(EXISTS ${test_ggml}/include/ggml-backend.h AND NOT EXISTS ${test_ggml}.unfinished)
    set(GGML_INCLUDE_DIR ${test_ggml}/include)
    set(GGML_LIBRARY ${test_ggml}/lib/libggml.so)
    set(GGML_BASE_LIBRARY ${test_ggml}/lib/libggml-base.so)
    add_subdirectory(examples)
    ggscope_sanitize(decoder)
endif()
