# The programs and modules that bench/ runs.
add_executable(tune-bench bench/tune_bench.c)
ggscope_sanitize(tune-bench)
target_link_libraries(tune-bench PRIVATE ggscope_static m)

# Counts launches independently of the tracer. The tests use it too.
ggscope_test_module(ggscope-trace-witness bench/trace_peer.c LINK ggscope_cupti -Wl,-Bsymbolic)

# An ordinary ggml program, for `ggscope run`.
ggscope_test_program(conv-net bench/conv_net.c GGML)
