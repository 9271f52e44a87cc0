# Every tests/unit/test_*.c and tests/e2e/test_*.py is one CTest test. Status 77 says that something in it was skipped.
find_package(Python3 3.10 COMPONENTS Interpreter)
find_path(GGSCOPE_CMOCKA_INCLUDE_DIR cmocka.h)
find_library(GGSCOPE_CMOCKA_LIBRARY cmocka)
if(NOT Python3_FOUND OR NOT GGSCOPE_CMOCKA_INCLUDE_DIR OR NOT GGSCOPE_CMOCKA_LIBRARY)
    message(STATUS "No tests: they need Python 3.10 and cmocka. `make test` installs both.")
    return()
endif()

# GCC 12's leak checker can crash on the thread-local storage of a library that was opened with dlopen.
set(test_environment ASAN_OPTIONS=intercept_tls_get_addr=0
    GGSCOPE_BUILD=${PROJECT_BINARY_DIR} GGSCOPE_SANITIZED=$<BOOL:${GGSCOPE_SANITIZE}>
    PYTHONDONTWRITEBYTECODE=1 LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/tests/leaks.supp:print_suppressions=0)

add_library(ggscope_harness STATIC tests/unit/harness.c)
ggscope_sanitize(ggscope_harness)
target_include_directories(ggscope_harness SYSTEM PUBLIC ${GGSCOPE_CMOCKA_INCLUDE_DIR})
target_compile_definitions(ggscope_harness PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(ggscope_harness PUBLIC ggscope_tool ${GGSCOPE_CMOCKA_LIBRARY})

file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/test_*.c)
foreach(source IN LISTS unit_tests)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    ggscope_sanitize(${name})
    target_link_libraries(${name} PRIVATE ggscope_harness)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
    add_test(NAME unit/${name} COMMAND ${name})
    set_tests_properties(unit/${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 ENVIRONMENT "${test_environment}")
endforeach()

# Parts of the tracer that have no hooks in them are tested under the sanitizers too.
target_sources(test_observe PRIVATE src/tracer/observe/cuda/replay.c src/tracer/observe/run.c src/tracer/observe/work.c
               src/tracer/observe/cpu_spans.c)
target_sources(test_sample PRIVATE src/tracer/core/sample.c)
target_sources(test_sequences PRIVATE src/tracer/clients/record/sequences.c)
target_sources(test_table_slots PRIVATE src/tracer/attach/tables_slots.c)
target_sources(test_detour PRIVATE src/tracer/attach/detour.c src/tracer/attach/detour_aarch64.c src/tracer/attach/detour_x86_64.c)

# It finds the tracer beside itself, as the program does.
set_target_properties(test_launch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# Any two internal headers can be included together: no name means two things.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/*.h)
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN headers "" headers)
file(CONFIGURE OUTPUT all_headers.c CONTENT "@headers@" @ONLY)
add_library(all_headers OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/all_headers.c) # only holds the flags
target_link_libraries(all_headers PRIVATE ggscope_tool ggscope_cupti)
add_test(NAME unit/test_headers COMMAND_EXPAND_LISTS
         COMMAND ${CMAKE_C_COMPILER} -std=c11 -fsyntax-only -Wall -Wextra -Werror all_headers.c
                 "-D$<JOIN:$<TARGET_PROPERTY:all_headers,COMPILE_DEFINITIONS>,;-D>"
                 "-I$<JOIN:$<TARGET_PROPERTY:all_headers,INCLUDE_DIRECTORIES>,;-I>")

file(GLOB e2e_tests CONFIGURE_DEPENDS tests/e2e/test_*.py)
if(GGSCOPE_SANITIZE) # what is shipped has no sanitizers, and test_models runs none of our code
    list(FILTER e2e_tests EXCLUDE REGEX "/test_(demo|install|models|python|source)\\.py$")
    # These spend their time inside other programs, where the tracer has no sanitizers either.
    list(FILTER e2e_tests EXCLUDE REGEX "/test_(builds_tracer|tracer_attribution|tracer_ollama)\\.py$")
endif()
foreach(script IN LISTS e2e_tests)
    get_filename_component(name ${script} NAME_WE)
    add_test(NAME e2e/${name} COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/tests/e2e/run.py ${name})
    set_tests_properties(e2e/${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1200 ENVIRONMENT "${test_environment}")
endforeach()
