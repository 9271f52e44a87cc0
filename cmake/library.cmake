# libggscope, shared and static. The program links the static one, and so reaches its hidden functions too.
ggscope_sources(core_sources base os ggml node catalog reason reference run tune api)
list(FILTER core_sources EXCLUDE REGEX "/(interpose|takeover)\\.c$") # for preloaded libraries alone
list(FILTER core_sources EXCLUDE REGEX "/src/tune/command/")
add_library(ggscope_objects OBJECT ${core_sources})
ggscope_sanitize(ggscope_objects)
# The reference judges every element of a running program. These flags vectorise its loops, and keep NaN and infinity.
ggscope_sources(reference_sources reference)
set_source_files_properties(${reference_sources} PROPERTIES COMPILE_OPTIONS
                            "-O3;-fopenmp-simd;-fno-math-errno;-fno-trapping-math")

add_library(ggscope_static STATIC $<TARGET_OBJECTS:ggscope_objects>)
add_library(ggscope_shared SHARED $<TARGET_OBJECTS:ggscope_objects>)
add_library(ggscope::static ALIAS ggscope_static)
add_library(ggscope::ggscope ALIAS ggscope_shared)
set_target_properties(ggscope_static PROPERTIES OUTPUT_NAME ggscope EXPORT_NAME static)
set_target_properties(ggscope_shared PROPERTIES OUTPUT_NAME ggscope EXPORT_NAME ggscope
                      SOVERSION ${PROJECT_VERSION_MAJOR})
if(NOT GGSCOPE_WHEEL) # which cannot hold links, so that each name of a library is a copy
    set_target_properties(ggscope_shared PROPERTIES VERSION ${PROJECT_VERSION})
endif()
target_link_options(ggscope_shared PRIVATE LINKER:--gc-sections LINKER:--as-needed)

foreach(library ggscope_static ggscope_shared)
    ggscope_sanitize(${library})
    target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
    target_include_directories(${library} INTERFACE
                               "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>"
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
