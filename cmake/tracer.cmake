# libggscope-trace.so, which is loaded into other programs. It links to libc alone and goes without sanitizers, so it
# has its own build of the core, of which the linker takes only what is used.
ggscope_sources(tracer_core_sources base ggml node reason)
add_library(ggscope_tracer_core STATIC ${tracer_core_sources})

ggscope_sources(tracer_sources tracer record/write)
find_path(GGSCOPE_CUPTI_INCLUDE_DIR cupti.h HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
          PATH_SUFFIXES include extras/CUPTI/include)
find_path(GGSCOPE_CUDA_INCLUDE_DIR cuda.h HINTS ${GGSCOPE_CUPTI_INCLUDE_DIR} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
set(cupti_folders "")
if(GGSCOPE_CUPTI_INCLUDE_DIR AND GGSCOPE_CUDA_INCLUDE_DIR)
    include(CheckCSourceCompiles)
    set(CMAKE_REQUIRED_INCLUDES ${GGSCOPE_CUPTI_INCLUDE_DIR} ${GGSCOPE_CUDA_INCLUDE_DIR})
    check_c_source_compiles("#include <cupti.h>\nint main(void) { return !sizeof(CUpti_ActivityKernel9); }"
                            GGSCOPE_CUPTI_IS_USABLE)
    if(GGSCOPE_CUPTI_IS_USABLE)
        set(cupti_folders ${CMAKE_REQUIRED_INCLUDES})
    endif()
    unset(CMAKE_REQUIRED_INCLUDES)
endif()
if(NOT cupti_folders)
    message(STATUS "No CUPTI headers of CUDA 12 or later: the tracer will show CUDA devices as unobserved.")
endif()

add_library(ggscope-trace SHARED ${tracer_sources})
add_library(ggscope::trace ALIAS ggscope-trace)
set_target_properties(ggscope-trace PROPERTIES EXPORT_NAME trace)
target_compile_options(ggscope-trace PRIVATE -fexceptions)
# Its dlsym must end in a tail call, in every kind of build.
set_source_files_properties(src/tracer/attach/lookup.c PROPERTIES COMPILE_OPTIONS "-O2;-foptimize-sibling-calls")
target_include_directories(ggscope-trace INTERFACE
                           "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include;${PROJECT_BINARY_DIR}/include>"
                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
if(cupti_folders)
    target_compile_definitions(ggscope-trace PRIVATE GGSCOPE_HAVE_CUPTI)
    target_include_directories(ggscope-trace SYSTEM PRIVATE ${cupti_folders})
endif()
target_link_libraries(ggscope-trace PRIVATE ggscope_tracer_core Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(ggscope-trace PRIVATE LINKER:--gc-sections LINKER:--as-needed LINKER:-Bsymbolic LINKER:-z,defs
                    LINKER:-z,nodelete LINKER:-z,now LINKER:--exclude-libs,ALL)
