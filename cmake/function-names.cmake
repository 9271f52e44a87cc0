# ggscope/static.h needs the names of ggml's functions, without our declarations of them. They are taken from the one
# list, so the two cannot disagree.
file(GLOB function_lists CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/ggml/*.def")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${function_lists})

set(function_names "/* The ggml functions that ggscope calls. Generated from src/ggml/functions.def, for ggscope/static.h. */\n")
foreach(function_list IN LISTS function_lists)
    file(STRINGS "${function_list}" function_rows REGEX "^X\\(")
    foreach(function_row IN LISTS function_rows)
        if(NOT function_row MATCHES "^X\\([^,]+, ([a-z0-9_]+), .*, ([A-Z_]+)\\)")
            message(FATAL_ERROR "${function_list}: each function must be on one line: ${function_row}")
        endif()
        set(need REQUIRED) # every supported release has the functions of every feature
        if(CMAKE_MATCH_2 STREQUAL "OPTIONAL")
            set(need OPTIONAL)
        endif()
        string(APPEND function_names "GGSCOPE_${need}(ggml_${CMAKE_MATCH_1})\n")
    endforeach()
endforeach()
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/include/ggscope/ggml-functions.def" CONTENT "${function_names}")
