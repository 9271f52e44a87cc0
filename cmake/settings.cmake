# How every target is compiled.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Where tools/setup.py puts what it fetches.
set(deps_folder "$ENV{GGSCOPE_DEPS}")
if(NOT deps_folder)
    set(deps_folder ${PROJECT_SOURCE_DIR}/.deps)
endif()

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -ffunction-sections -fdata-sections
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
include_directories(${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include ${PROJECT_SOURCE_DIR}/src)
include_directories(SYSTEM ${vulkan_headers})
if(GGSCOPE_WERROR)
    add_compile_options(-Werror)
endif()

# Compiles and links a target with the sanitizers, if they are on. Whatever is loaded into another program, as the
# tracer and backend modules are, goes without: AddressSanitizer must be a process's first library.
function(ggscope_sanitize target)
    if(GGSCOPE_SANITIZE OR GGSCOPE_FUZZ)
        set(flags -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
        target_compile_options(${target} PRIVATE ${flags} $<$<BOOL:${GGSCOPE_FUZZ}>:-fsanitize=fuzzer-no-link>)
        # ASan looks up __cxa_throw once, at the start. Unless libstdc++ is there by then, a backend's first throw is fatal.
        target_link_options(${target} PUBLIC ${flags} LINKER:--push-state,--no-as-needed,-l:libstdc++.so.6,--pop-state)
    endif()
endfunction()

# Sets `variable` to the C files in the named folders of src/.
function(ggscope_sources variable)
    list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c" OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
    set(${variable} ${sources} PARENT_SCOPE)
endfunction()
