# Writes every file of FOLDER into the C file OUTPUT, as the table that output/html.h declares.
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*)
set(source "#include \"output/html.h\"\n\nconst struct ggscope_page_file ggscope_page_files[] = {\n")
foreach(name IN LISTS names)
    file(READ ${FOLDER}/${name} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND source "    { \"${name}\", \"${bytes}\" },\n")
endforeach()
file(WRITE ${OUTPUT} "${source}    { NULL, NULL },\n};\n")
