# ggscope_cupti gives a target CUPTI's headers and GGSCOPE_HAVE_CUPTI, if there are any: those of
# NVIDIA's PyPI packages, which a wheel's build requires and `tools/setup.py cupti` fetches, or else a CUDA toolkit's.
# Nothing links to CUDA.
find_path(GGSCOPE_CUPTI_INCLUDE_DIR cupti.h HINTS ${deps_folder}/cupti ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES nvidia/cu13/include include extras/CUPTI/include)
find_path(GGSCOPE_CUDA_INCLUDE_DIR cuda.h HINTS ${GGSCOPE_CUPTI_INCLUDE_DIR} ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES include)
set(cupti_folders ${GGSCOPE_CUPTI_INCLUDE_DIR} ${GGSCOPE_CUDA_INCLUDE_DIR})

if(GGSCOPE_CUPTI_INCLUDE_DIR AND GGSCOPE_CUDA_INCLUDE_DIR)
    include(CheckCSourceCompiles)
    set(CMAKE_REQUIRED_INCLUDES ${cupti_folders})
    check_c_source_compiles("#include <cupti.h>\nint main(void) { return !sizeof(CUpti_ActivityKernel9); }"
                            GGSCOPE_CUPTI_IS_USABLE)
    unset(CMAKE_REQUIRED_INCLUDES)
endif()

add_library(ggscope_cupti INTERFACE)
if(GGSCOPE_CUPTI_INCLUDE_DIR AND GGSCOPE_CUDA_INCLUDE_DIR AND GGSCOPE_CUPTI_IS_USABLE)
    target_compile_definitions(ggscope_cupti INTERFACE GGSCOPE_HAVE_CUPTI)
    target_include_directories(ggscope_cupti SYSTEM INTERFACE ${cupti_folders})
elseif(GGSCOPE_REQUIRE_CUPTI)
    message(FATAL_ERROR "No CUPTI headers of CUDA 12 or later. `tools/setup.py cupti` fetches them.")
else()
    message(STATUS "No CUPTI headers of CUDA 12 or later: the tracer will show CUDA devices as unobserved.")
endif()
