/* Forks while another thread is in dlsym, and has each child open a library. Prints 1 if one hung. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static void *look_up(void *library)
{
    while (dlsym(library, "puts"))
        continue;
    return NULL;
}

int main(void)
{
    pthread_t thread;
    int status = 0, count = 0;

    if (pthread_create(&thread, NULL, look_up, dlopen("libc.so.6", RTLD_NOW)) != 0)
        return 1;
    for (; count < 200 && status == 0; count++) {
        if (fork() == 0) {
            alarm(10);
            _exit(!dlopen("libutil.so.1", RTLD_NOW));
        }
        wait(&status);
    }
    printf("%d\n", status != 0);
    return 0;
}
