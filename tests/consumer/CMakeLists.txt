# An application that uses ggscope: installed, or fetched from GGSCOPE_URL.
cmake_minimum_required(VERSION 3.18)
project(consumer C)

if(GGSCOPE_URL)
    include(FetchContent)
    FetchContent_Declare(ggscope GIT_REPOSITORY ${GGSCOPE_URL} GIT_TAG ${GGSCOPE_TAG})
    FetchContent_MakeAvailable(ggscope)
else()
    find_package(ggscope 0.1 REQUIRED)
endif()

add_executable(with_shared consumer.c)
target_link_libraries(with_shared ggscope::ggscope ${CMAKE_DL_LIBS})
add_executable(with_static consumer.c)
target_link_libraries(with_static ggscope::static ${CMAKE_DL_LIBS})
