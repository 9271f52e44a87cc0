# `cpack` makes a tarball, and a .deb where Debian's tools are.
find_program(GGSCOPE_SHLIBDEPS dpkg-shlibdeps)
set(CPACK_GENERATOR TGZ)
if(GGSCOPE_SHLIBDEPS)
    list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_FILE_NAME ggscope-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The ggscope authors")
set(CPACK_PACKAGE_DESCRIPTION "ggscope probes, verifies, traces and tunes the ggml build that a machine already has,
with no patch or rebuild. This package holds the program, its tracer and the C library.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
if(NOT CPACK_DEBIAN_PACKAGE_DEPENDS) # tools/package.py states them, since it builds for another glibc than this system's
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
include(CPack)
