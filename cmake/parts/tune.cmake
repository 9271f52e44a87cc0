add_executable(tune-bench bench/tune_bench.c)
ggscope_sanitize(tune-bench)
target_link_libraries(tune-bench PRIVATE ggscope_static m)
