/* Stands for libva when the wheel's FFmpeg is linked, and loads the system's when a display is first opened.
 *
 * Linked to the system's, FFmpeg would not load where there is none. A bundled one would look for drivers in the
 * builder's folders, and refuse all that are newer than itself.
 *
 * FUNCTIONS, from the command line, is F(name) for each function that libva exports. */
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#if defined __x86_64__
#define JUMP(slot) "jmp *" slot "(%rip)"
#elif defined __aarch64__
#define JUMP(slot) "adrp x16, " slot "\nldr x16, [x16, :lo12:" slot "]\nbr x16"
#else
#error "The wheel is built for x86-64 and aarch64"
#endif

/* For what an older libva lacks. */
static int unimplemented(void)
{
    return 0x14; /* VA_STATUS_ERROR_UNIMPLEMENTED */
}

/* A jump passes any arguments on. */
#define F(name)                                                                     \
    __attribute__((visibility("hidden"))) void *slot_##name = unimplemented;        \
    __asm__(".pushsection .text\n.p2align 2\n.globl " #name "\n.type " #name ", %function\n" \
            #name ":\n" JUMP("slot_" #name) "\n.popsection");
FUNCTIONS
#undef F

static void *(*get_display)(int);

static void load(void)
{
    /* This one needs libva.so.2, whose functions are found through it. */
    void *library = dlopen("libva-drm.so.2", RTLD_NOW), *found;
    if (!library)
        return;
#define F(name) slot_##name = (found = dlsym(library, #name)) ? found : slot_##name;
    FUNCTIONS
    get_display = dlsym(library, "vaGetDisplayDRM");
}

/* FFmpeg calls the others only once it has a display. */
void *vaGetDisplayDRM(int descriptor)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return get_display ? get_display(descriptor) : NULL;
}
