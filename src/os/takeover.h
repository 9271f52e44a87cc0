/* For a preloaded library that runs in the place of the program's main(), once all constructors have run. */
#ifndef GGSCOPE_OS_TAKEOVER_H
#define GGSCOPE_OS_TAKEOVER_H

/* The library defines this. If it returns, the program's own main() runs. */
void ggscope_os_before_main(int argc, char **argv);

#endif
