/* Says what it was built with: the image's compiler and C library, whatever the worker has. */
#include <stdio.h>

int main(void)
{
    printf("gcc %s, glibc %d.%d\n", __VERSION__, __GLIBC__, __GLIBC_MINOR__);
    return 0;
}
