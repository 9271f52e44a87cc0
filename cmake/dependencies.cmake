# Where Vulkan's headers, Jansson and zlib come from: the system, or the folder GGSCOPE_BUNDLED, which has include/, lib/
# and licenses/. What is in that folder goes into the installed tree, so that the tree needs only glibc.
find_package(Threads REQUIRED)

if(NOT GGSCOPE_BUNDLED)
    find_path(GGSCOPE_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
    if(GGSCOPE_PROGRAM)
        find_package(ZLIB QUIET)
        find_path(GGSCOPE_JANSSON_INCLUDE_DIR jansson.h)
        find_library(GGSCOPE_JANSSON_LIBRARY jansson)
    endif()

    if(NOT GGSCOPE_VULKAN_INCLUDE_DIR)
        set(missing "Vulkan's headers are missing. On Debian and Ubuntu they are in libvulkan-dev.")
    elseif(GGSCOPE_PROGRAM AND NOT (GGSCOPE_JANSSON_INCLUDE_DIR AND GGSCOPE_JANSSON_LIBRARY))
        set(missing "Jansson is missing. On Debian and Ubuntu it is in libjansson-dev.")
    elseif(GGSCOPE_PROGRAM AND NOT ZLIB_FOUND)
        set(missing "zlib is missing. On Debian and Ubuntu it is in zlib1g-dev.")
    else()
        set(missing "")
    endif()

    # Whoever runs pip may have no right to install system packages.
    if(missing AND GGSCOPE_WHEEL)
        message(STATUS "${missing} Taking conda-forge's packages instead.")
        set(GGSCOPE_BUNDLED ${PROJECT_BINARY_DIR}/bundled)
        execute_process(COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tools/conda_libraries.py ${GGSCOPE_BUNDLED}
                        RESULT_VARIABLE status)
        if(NOT status EQUAL 0)
            message(FATAL_ERROR "${missing} conda-forge's packages could not be had instead, so install "
                                "libjansson-dev, zlib1g-dev and libvulkan-dev, or their equivalents.")
        endif()
    elseif(missing)
        message(FATAL_ERROR "${missing}")
    endif()
endif()

if(GGSCOPE_BUNDLED)
    set(vulkan_headers ${GGSCOPE_BUNDLED}/include)
    set(jansson_headers ${GGSCOPE_BUNDLED}/include)
    set(zlib_library ${GGSCOPE_BUNDLED}/lib/libz.a)
    set(jansson_library ${GGSCOPE_BUNDLED}/lib/libjansson.a)
    if(NOT EXISTS ${jansson_library}) # conda-forge has no archive
        set(jansson_library ${GGSCOPE_BUNDLED}/lib/libjansson.so.4)
    endif()
else()
    set(vulkan_headers ${GGSCOPE_VULKAN_INCLUDE_DIR})
    set(jansson_headers ${GGSCOPE_JANSSON_INCLUDE_DIR})
    set(zlib_library ZLIB::ZLIB)
    set(jansson_library ${GGSCOPE_JANSSON_LIBRARY})
endif()
