# libggscope-trace.so, which is loaded into other programs. It links to libc alone and goes without sanitizers, so it
# has its own build of the core, of which the linker takes only what is used.
ggscope_sources(tracer_core_sources base os ggml node reason)
list(FILTER tracer_core_sources EXCLUDE REGEX "/takeover\\.c$")
add_library(ggscope_tracer_core STATIC ${tracer_core_sources})

ggscope_sources(tracer_sources tracer record/write)
# These two listeners need more than libc, so they are libraries of their own.
list(FILTER tracer_sources EXCLUDE REGEX "/src/tracer/clients/(check|apply)/")

add_library(ggscope-trace SHARED ${tracer_sources})
add_library(ggscope::trace ALIAS ggscope-trace)
set_target_properties(ggscope-trace PROPERTIES EXPORT_NAME trace SOVERSION ${PROJECT_VERSION_MAJOR})
target_compile_options(ggscope-trace PRIVATE -fexceptions)
# Its dlsym must end in a tail call, in every kind of build.
set_source_files_properties(src/tracer/attach/lookup.c PROPERTIES COMPILE_OPTIONS "-O2;-foptimize-sibling-calls")
target_include_directories(ggscope-trace INTERFACE
                           "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>"
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(ggscope-trace PRIVATE ggscope_cupti)
target_link_libraries(ggscope-trace PRIVATE ggscope_tracer_core Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(ggscope-trace PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-Bsymbolic LINKER:-z,defs
                    LINKER:-z,nodelete LINKER:-z,now LINKER:--exclude-libs,ALL)

# libggscope-check.so, which the tracer opens for `verify -- PROGRAM`. It holds the reference, and so needs libm too.
ggscope_sources(check_sources tracer/clients/check record/kept reference)
add_library(ggscope-check MODULE ${check_sources} src/tracer/observe/cpu_callback.c src/tracer/attach/unwind.c)
target_compile_options(ggscope-check PRIVATE -fexceptions)
target_link_libraries(ggscope-check PRIVATE ggscope_tracer_core Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(ggscope-check PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-z,defs LINKER:-z,nodelete
                    LINKER:-z,now LINKER:--exclude-libs,ALL)

# libggscope-apply.so, which `ggscope run` preloads. It takes the tuner's shapes and settings, and none of its probing.
ggscope_sources(apply_sources tracer/clients/apply)
set(apply_tune_sources conv2d conv3d convolution families flash_attn setting shape)
set(apply_attach_sources detour detour_aarch64 detour_x86_64 lookup)
list(TRANSFORM apply_tune_sources REPLACE ".+" "src/tune/\\0.c")
list(TRANSFORM apply_attach_sources REPLACE ".+" "src/tracer/attach/\\0.c")
add_library(ggscope-apply MODULE ${apply_sources} ${apply_tune_sources} ${apply_attach_sources})
target_link_libraries(ggscope-apply PRIVATE ggscope_tracer_core Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(ggscope-apply PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-Bsymbolic LINKER:-z,defs
                    LINKER:-z,nodelete LINKER:-z,now LINKER:--exclude-libs,ALL)
