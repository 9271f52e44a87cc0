# Builds by itself against an installed ggscope and a shared ggml: name their prefixes in CMAKE_PREFIX_PATH.
cmake_minimum_required(VERSION 3.18)
project(ggscope_examples C)

if(NOT TARGET ggscope::ggscope)
    find_package(ggscope 0.2 REQUIRED)
endif()

# ggml's own CMake package also wants the development files of every backend, which a binary install lacks.
find_path(GGML_INCLUDE_DIR ggml-backend.h REQUIRED)
find_library(GGML_LIBRARY ggml REQUIRED)
find_library(GGML_BASE_LIBRARY ggml-base REQUIRED)
add_library(example_ggml INTERFACE)
target_include_directories(example_ggml SYSTEM INTERFACE ${GGML_INCLUDE_DIR})
target_link_libraries(example_ggml INTERFACE ${GGML_LIBRARY} ${GGML_BASE_LIBRARY})
target_link_options(example_ggml INTERFACE LINKER:--allow-shlib-undefined)

add_executable(decoder decoder.c)
target_compile_definitions(decoder PRIVATE _GNU_SOURCE)
target_link_libraries(decoder PRIVATE ggscope::ggscope example_ggml m)
