/* Cleanups run through the compiler's support library, to which this library must not link. If an exception is on its
 * way, that library is loaded, so these two pass the calls on to it. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unwind.h>

#include "os/interpose.h"

_Unwind_Reason_Code __gcc_personality_v0(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                         struct _Unwind_Exception *exception, struct _Unwind_Context *context);

__asm__(".hidden __gcc_personality_v0\n.hidden _Unwind_Resume");

static ggscope_os_function find(const char *name)
{
    void *library = dlopen("libgcc_s.so.1", RTLD_LAZY | RTLD_NOLOAD);

    return library ? ggscope_os_function_at(dlsym(library, name)) : NULL;
}

_Unwind_Reason_Code __gcc_personality_v0(int version, _Unwind_Action actions, _Unwind_Exception_Class class,
                                         struct _Unwind_Exception *exception, struct _Unwind_Context *context)
{
    _Unwind_Personality_Fn real = (_Unwind_Personality_Fn)find("__gcc_personality_v0");

    return real ? real(version, actions, class, exception, context) : _URC_CONTINUE_UNWIND;
}

void _Unwind_Resume(struct _Unwind_Exception *exception)
{
    void (*real)(struct _Unwind_Exception *) = (void (*)(struct _Unwind_Exception *))find("_Unwind_Resume");

    if (real)
        real(exception);
    abort();
}
