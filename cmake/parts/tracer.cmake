# What the tracer's tests and benchmark run. All of it shares a process with the tracer, so none of it is sanitized.
add_library(ggscope-trace-witness MODULE bench/trace_peer.c)
target_link_libraries(ggscope-trace-witness PRIVATE ${CMAKE_DL_LIBS})
target_link_options(ggscope-trace-witness PRIVATE LINKER:-Bsymbolic)
if(cupti_folders)
    target_compile_definitions(ggscope-trace-witness PRIVATE GGSCOPE_HAVE_CUPTI)
    target_include_directories(ggscope-trace-witness SYSTEM PRIVATE ${cupti_folders})
endif()
