# The notices of what is compiled or linked in. They are taken from the packages that the build used.
set(licenses ${PROJECT_BINARY_DIR}/licenses)
file(REMOVE_RECURSE ${licenses})
file(MAKE_DIRECTORY ${licenses})
if(GGSCOPE_BUNDLED)
    file(COPY ${GGSCOPE_BUNDLED}/licenses/ DESTINATION ${licenses})
endif()

# NVIDIA asks that the comment at the top of its headers goes with a program that was compiled with them.
if(GGSCOPE_CUPTI_IS_USABLE AND GGSCOPE_CUPTI_INCLUDE_DIR)
    file(READ ${GGSCOPE_CUPTI_INCLUDE_DIR}/cupti.h notice)
    string(FIND "${notice}" "*/" end)
    string(SUBSTRING "${notice}" 0 ${end} notice)
    file(WRITE ${licenses}/cupti-headers.txt "${notice}*/\n")
endif()

install(DIRECTORY ${licenses} DESTINATION ${CMAKE_INSTALL_DOCDIR})
if(GGSCOPE_WHEEL)
    install(DIRECTORY ${licenses} DESTINATION ${SKBUILD_METADATA_DIR})
endif()
