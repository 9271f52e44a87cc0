# The backend module that tests load through GGML_BACKEND_PATH. It goes into programs that have no sanitizer run time,
# so it takes none of the project's sanitizer options.
add_library(ggscope-test-backend MODULE tests/backends/module.c tests/backends/faults.c)
set_target_properties(ggscope-test-backend PROPERTIES C_VISIBILITY_PRESET hidden)
target_include_directories(ggscope-test-backend PRIVATE src)
target_compile_definitions(ggscope-test-backend PRIVATE _GNU_SOURCE)
target_compile_options(ggscope-test-backend PRIVATE -fno-sanitize=all)
target_link_options(ggscope-test-backend PRIVATE -fno-sanitize=all)
target_link_libraries(ggscope-test-backend PRIVATE ${CMAKE_DL_LIBS})
