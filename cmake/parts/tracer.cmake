# The tracer's logic has no hooks in it, and is tested under the sanitizers too.
target_sources(test_observe PRIVATE src/tracer/observe/cuda/replay.c src/tracer/observe/run.c src/tracer/observe/work.c src/tracer/core/sample.c)

# Counts launches independently, for the benchmark and the tests.
add_library(ggscope-trace-witness MODULE bench/trace_peer.c)
target_link_libraries(ggscope-trace-witness PRIVATE ${CMAKE_DL_LIBS})
target_link_options(ggscope-trace-witness PRIVATE LINKER:-Bsymbolic)
if(cupti_folders)
    target_compile_definitions(ggscope-trace-witness PRIVATE GGSCOPE_HAVE_CUPTI)
    target_include_directories(ggscope-trace-witness SYSTEM PRIVATE ${cupti_folders})
endif()

# The test compiles this program as a user would. The target only tells the linter how.
set(deps_folder "$ENV{GGSCOPE_DEPS}")
if(NOT deps_folder)
    set(deps_folder ${PROJECT_SOURCE_DIR}/.deps)
endif()
add_library(linked-tracer OBJECT EXCLUDE_FROM_ALL tests/programs/linked_tracer.c)
target_include_directories(linked-tracer SYSTEM PRIVATE ${deps_folder}/llama-9222/include)
