# Programs and modules that the end-to-end tests start or load. Each is one line at the end of this file.

# ggscope_test_program(NAME SOURCE... [GGML] [SANITIZE] [LINK LIBRARY_OR_FLAG...]) builds tests/NAME.
#   GGML      links it to the tests' ggml, and leaves it out until that has been fetched.
#   SANITIZE  gives it the sanitizers, as whatever links to ggscope_static or ggscope_tool must have.
function(ggscope_test_program name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "GGML;SANITIZE" "" "LINK")
    if(arg_GGML AND NOT TARGET example_ggml)
        return()
    endif()
    add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    target_link_libraries(${name} PRIVATE ${arg_LINK} $<$<BOOL:${arg_GGML}>:example_ggml> Threads::Threads
                          ${CMAKE_DL_LIBS} m)
    if(arg_SANITIZE)
        ggscope_sanitize(${name})
    endif()
endfunction()

# ggscope_test_module(NAME SOURCE... [GGML] [LINK LIBRARY_OR_FLAG...]) builds libNAME.so. It goes into programs that
# have no sanitizer run time, so it never has sanitizers.
function(ggscope_test_module name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "GGML" "" "LINK")
    if(arg_GGML AND NOT TARGET example_ggml)
        return()
    endif()
    add_library(${name} MODULE ${arg_UNPARSED_ARGUMENTS})
    target_compile_options(${name} PRIVATE -fno-sanitize=all)
    target_link_options(${name} PRIVATE -fno-sanitize=all LINKER:--as-needed)
    target_link_libraries(${name} PRIVATE ${arg_LINK} $<$<BOOL:${arg_GGML}>:example_ggml> ${CMAKE_DL_LIBS} m)
endfunction()

# ggscope_test_source(NAME SOURCE...) is for a file that a test compiles itself, as a user would. The target only tells
# the linter how.
function(ggscope_test_source name)
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${ARGN})
    target_include_directories(${name} SYSTEM PRIVATE ${test_ggml}/include)
endfunction()

# The faulty backend, which tests load through GGML_BACKEND_PATH.
file(GLOB backend_sources CONFIGURE_DEPENDS tests/backends/*.c)
ggscope_test_module(ggscope-test-backend ${backend_sources})
ggscope_test_module(ggscope-test-backend-ollama ${backend_sources})
target_compile_definitions(ggscope-test-backend-ollama PRIVATE TEST_FOR_OLLAMA)

# Its own project builds this in the tests; it is compiled here for the warnings and the linter.
add_library(consumer OBJECT tests/consumer/consumer.c)
ggscope_test_source(linked-tracer tests/programs/linked_tracer.c)
ggscope_test_source(file-guest tests/programs/file_guest.c)

# Tests start this one with the tracer preloaded, so it also stands for a user's program that was built with ASan.
ggscope_test_program(trace-sample tests/programs/trace_sample.c SANITIZE LINK ggscope_tool)
ggscope_test_program(tune-app tests/programs/tune_app.c GGML SANITIZE LINK ggscope_static -Wl,--wrap=dlsym)
ggscope_test_source(forking-guest tests/programs/forking_guest.c)
ggscope_test_source(static-guest tests/programs/static_guest.c)
ggscope_test_module(peer-graphs tests/programs/peer_graphs.c)
ggscope_test_program(case-graphs tests/programs/case_graphs.c SANITIZE LINK ggscope_static)
ggscope_test_module(ggscope-test-backend-debian ${backend_sources})
target_compile_definitions(ggscope-test-backend-debian PRIVATE TEST_FOR_DEBIAN)
ggscope_test_program(trace-server tests/programs/trace_server.c SANITIZE LINK ggscope_tool)
ggscope_test_program(conv-guest tests/programs/conv_guest.c GGML)
ggscope_test_module(ggscope-mock-cuda tests/backends/cuda/driver.c tests/backends/cuda/backend.c
                    LINK ggscope_cupti -Wl,-soname,libcuda.so.1 -Wl,-Bsymbolic)
