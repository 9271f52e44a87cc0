# Writes traces with known numbers. Tests start it with the tracer preloaded, so under GGSCOPE_SANITIZE it also stands
# for a user's program that was built with ASan.
add_executable(trace-sample tests/programs/trace_sample.c)
ggscope_sanitize(trace-sample)
target_link_libraries(trace-sample PRIVATE ggscope_tool)
set_target_properties(trace-sample PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
