# The ggscope program. All but main() is a library of its own, for the tests.
file(GLOB page_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/output/page/*)
add_custom_command(OUTPUT page_files.c DEPENDS ${page_files} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=page_files.c -DFOLDER=${PROJECT_SOURCE_DIR}/src/output/page
                           -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)

ggscope_sources(tool_sources worker output record results selection launch support verify perf tune/command search report advice cli)
list(FILTER tool_sources EXCLUDE REGEX "/src/cli/main\\.c$")
add_library(ggscope_tool STATIC ${tool_sources} page_files.c)
ggscope_sanitize(ggscope_tool)
target_include_directories(ggscope_tool SYSTEM PUBLIC ${jansson_headers})
target_link_libraries(ggscope_tool PUBLIC ggscope_static ${jansson_library} ${zlib_library} Threads::Threads
                      ${CMAKE_DL_LIBS} m)

# A path relative to the program keeps an installed tree movable.
file(RELATIVE_PATH tracer_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/worker/self.c PROPERTIES
                            COMPILE_DEFINITIONS TRACER_FOLDER="${tracer_folder}")

add_executable(ggscope ${PROJECT_SOURCE_DIR}/src/cli/main.c)
ggscope_sanitize(ggscope)
target_link_libraries(ggscope PRIVATE ggscope_tool)
add_dependencies(ggscope ggscope-trace ggscope-check ggscope-apply)

# The workers' side once more, to be preloaded into a program whose ggml is static.
add_library(ggscope-worker MODULE ${PROJECT_SOURCE_DIR}/src/os/takeover.c)
ggscope_sanitize(ggscope-worker)
target_link_libraries(ggscope-worker PRIVATE ggscope_tool)
target_link_options(ggscope-worker PRIVATE LINKER:--gc-sections LINKER:-Bsymbolic LINKER:--exclude-libs,ALL)
add_dependencies(ggscope ggscope-worker)

# The man page and the completions come from the commands' own descriptions.
ggscope_sources(manual_sources manual)
add_executable(ggscope-manual ${manual_sources})
ggscope_sanitize(ggscope-manual)
target_link_libraries(ggscope-manual PRIVATE ggscope_tool)
add_custom_command(OUTPUT manual/ggscope.1 manual/ggscope.bash manual/_ggscope manual/ggscope.fish
                   COMMAND ${CMAKE_COMMAND} -E make_directory manual
                   COMMAND ggscope-manual manual DEPENDS ggscope-manual VERBATIM)
add_custom_target(ggscope_manual_files ALL DEPENDS manual/ggscope.1)
